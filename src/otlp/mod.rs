//! OTLP's two transports, as both jvmtap's own export and the relay need them. Messages stay bytes here.

pub mod framing;
pub mod refusal;
pub mod tls;
pub mod upstream;

use std::sync::Arc;
use std::time::Duration;

use hyper::{HeaderMap, Uri};
use parking_lot::Mutex;

use crate::model::snapshot::Traffic;

pub type SharedTraffic = Arc<Mutex<Traffic>>;

pub const PROTOBUF: &str = "application/x-protobuf";
pub const GRPC: &str = "application/grpc";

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

pub struct Destination {
    pub url: Uri,
    pub protocol: Protocol,
    pub gzip: bool,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub tls: tls::TlsFiles,
}
