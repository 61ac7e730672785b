//! An upstream that speaks both protocols on one port, keeps what it gets, and answers as it is told.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Response};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::{Builder, Runtime};

use super::grpc::{self, Status, code};
use super::{Port, Protocol, ReceivedMetric, ReceivedSpan, Signal, gunzip, metrics_in, spans_in};
use crate::support::percent_encode;

#[derive(Clone, Debug)]
pub enum Answer {
    /// With this response message.
    Accept(Vec<u8>),
    /// With the HTTP status or gRPC code, and the seconds after which to retry.
    Fail(u16, Option<u64>),
    /// Refuses a message of more bytes than this as too large.
    AcceptUpTo(usize),
    /// Until another answer is set.
    Hold,
}

impl Answer {
    pub const OK: Answer = Answer::Accept(Vec::new());
    pub const FAILURE_MESSAGE: &str = "the sink says no";
}

#[derive(Clone)]
pub struct Received {
    pub protocol: Protocol,
    /// Over HTTP/1, only a request to a proxy has one.
    pub authority: Option<String>,
    pub path: String,
    pub headers: HeaderMap,
    pub was_gzipped: bool,
    pub message: Vec<u8>,
}

struct Shared {
    answer: Answer,
    accepted: Vec<Received>,
    arrivals: usize,
}

pub struct Sink {
    server: Option<Runtime>,
    port: Port,
    shared: Arc<Mutex<Shared>>,
}

impl Sink {
    pub fn start() -> Sink {
        let shared = Arc::new(Mutex::new(Shared { answer: Answer::OK, accepted: Vec::new(), arrivals: 0 }));
        let mut sink = Sink { server: None, port: Port::reserve(), shared };
        sink.restart();
        sink
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Cuts every connection, as a crash would.
    pub fn stop(&mut self) {
        self.server = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let server = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(async { Port::bind(self.port.address()).listen(1024).unwrap() });
        let routes = axum::Router::new().fallback(serve).with_state(self.shared.clone());
        server.spawn(async { axum::serve(listener, routes).await });
        self.server = Some(server);
    }

    pub fn answer(&self, answer: Answer) {
        self.shared.lock().answer = answer;
    }

    /// How many requests have come, whatever their answer.
    pub fn arrivals(&self) -> usize {
        self.shared.lock().arrivals
    }

    pub fn accepted(&self, signal: Signal) -> Vec<Received> {
        let is_wanted = |request: &&Received| request.path.ends_with(signal.path(request.protocol));
        self.shared.lock().accepted.iter().filter(is_wanted).cloned().collect()
    }

    /// Removes and returns every request accepted so far.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.shared.lock().accepted)
    }

    pub fn spans(&self) -> Vec<ReceivedSpan> {
        self.accepted(Signal::Traces).iter().flat_map(|request| spans_in(&request.message)).collect()
    }

    pub fn metrics(&self) -> Vec<ReceivedMetric> {
        self.accepted(Signal::Metrics).iter().flat_map(|request| metrics_in(&request.message)).collect()
    }
}

async fn serve(State(shared): State<Arc<Mutex<Shared>>>, request: Request) -> Response<Body> {
    let Some(received) = receive(request).await else { return failure(Protocol::Http, 400, None) };
    let protocol = received.protocol;
    shared.lock().arrivals += 1;
    let message = loop {
        let answer = shared.lock().answer.clone();
        match answer {
            Answer::Hold => tokio::time::sleep(Duration::from_millis(10)).await,
            Answer::Fail(code, retry_seconds) => return failure(protocol, code, retry_seconds),
            Answer::AcceptUpTo(bytes) if received.message.len() > bytes => {
                return failure(protocol, protocol.pick(413, code::RESOURCE_EXHAUSTED), None);
            }
            Answer::AcceptUpTo(_) => break Vec::new(),
            Answer::Accept(message) => break message,
        }
    };
    shared.lock().accepted.push(received);
    success(protocol, message)
}

async fn receive(request: Request) -> Option<Received> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.ok()?.to_bytes();
    let has = |name: &str, value: &str| head.headers.get(name).is_some_and(|found| found == value);
    let (protocol, (payload, was_gzipped)) = match has("content-type", "application/x-protobuf") {
        true => (Protocol::Http, (&*body, has("content-encoding", "gzip"))),
        false => has("content-type", "application/grpc").then(|| (Protocol::Grpc, grpc::unframe(&body)))?,
    };
    let message = if was_gzipped { gunzip(payload) } else { payload.to_vec() };
    let authority = head.uri.authority().map(ToString::to_string);
    Some(Received {
        protocol,
        authority,
        path: head.uri.path().to_owned(),
        headers: head.headers,
        was_gzipped,
        message,
    })
}

fn response(protocol: Protocol) -> axum::http::response::Builder {
    Response::builder().header("content-type", protocol.pick("application/x-protobuf", "application/grpc"))
}

fn success(protocol: Protocol, message: Vec<u8>) -> Response<Body> {
    if protocol == Protocol::Http {
        return response(protocol).body(message.into()).unwrap();
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), code::OK.into())]);
    let body = Full::new(Bytes::from(grpc::frame(&message, false))).with_trailers(async { Some(Ok(trailers)) });
    response(protocol).body(Body::new(body)).unwrap()
}

fn failure(protocol: Protocol, code: u16, retry_seconds: Option<u64>) -> Response<Body> {
    let response = match protocol {
        Protocol::Http => (retry_seconds.into_iter())
            .fold(response(protocol).status(code), |response, seconds| response.header("retry-after", seconds))
            .body(Status::new(0, Answer::FAILURE_MESSAGE, None).encode_to_vec().into()),
        Protocol::Grpc => response(protocol)
            .header("grpc-status", code)
            .header("grpc-message", percent_encode(Answer::FAILURE_MESSAGE))
            .header("grpc-status-details-bin", Status::new(code, Answer::FAILURE_MESSAGE, retry_seconds).to_header())
            .body(Body::empty()),
    };
    response.unwrap()
}
