//! Both ends of OTLP: a client, a scripted upstream and a real Collector. None shares code with the product.

mod client;
pub mod grpc;
mod otelcol;
mod relay;
mod sink;
mod spans;

use std::io::{Read, Write};
use std::net::SocketAddr;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tokio::net::TcpSocket;

pub use client::{Client, Reply};
pub use grpc::code;
pub use opentelemetry_proto::tonic as proto;
pub use otelcol::Otelcol;
pub use relay::Relay;
pub use sink::{Answer, Received, Sink};
pub use spans::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Grpc,
}

impl Protocol {
    pub const BOTH: [Protocol; 2] = [Self::Http, Self::Grpc];

    pub fn name(self) -> &'static str {
        self.pick("http/protobuf", "grpc")
    }

    pub fn pick<T>(self, http: T, grpc: T) -> T {
        if self == Self::Http { http } else { grpc }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Traces,
    Metrics,
    Logs,
}

impl Signal {
    pub const ALL: [Signal; 3] = [Self::Traces, Self::Metrics, Self::Logs];

    pub fn path(self, protocol: Protocol) -> &'static str {
        let (http, grpc) = match self {
            Self::Traces => ("/v1/traces", "/opentelemetry.proto.collector.trace.v1.TraceService/Export"),
            Self::Metrics => ("/v1/metrics", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"),
            Self::Logs => ("/v1/logs", "/opentelemetry.proto.collector.logs.v1.LogsService/Export"),
        };
        protocol.pick(http, grpc)
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

/// A protobuf field that holds bytes or a message.
pub fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut encoded);
    encoded
}

/// A loopback port that stays ours while its server is down. It refuses connections until a server listens on it.
struct Port(TcpSocket);

impl Port {
    fn reserve() -> Port {
        Port(Port::bind(([127, 0, 0, 1], 0).into()))
    }

    fn bind(address: SocketAddr) -> TcpSocket {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.bind(address).unwrap();
        socket
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

/// Declares a module of two tests that call `$check(protocol)`.
macro_rules! over_both {
    ($($check:ident),+ $(,)?) => {$(
        mod $check {
            #[test]
            fn http() {
                super::$check($crate::support::otlp::Protocol::Http);
            }

            #[test]
            fn grpc() {
                super::$check($crate::support::otlp::Protocol::Grpc);
            }
        }
    )+};
}
pub(crate) use over_both;
