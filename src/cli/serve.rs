//! The daemon.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use crate::config::Settings;
use crate::observer::{Fleet, Mode, Supervisor};
use crate::web;

pub struct Running {
    pub address: SocketAddr,
    pub fleet: Arc<Fleet>,
}

/// Serves until a signal comes or `companion` returns.
pub fn run(settings: &Settings, companion: impl AsyncFnOnce(Running) -> anyhow::Result<()>) -> anyhow::Result<()> {
    // Each JVM takes a few descriptors, and a node may have hundreds.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = TcpListener::bind(settings.listen).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", settings.listen))?;
        let address = listener.local_addr()?;
        info!("jvmtap {} is listening on http://{address}", env!("CARGO_PKG_VERSION"));

        let options = settings.observer_options();
        if let (Mode::Attach, Err(problem)) = (options.mode, &options.java_home) {
            warn!("{problem}");
        }
        let supervisor = Supervisor::start(settings.selection(), options)?;
        let fleet = supervisor.fleet.clone();
        let outcome = tokio::select! {
            served = axum::serve(listener, web::routes(fleet.clone())) => served.map_err(Into::into),
            outcome = companion(Running { address, fleet }) => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        info!("stopping");
        supervisor.shut_down();
        outcome
    })
}
