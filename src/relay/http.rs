//! OTLP/HTTP towards the application. A request is answered in the encoding that it came in.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use prost::Message;

use super::intake::{self, MAX_MESSAGE_BYTES};
use super::{Outcome, Relay, json};
use crate::otlp::refusal::Refusal;
use crate::otlp::{PROTOBUF, Signal, offload};

const JSON: &str = "application/json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        match header(headers, CONTENT_TYPE).split(';').next().unwrap_or_default().trim() {
            PROTOBUF => Ok(Self::Protobuf),
            JSON => Ok(Self::Json),
            _ => Err(unsupported(&format!("send Content-Type {PROTOBUF} or {JSON}"))),
        }
    }

    fn accept(self, signal: Signal, response: Bytes) -> Response {
        match self {
            Self::Protobuf => ([(CONTENT_TYPE, PROTOBUF)], response).into_response(),
            Self::Json => ([(CONTENT_TYPE, JSON)], json::response_from_protobuf(signal, response)).into_response(),
        }
    }

    pub fn refuse(self, refusal: &Refusal) -> Response {
        let (code, message) = (i32::from(refusal.grpc), refusal.message.clone());
        let (content_type, body) = match self {
            Self::Protobuf => (PROTOBUF, tonic_types::Status { code, message, details: Vec::new() }.encode_to_vec()),
            Self::Json => (JSON, serde_json::json!({ "code": code, "message": message }).to_string().into()),
        };
        let mut response = (refusal.http, [(CONTENT_TYPE, content_type)], body).into_response();
        response.headers_mut().extend(refusal.retry_after_header().map(|delay| (RETRY_AFTER, delay)));
        response
    }
}

pub async fn handle(relay: &Relay, signal: Signal, request: Request) -> (Outcome, Response) {
    let (head, mut body) = request.into_parts();
    let (encoding, answer) = match Encoding::of(&head.headers) {
        Ok(encoding) => (encoding, pass_on(relay, signal, encoding, &head.headers, &mut body).await),
        Err(refusal) => (Encoding::Json, Err(refusal)),
    };
    match answer {
        Ok(response) => (Outcome::Forwarded, encoding.accept(signal, response)),
        Err(refusal) => {
            tokio::spawn(intake::discard(body));
            (Outcome::of(&refusal), encoding.refuse(&refusal))
        }
    }
}

async fn pass_on(
    relay: &Relay,
    signal: Signal,
    encoding: Encoding,
    headers: &HeaderMap,
    body: &mut Body,
) -> Result<Bytes, Refusal> {
    let is_gzipped = match header(headers, CONTENT_ENCODING).as_str() {
        "" | "identity" | "none" => false,
        "gzip" => true,
        _ => return Err(unsupported("the relay takes gzip or no compression")),
    };
    let _permit = relay.intake.admit(signal)?;
    let mut message = relay.intake.read(body, MAX_MESSAGE_BYTES).await?.freeze();
    if is_gzipped {
        message = relay.intake.decompress(message).await?;
    }
    if encoding == Encoding::Json {
        let budget = relay.intake.budget.clone();
        message = offload(move || json::request_to_protobuf(signal, &message, &budget)).await?;
    }
    relay.forward(signal, message).await
}

fn header(headers: &HeaderMap, name: HeaderName) -> String {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
}

fn unsupported(remedy: &str) -> Refusal {
    Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, remedy)
}
