//! OTLP/JSON to and from protobuf. It is protobuf's own JSON mapping, except that ids are in hexadecimal.

mod output;
mod scalars;
mod schema;
mod transcode;

use bytes::Bytes;
use prost_reflect::DynamicMessage;
use serde::Deserializer;

use self::output::Output;
use self::transcode::Fields;
use super::intake::MAX_MESSAGE_BYTES;
use crate::otlp::Signal;
use crate::otlp::budget::Budget;
use crate::otlp::refusal::Refusal;

/// The most by which a request can grow: `0,` in a list of doubles becomes eight bytes.
const MOST_GROWTH: usize = 4;
/// The parser's own buffer holds one string with escapes at a time, and grows by doubling.
const PARSER_COPIES: usize = 2;

/// Writes protobuf as it reads, so that no shape of JSON can become a tree in memory.
pub fn request_to_protobuf(signal: Signal, json: &[u8], budget: &Budget) -> Result<Bytes, Refusal> {
    let _parsers_share = budget.take(PARSER_COPIES * json.len())?;
    let mut buffer = budget.buffer((MOST_GROWTH * json.len()).min(MAX_MESSAGE_BYTES) + output::MARGIN_BYTES)?;
    let (mut out, mut parser) = (Output::new(buffer.as_vec()), serde_json::Deserializer::from_slice(json));
    let parsed = parser.deserialize_any(Fields { message: schema::request(signal), out: &mut out });
    match parsed.and_then(|()| parser.end()) {
        Ok(()) => Ok(buffer.freeze()),
        Err(_) if out.has_overflowed() => Err(Refusal::too_large(MAX_MESSAGE_BYTES)),
        Err(error) => Err(Refusal::malformed(error)),
    }
}

pub fn response_from_protobuf(signal: Signal, response: Bytes) -> Vec<u8> {
    let message = DynamicMessage::decode(schema::export_method(signal).output(), response).ok();
    message.and_then(|message| serde_json::to_vec(&message).ok()).unwrap_or_else(|| b"{}".into())
}
