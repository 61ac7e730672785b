//! OTLP's two transports, as both jvmtap's own export and the relay need them. Messages stay bytes here.

pub mod budget;
pub mod codec;
pub mod collector_log;
pub mod connector;
pub mod gzip;
pub mod partial_success;
pub mod refusal;
pub mod tls;
pub mod upstream;

use std::sync::Arc;
use std::time::Duration;

use hyper::{HeaderMap, Uri};
use parking_lot::Mutex;

use self::connector::Connector;
use self::refusal::Refusal;
use crate::model::snapshot::Traffic;

pub type SharedTraffic = Arc<Mutex<Traffic>>;

pub const PROTOBUF: &str = "application/x-protobuf";
pub const USER_AGENT: &str = concat!("jvmtap/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Protocol {
    Grpc,
    #[value(name = "http/protobuf")]
    HttpProtobuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Traces,
    Metrics,
    Logs,
}

impl Signal {
    pub const ALL: [Self; 3] = [Self::Traces, Self::Metrics, Self::Logs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
            Self::Logs => "logs",
        }
    }

    pub fn path(self, protocol: Protocol) -> &'static str {
        match (protocol, self) {
            (Protocol::HttpProtobuf, Self::Traces) => "/v1/traces",
            (Protocol::HttpProtobuf, Self::Metrics) => "/v1/metrics",
            (Protocol::HttpProtobuf, Self::Logs) => "/v1/logs",
            (Protocol::Grpc, Self::Traces) => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            (Protocol::Grpc, Self::Metrics) => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            (Protocol::Grpc, Self::Logs) => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        }
    }
}

/// Where one signal goes, and how.
#[derive(Clone)]
pub struct Destination {
    pub url: Uri,
    pub protocol: Protocol,
    pub gzip: bool,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub connector: Connector,
}

impl Destination {
    /// The URL without its path, which is how gRPC names a server.
    pub fn origin(&self) -> Uri {
        let builder = hyper::http::uri::Builder::from(self.url.clone());
        builder.path_and_query("/").build().expect("a destination has a scheme and a host")
    }
}

/// Runs `work` on a thread apart, so that the runtime goes on serving other requests.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(Refusal::unavailable)?
}
