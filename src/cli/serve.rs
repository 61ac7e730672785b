//! The daemon.

use std::net::SocketAddr;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::telemetry::Telemetry;
use crate::config::Settings;
use crate::observer::{Fleet, Mode, Supervisor};
use crate::otlp::SharedTraffic;
use crate::web::server::{Server, Version};
use crate::web::{self, Site};

pub struct Running {
    pub address: SocketAddr,
    pub fleet: Arc<Fleet>,
}

/// Serves until a signal comes or `companion` returns.
pub fn run(settings: &Settings, companion: impl AsyncFnOnce(Running) -> anyhow::Result<()>) -> anyhow::Result<()> {
    // Each JVM takes a few descriptors, and a node may have hundreds.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listen_for = |kind: SignalKind| runtime.block_on(async { signal(kind) });
    let (mut terminate, mut interrupt) = (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);

    let (fleet, traffic) = (Arc::<Fleet>::default(), SharedTraffic::default());
    let telemetry = Telemetry::start(settings, &fleet, &traffic)?;
    let server = Server::bind(settings.listen, "--listen", Version::Http1)?;
    let address = server.address;
    info!("jvmtap {} is listening on http://{address}", env!("CARGO_PKG_VERSION"));

    let options = settings.observer_options(telemetry.as_ref().and_then(|telemetry| telemetry.windows.clone()));
    if let (Mode::Attach, Err(problem)) = (options.mode, &options.java_home) {
        warn!("{problem}");
    }
    let supervisor = Supervisor::start(fleet.clone(), settings.selection(), options)?;
    let routes = web::routes(Site { fleet: fleet.clone(), traffic });
    let outcome = runtime.block_on(async {
        tokio::select! {
            served = server.serve(routes, CancellationToken::new()) => served.map_err(Into::into),
            outcome = companion(Running { address, fleet }) => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    info!("stopping");
    match telemetry {
        Some(telemetry) => telemetry.shut_down(supervisor),
        None => supervisor.shut_down(),
    }
    outcome
}
