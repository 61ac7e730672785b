//! The daemon's OTLP side. It has a runtime of its own, so that no collector or client can slow `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::config::otel::Otel;
use crate::config::{BadSettings, Settings};
use crate::export::otlp::Resources;
use crate::export::otlp::sending::{MetricSender, SpanSender};
use crate::health::Health;
use crate::observer::{Fleet, Supervisor, WindowSink};
use crate::otlp::upstream::Upstream;
use crate::otlp::{Protocol, SharedTraffic, Signal};
use crate::relay::Relay;
use crate::web::server::{Server, Version};

const FLUSH_TIME: Duration = Duration::from_secs(3);

/// Tasks that are stopped together.
#[derive(Default)]
struct Stage {
    tasks: JoinSet<()>,
    stop: CancellationToken,
}

pub struct Telemetry {
    runtime: Runtime,
    pub windows: Option<WindowSink>,
    metrics: Option<Arc<MetricSender>>,
    /// The relays and the periodic export, which end before the JVMs are let go.
    intake: Stage,
    /// The sending of jvmtap's own spans, which ends after them.
    output: Stage,
}

impl Telemetry {
    /// `None` if no endpoint is set.
    pub fn start(
        settings: &Settings,
        fleet: &Arc<Fleet>,
        traffic: &SharedTraffic,
        health: &Health,
    ) -> anyhow::Result<Option<Self>> {
        let otel = Otel { settings, variables: |name: &str| std::env::var(name).ok() };
        let upstreams = upstreams(&otel).context(BadSettings)?;
        if upstreams.is_empty() {
            return Ok(None);
        }
        let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("otlp").enable_all().build()?;
        let mut telemetry =
            Self { runtime, windows: None, metrics: None, intake: Default::default(), output: Default::default() };
        let handle = telemetry.runtime.handle().clone();
        let resources = Resources::new(otel.resource_attributes());
        let own = |signal: Signal| upstreams.get(&signal).filter(|_| otel.sends_own(signal)).cloned();

        if let Some(upstream) = own(Signal::Traces) {
            let (sender, sink) = SpanSender::new(upstream, resources.clone(), traffic.clone())?;
            let sending = sender.run(telemetry.output.stop.clone());
            telemetry.output.tasks.spawn_on(health.vital("the export of spans", sending), &handle);
            telemetry.windows = Some(sink);
        }
        if let Some(upstream) = own(Signal::Metrics) {
            let sender = Arc::new(MetricSender { upstream, resources, traffic: traffic.clone() });
            let periodic = export_every(otel.metric_interval().context(BadSettings)?, sender.clone(), fleet.clone());
            let periodic = telemetry.intake.stop.clone().run_until_cancelled_owned(periodic);
            telemetry
                .intake
                .tasks
                .spawn_on(health.vital("the export of metrics", async { _ = periodic.await }), &handle);
            telemetry.metrics = Some(sender);
        }
        let relay = Relay::new(upstreams, fleet.clone(), traffic.clone());
        for (address, flag, name, protocol, version) in [
            (settings.relay_http, "--relay-http", "HTTP", Protocol::HttpProtobuf, Version::Http1),
            (settings.relay_grpc, "--relay-grpc", "gRPC", Protocol::Grpc, Version::Http2),
        ] {
            let Some(address) = address else { continue };
            let server = Server::bind(address, flag, version)?;
            info!("relaying OTLP/{name} on {}", server.address);
            let serving = server.serve(relay.routes(protocol), telemetry.intake.stop.clone());
            let serving = async { serving.await.unwrap_or_else(|error| warn!("the relay failed: {error}")) };
            telemetry.intake.tasks.spawn_on(health.vital("the relay", serving), &handle);
        }
        Ok(Some(telemetry))
    }

    /// Finishes the relayed requests while the timelines still grow, then sends the last windows and metrics.
    pub fn shut_down(self, supervisor: Supervisor) {
        let Self { runtime, metrics, intake, mut output, .. } = self;
        intake.stop.cancel();
        runtime.block_on(finish(intake.tasks));
        let jvms = supervisor.fleet.jvms();
        supervisor.shut_down();
        output.stop.cancel();
        if let Some(metrics) = metrics {
            let last: Vec<_> = jvms.iter().filter_map(|jvm| jvm.snapshot()).collect();
            output.tasks.spawn_on(async move { metrics.send(&last).await }, runtime.handle());
        }
        if runtime.block_on(async { tokio::time::timeout(FLUSH_TIME, finish(output.tasks)).await }).is_err() {
            warn!("the collector did not take the last spans and metrics within {FLUSH_TIME:?}; they are dropped");
        }
        runtime.shutdown_background();
    }
}

/// Waits for every task. One that has panicked is logged already, and must not spoil the shutdown.
async fn finish(mut tasks: JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
}

fn upstreams(otel: &Otel<'_, impl Fn(&str) -> Option<String>>) -> anyhow::Result<BTreeMap<Signal, Arc<Upstream>>> {
    let mut upstreams = BTreeMap::new();
    for signal in Signal::ALL {
        if let Some(destination) = otel.destination(signal)? {
            upstreams.insert(signal, Arc::new(Upstream::new(signal, destination)?));
        }
    }
    ensure!(
        !upstreams.is_empty() || !otel.settings.relays(),
        "the relay needs a collector; set --otlp-endpoint or OTEL_EXPORTER_OTLP_ENDPOINT"
    );
    Ok(upstreams)
}

async fn export_every(interval: Duration, sender: Arc<MetricSender>, fleet: Arc<Fleet>) {
    loop {
        tokio::time::sleep(interval).await;
        sender.send(&fleet.snapshots()).await;
    }
}
