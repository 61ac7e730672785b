//! One attempt to hand an encoded export request to the collector. Whether to try again is the caller's choice.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, TE, USER_AGENT};
use hyper::{HeaderMap, Request, StatusCode};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use prost::Message;
use tonic::{Code, Status};
use tracing::{info, warn};

use super::refusal::Refusal;
use super::{Destination, GRPC, PROTOBUF, Protocol, Signal, framing};
use crate::text::clean_up_to;

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub struct Upstream {
    signal: Signal,
    destination: Destination,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    failing: AtomicBool,
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.destination.url.authority().map_or("", |authority| authority.as_str()))
    }
}

impl Upstream {
    pub fn new(signal: Signal, destination: Destination) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Without these, a connection to a collector that vanished would swallow requests for a quarter of an hour.
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_tcp_user_timeout(Some(KEEP_ALIVE));
        tcp.set_connect_timeout(Some(destination.timeout));
        let tls = destination.tls.client_config(destination.url.scheme_str() == Some("https"))?;
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        let is_grpc = destination.protocol == Protocol::Grpc;
        let connector = if is_grpc {
            builder.enable_http2().wrap_connector(tcp)
        } else {
            builder.enable_http1().wrap_connector(tcp)
        };
        let client =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).http2_only(is_grpc).build(connector);
        Ok(Self { signal, destination, client, failing: AtomicBool::new(false) })
    }

    /// Returns the collector's encoded response, which may tell of a partial success.
    pub async fn send(&self, message: Bytes) -> Result<Bytes, Refusal> {
        let timeout = self.destination.timeout;
        let outcome = match tokio::time::timeout(timeout, self.exchange(message)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Err(Refusal::unavailable(format!("cannot reach the collector: {error:#}"))),
            Err(_) => Err(Refusal::unavailable(format!("the collector did not answer in {timeout:?}"))),
        };
        let signal = self.signal.name();
        match (&outcome, self.failing.swap(outcome.is_err(), Ordering::Relaxed)) {
            (Err(refusal), false) => {
                warn!(signal, collector = ?self, "{}. Check --otlp-endpoint and --otlp-protocol", clean_up_to(&refusal.message, 400))
            }
            (Ok(_), true) => info!(signal, collector = ?self, "the collector accepts data again"),
            _ => {}
        }
        outcome
    }

    async fn exchange(&self, message: Bytes) -> anyhow::Result<Result<Bytes, Refusal>> {
        let Destination { url, protocol, gzip, headers, .. } = &self.destination;
        let message = if *gzip { framing::gzip(&message) } else { message };
        let request = Request::post(url).header(USER_AGENT, concat!("jvmtap/", env!("CARGO_PKG_VERSION")));
        let (request, encoding_header, body) = match protocol {
            Protocol::Grpc => (
                request.header(CONTENT_TYPE, GRPC).header(TE, "trailers"),
                "grpc-encoding",
                framing::frame(&message, *gzip),
            ),
            Protocol::HttpProtobuf => (request.header(CONTENT_TYPE, PROTOBUF), CONTENT_ENCODING.as_str(), message),
        };
        let mut request =
            if *gzip { request.header(encoding_header, "gzip") } else { request }.body(Full::new(body))?;
        request.headers_mut().extend(headers.clone());

        let (mut head, body) = self.client.request(request).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(match (protocol, head.status) {
            (Protocol::Grpc, StatusCode::OK) => grpc_outcome(&head.headers, body.to_bytes()),
            (_, status) => http_outcome(status, &head.headers, body.to_bytes()),
        })
    }
}

fn grpc_outcome(headers: &HeaderMap, body: Bytes) -> Result<Bytes, Refusal> {
    let status =
        Status::from_header_map(headers).ok_or_else(|| Refusal::unavailable("the collector's answer is not gRPC"))?;
    if status.code() != Code::Ok {
        return Err(Refusal::from_grpc(&status));
    }
    // The data was accepted, so a response that cannot be read must not make the client send it again.
    let unpack = |(message, compressed): (Bytes, bool)| {
        if compressed { framing::gunzip(&message, MAX_RESPONSE_BYTES) } else { Ok(message) }
    };
    Ok(framing::unframe(body).and_then(unpack).unwrap_or_default())
}

fn http_outcome(status: StatusCode, headers: &HeaderMap, body: Bytes) -> Result<Bytes, Refusal> {
    let is_protobuf = headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(PROTOBUF.as_bytes()));
    if status.is_success() {
        return Ok(if is_protobuf { body } else { Bytes::new() });
    }
    let decoded = tonic_types::Status::decode(&*body).ok().filter(|_| is_protobuf);
    let message = decoded.map_or_else(|| String::from_utf8_lossy(&body).into_owned(), |status| status.message);
    Err(Refusal::from_http(status, headers, &clean_up_to(message.trim(), 300)))
}
