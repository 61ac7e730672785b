//! Reads a request within the relay's limits, and answers in the encoding that it came in.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Body as _;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::json;
use crate::otlp::refusal::Refusal;
use crate::otlp::{GRPC, PROTOBUF, Protocol, Signal, framing};

const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_REQUESTS_IN_FLIGHT: usize = 32;
const MAX_BYTES_IN_FLIGHT: usize = 64 << 20;
/// Converting JSON takes several times its size in memory, so it has a lower limit.
const MAX_JSON_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Grpc,
    Protobuf,
    Json,
}

impl Encoding {
    pub fn of(protocol: Protocol, headers: &HeaderMap) -> Result<Self, Refusal> {
        let content_type = header(headers, CONTENT_TYPE.as_str());
        match (protocol, content_type.split(';').next().unwrap_or_default().trim()) {
            (Protocol::Grpc, _) => Ok(Self::Grpc),
            (_, PROTOBUF) => Ok(Self::Protobuf),
            (_, JSON) => Ok(Self::Json),
            _ => {
                Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("send Content-Type {PROTOBUF} or {JSON}")))
            }
        }
    }

    pub fn accept(self, signal: Signal, response: Bytes) -> Response {
        match self {
            Self::Protobuf => ([(CONTENT_TYPE, PROTOBUF)], response).into_response(),
            Self::Json => ([(CONTENT_TYPE, JSON)], json::response_from_protobuf(signal, response)).into_response(),
            Self::Grpc => {
                let ok = HeaderMap::from_iter([(tonic::Status::GRPC_STATUS, HeaderValue::from(0))]);
                let body = Full::new(framing::frame(&response, false)).with_trailers(async { Some(Ok(ok)) });
                ([(CONTENT_TYPE, GRPC)], Body::new(body)).into_response()
            }
        }
    }

    pub fn refuse(self, refusal: &Refusal) -> Response {
        let status =
            tonic_types::Status { code: refusal.grpc.into(), message: refusal.message.clone(), details: Vec::new() };
        let (content_type, body) = match self {
            Self::Grpc => return refusal.to_grpc().into_http(),
            Self::Protobuf => (PROTOBUF, status.encode_to_vec()),
            Self::Json => {
                (JSON, serde_json::json!({ "code": status.code, "message": status.message }).to_string().into())
            }
        };
        let mut response = (refusal.http, [(CONTENT_TYPE, content_type)], body).into_response();
        response.headers_mut().extend(refusal.retry_after_header().map(|delay| (RETRY_AFTER, delay)));
        response
    }
}

fn header(headers: &HeaderMap, name: &str) -> String {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}

/// Reads on after an early refusal. Closing on an HTTP/1 client that is still sending gives it a broken pipe in place
/// of the answer, and it would then retry even what can never be accepted.
pub async fn discard(mut body: Body) {
    let reading = async { while let Some(Ok(_)) = body.frame().await {} };
    tokio::time::timeout(BODY_TIMEOUT, reading).await.ok();
}

/// A request as protobuf. It holds its share of the limits until it is dropped.
pub struct Received {
    pub message: Bytes,
    _place: OwnedSemaphorePermit,
    room: OwnedSemaphorePermit,
}

impl Received {
    /// Takes room for a larger copy of the message. `false` if there could never be enough.
    pub fn reserve(&mut self, bytes: usize) -> Result<bool, Refusal> {
        let fits = self.room.num_permits().saturating_add(bytes) <= MAX_BYTES_IN_FLIGHT;
        if fits {
            self.room.merge(take(&self.room.semaphore().clone(), bytes)?);
        }
        Ok(fits)
    }
}

pub struct Intake {
    requests: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

impl Default for Intake {
    fn default() -> Self {
        Self {
            requests: Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT)),
            bytes: Arc::new(Semaphore::new(MAX_BYTES_IN_FLIGHT)),
        }
    }
}

fn take(semaphore: &Arc<Semaphore>, amount: usize) -> Result<OwnedSemaphorePermit, Refusal> {
    semaphore.clone().try_acquire_many_owned(amount as u32).map_err(|_| {
        let limits = format!("{MAX_REQUESTS_IN_FLIGHT} requests or {} MiB", MAX_BYTES_IN_FLIGHT >> 20);
        Refusal {
            retry_after: Some(Duration::from_secs(1)),
            ..Refusal::unavailable(format!("the relay has {limits} in flight; retry"))
        }
    })
}

impl Intake {
    pub async fn receive(
        &self,
        signal: Signal,
        encoding: Encoding,
        headers: &HeaderMap,
        body: &mut Body,
    ) -> Result<Received, Refusal> {
        let is_grpc = encoding == Encoding::Grpc;
        let gzip = match header(headers, if is_grpc { "grpc-encoding" } else { CONTENT_ENCODING.as_str() }).as_str() {
            "" | "identity" | "none" => false,
            "gzip" => true,
            _ => {
                return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the relay takes gzip or no compression"));
            }
        };
        let limit = if encoding == Encoding::Json { MAX_JSON_BYTES } else { MAX_REQUEST_BYTES };
        let place = take(&self.requests, 1)?;
        let reading = tokio::time::timeout(BODY_TIMEOUT, self.read(body, limit, is_grpc));
        let (body, mut room) =
            reading.await.map_err(|_| Refusal::unavailable("the request's body came too slowly"))??;

        let (message, compressed) = if is_grpc { framing::unframe(body)? } else { (body, gzip) };
        let message = if compressed { framing::gunzip(&message, limit)? } else { message };
        room.merge(take(&self.bytes, message.len().saturating_sub(room.num_permits()))?);
        let message = if encoding == Encoding::Json { json::request_to_protobuf(signal, &message)? } else { message };
        Ok(Received { message, _place: place, room })
    }

    async fn read(
        &self,
        body: &mut Body,
        limit: usize,
        is_grpc: bool,
    ) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
        let most = limit + if is_grpc { framing::FRAME_HEADER_BYTES } else { 0 };
        let (mut bytes, mut room) = (Vec::new(), take(&self.bytes, 0)?);
        loop {
            let announced = bytes
                .get(1..)
                .and_then(<[u8]>::first_chunk)
                .filter(|_| is_grpc)
                .map_or(0, |length| u32::from_be_bytes(*length));
            if announced as usize > limit || body.size_hint().lower().saturating_add(bytes.len() as u64) > most as u64 {
                return Err(Refusal::too_large(limit));
            }
            let Some(frame) = body.frame().await else { return Ok((bytes.into(), room)) };
            let data = frame.map_err(Refusal::unavailable)?.into_data().unwrap_or_default();
            room.merge(take(&self.bytes, data.len())?);
            bytes.extend_from_slice(&data);
        }
    }
}
