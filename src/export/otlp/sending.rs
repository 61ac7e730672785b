//! Sends jvmtap's own data. While the collector is down, spans wait in a bounded queue, and what is lost is counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::RETRY_AFTER;
use hyper::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::metrics::v1::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::trace::SpanExporter as _;
use prost::Message;
use tokio::sync::mpsc;

use super::{Resources, metrics, spans};
use crate::clock;
use crate::model::snapshot::Snapshot;
use crate::model::timeline::window::Window;
use crate::observer::WindowSink;
use crate::otlp::SharedTraffic;
use crate::otlp::upstream::Upstream;

const QUEUED_WINDOWS: usize = 128;
const RETRY_TIME: Duration = Duration::from_secs(60);

fn count(traffic: &SharedTraffic, signal: &'static str, items: u64, dropped: u64) {
    let dropped = dropped.min(items);
    let own_items = &mut traffic.lock().own_items;
    *own_items.entry([signal, "sent"]).or_default() += items - dropped;
    *own_items.entry([signal, "dropped"]).or_default() += dropped;
}

/// Gives the exporter jvmtap's transport, so that own and relayed data share one protocol, TLS set-up and headers.
#[derive(Debug)]
struct Transport {
    upstream: Arc<Upstream>,
    rejected: Arc<AtomicU64>,
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut response = Response::new(Bytes::new());
        match self.upstream.send(request.into_body()).await {
            Ok(answer) => {
                let partial = ExportTraceServiceResponse::decode(answer).unwrap_or_default().partial_success;
                self.rejected
                    .store(partial.map_or(0, |partial| partial.rejected_spans.max(0) as u64), Ordering::Relaxed);
            }
            Err(refusal) => {
                *response.status_mut() = refusal.http;
                response.headers_mut().extend(refusal.retry_after_header().map(|delay| (RETRY_AFTER, delay)));
            }
        }
        Ok(response)
    }
}

pub struct SpanSender {
    queue: mpsc::Receiver<(Arc<Snapshot>, Window, i64)>,
    exporter: SpanExporter,
    rejected: Arc<AtomicU64>,
    resources: Resources,
    traffic: SharedTraffic,
}

impl SpanSender {
    pub fn new(
        upstream: Arc<Upstream>,
        resources: Resources,
        traffic: SharedTraffic,
    ) -> anyhow::Result<(Self, WindowSink)> {
        let rejected = Arc::<AtomicU64>::default();
        let retries = RetryPolicy::recommended().with_max_retries(usize::MAX).with_max_delay(Duration::from_secs(2));
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(Transport { upstream, rejected: rejected.clone() })
            .with_protocol(Protocol::HttpBinary)
            // Never dialled; it only keeps the exporter from reading the variables that the transport has read.
            .with_endpoint("http://transport.invalid")
            .with_timeout(RETRY_TIME)
            .with_retry_policy(retries)
            .build()?;
        let (sender, queue) = mpsc::channel(QUEUED_WINDOWS);
        count(&traffic, "spans", 0, 0);
        let sink_traffic = traffic.clone();
        let sink = move |jvm: Arc<Snapshot>, window: Window| {
            let items = spans::count(&window);
            // A whole snapshot would keep every thread's figures alive in the queue.
            let jvm = Snapshot { identity: jvm.identity.clone(), runtime: jvm.runtime.clone(), ..Snapshot::default() };
            if sender.try_send((Arc::new(jvm), window, clock::wall_offset())).is_err() {
                count(&sink_traffic, "spans", items, items);
            }
        };
        Ok((Self { queue, exporter, rejected, resources, traffic }, Arc::new(sink)))
    }

    /// Sends windows as they come. After `flush` it sends what is queued, and returns.
    pub async fn run(mut self, flush: tokio_util::sync::CancellationToken) {
        loop {
            let next = tokio::select! { biased; next = self.queue.recv() => next, () = flush.cancelled() => None };
            let Some((jvm, window, wall_offset)) = next else { return };
            self.exporter.set_resource(&self.resources.of(&jvm));
            let items = spans::count(&window);
            let sent = self.exporter.export(spans::trace(&window, wall_offset)).await;
            count(&self.traffic, "spans", items, sent.map_or(items, |()| self.rejected.load(Ordering::Relaxed)));
        }
    }
}

pub struct MetricSender {
    pub upstream: Arc<Upstream>,
    pub resources: Resources,
    pub traffic: SharedTraffic,
}

impl MetricSender {
    /// Tries once: the values are cumulative, so the next export makes up for a lost one.
    pub async fn send(&self, jvms: &[Arc<Snapshot>]) {
        // A request for each few JVMs stays well under a collector's size limit.
        for jvms in jvms.chunks(16) {
            let wall_offset = clock::wall_offset();
            let (resource_metrics, points): (Vec<_>, Vec<u64>) =
                jvms.iter().map(|jvm| metrics::of(jvm, &self.resources, wall_offset)).unzip();
            let (request, points) =
                (ExportMetricsServiceRequest { resource_metrics }.encode_to_vec(), points.iter().sum());
            let dropped = self.upstream.send(request.into()).await.map_or(points, |answer| {
                let partial = ExportMetricsServiceResponse::decode(answer).unwrap_or_default().partial_success;
                partial.map_or(0, |partial| partial.rejected_data_points.max(0) as u64)
            });
            count(&self.traffic, "metrics", points, dropped);
        }
    }
}
