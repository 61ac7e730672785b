//! What an application's exporter does.

use std::error::Error;
use std::sync::LazyLock;

use axum::body::Bytes;
use axum::http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use prost::Message;
use tokio::runtime::{Builder, Runtime};

use super::grpc::{self, Status, code};
use super::{Protocol, Signal, gzip};
use crate::support::DEADLINE;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

#[derive(Clone)]
pub struct Client {
    pub protocol: Protocol,
    /// Without a path.
    pub url: String,
    inner: legacy::Client<HttpConnector, Full<Bytes>>,
}

impl Client {
    pub fn new(protocol: Protocol, url: &str) -> Client {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let inner =
            legacy::Client::builder(TokioExecutor::new()).http2_only(protocol == Protocol::Grpc).build(connector);
        Client { protocol, url: url.to_owned(), inner }
    }

    /// Makes `calls` gRPC calls on a connection whose window lets no answer through. They stay open until dropped.
    pub fn leave_answers_unread(&self, calls: usize) -> impl Sized + use<> {
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        let client = builder.http2_only(true).http2_initial_stream_window_size(0).build_http::<Full<Bytes>>();
        let call = |_| {
            let request = Request::post(format!("{}{}", self.url, Signal::Logs.path(Protocol::Grpc)));
            let request = request.header("content-type", "application/grpc").body(grpc::frame(&[], false).into());
            let answer = RUNTIME.block_on(async { client.request(request.unwrap()).await }).unwrap();
            assert!(!answer.headers().contains_key("grpc-status"), "{answer:?}");
            answer
        };
        (Vec::from_iter((0..calls).map(call)), client)
    }

    #[track_caller]
    pub fn send(&self, signal: Signal, message: &[u8]) -> Reply {
        self.send_encoded(signal, message, "identity")
    }

    #[track_caller]
    pub fn send_gzipped(&self, signal: Signal, message: &[u8]) -> Reply {
        self.send_encoded(signal, &gzip(message), "gzip")
    }

    /// Declares the encoding, whether or not `payload` has it.
    #[track_caller]
    pub fn send_encoded(&self, signal: Signal, payload: &[u8], encoding: &str) -> Reply {
        let is_encoded = encoding != "identity";
        let (body, mut headers) = match self.protocol {
            Protocol::Http => (payload.to_vec(), vec![("content-type", "application/x-protobuf")]),
            Protocol::Grpc => {
                (grpc::frame(payload, is_encoded), vec![("content-type", "application/grpc"), ("te", "trailers")])
            }
        };
        headers.extend(is_encoded.then_some((self.protocol.pick("content-encoding", "grpc-encoding"), encoding)));
        self.post(signal.path(self.protocol), &headers, body)
    }

    #[track_caller]
    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Reply {
        let request = Request::post(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let exchange = self.exchange(request.body(body.into()).unwrap());
        match RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, exchange).await? }) {
            Ok(reply) => reply,
            Err(error) => panic!("POST {}{path}: {error:?}", self.url),
        }
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<Reply, Box<dyn Error>> {
        let (head, body) = self.inner.request(request).await?.into_parts();
        let (mut headers, body) = (head.headers, body.collect().await?);
        headers.extend(body.trailers().cloned().unwrap_or_default());
        let mut body = body.to_bytes().to_vec();
        let mut code = head.status.as_u16();
        if self.protocol == Protocol::Grpc {
            assert_eq!(code, 200, "gRPC gives its status in a header");
            code = headers.get("grpc-status").ok_or("no grpc-status")?.to_str()?.parse()?;
            if code == code::OK {
                body = grpc::unframe(&body).0.to_vec();
            }
        }
        Ok(Reply { protocol: self.protocol, code, headers, body })
    }
}

#[derive(Debug)]
pub struct Reply {
    protocol: Protocol,
    /// The HTTP status or the gRPC code.
    pub code: u16,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn is_accepted(&self) -> bool {
        self.code == self.protocol.pick(200, code::OK)
    }

    #[track_caller]
    pub fn assert_accepted(&self) {
        assert!(self.is_accepted(), "{}: {}", self.code, self.message());
    }

    /// By the tables of the OTLP specification.
    pub fn is_retryable(&self) -> bool {
        match (self.protocol, self.code) {
            (Protocol::Http, status) => matches!(status, 429 | 502 | 503 | 504),
            (Protocol::Grpc, code::RESOURCE_EXHAUSTED) => self.retry_seconds().is_some(),
            (Protocol::Grpc, code) => matches!(code, 1 | 4 | 10 | 11 | 14 | 15),
        }
    }

    pub fn retry_seconds(&self) -> Option<u64> {
        match self.protocol {
            Protocol::Http => Some(self.header("retry-after")?.parse().unwrap()),
            Protocol::Grpc => Status::from_header(self.header("grpc-status-details-bin")?).retry_seconds(),
        }
    }

    /// Panics unless an error is in the form that its content type and the protocol ask for.
    pub fn message(&self) -> String {
        match (self.protocol, self.header("content-type")) {
            (Protocol::Grpc, _) => self.header("grpc-message").unwrap_or_default().replace("%20", " "),
            (_, Some("application/x-protobuf")) => Status::decode(&*self.body).unwrap().message,
            (_, Some("application/json")) => self.json()["message"].as_str().unwrap().to_owned(),
            (_, other) => panic!("status {} came with the content type {other:?}", self.code),
        }
    }

    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_slice(&self.body).unwrap()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}
