//! OTLP/JSON to and from protobuf. It is protobuf's own JSON mapping, except that ids are in hexadecimal.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use prost::Message;
use prost_reflect::{DescriptorPool, DeserializeOptions, DynamicMessage, MethodDescriptor};
use serde_json::Value;

use crate::otlp::refusal::Refusal;
use crate::otlp::{Protocol, Signal};

const ID_FIELDS: [&str; 6] = ["traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"];

fn export_method(signal: Signal) -> MethodDescriptor {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        DescriptorPool::decode(opentelemetry_proto::DESCRIPTORS).expect("the crate's descriptors are valid")
    });
    let service = signal.path(Protocol::Grpc).split('/').nth(1).and_then(|name| POOL.get_service_by_name(name));
    service.and_then(|service| service.methods().next()).expect("every signal has a service with one method")
}

pub fn request_to_protobuf(signal: Signal, json: &[u8]) -> Result<Bytes, Refusal> {
    let mut value: Value = serde_json::from_slice(json).map_err(Refusal::malformed)?;
    ids_to_base64(&mut value)?;
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(export_method(signal).input(), value, &options);
    Ok(message.map_err(Refusal::malformed)?.encode_to_vec().into())
}

pub fn response_from_protobuf(signal: Signal, response: Bytes) -> Vec<u8> {
    let message = DynamicMessage::decode(export_method(signal).output(), response).ok();
    message.and_then(|message| serde_json::to_vec(&message).ok()).unwrap_or_else(|| b"{}".into())
}

fn ids_to_base64(value: &mut Value) -> Result<(), Refusal> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(ids_to_base64),
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, value)| match value {
            Value::String(id) if ID_FIELDS.contains(&key.as_str()) => {
                let bytes =
                    const_hex::decode(&*id).map_err(|_| Refusal::malformed(format!("{key} is not hexadecimal")))?;
                *id = BASE64_STANDARD.encode(bytes);
                Ok(())
            }
            value => ids_to_base64(value),
        }),
        _ => Ok(()),
    }
}
