//! gRPC's framing and statuses, by hand so that tests see and choose every byte.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use prost::Message;

pub mod code {
    pub const OK: u16 = 0;
    pub const UNKNOWN: u16 = 2;
    pub const INVALID_ARGUMENT: u16 = 3;
    pub const PERMISSION_DENIED: u16 = 7;
    pub const RESOURCE_EXHAUSTED: u16 = 8;
    pub const UNIMPLEMENTED: u16 = 12;
    pub const INTERNAL: u16 = 13;
    pub const UNAVAILABLE: u16 = 14;
    pub const UNAUTHENTICATED: u16 = 16;
}

const RETRY_INFO: &str = "type.googleapis.com/google.rpc.RetryInfo";

/// `google.rpc.Status`, which is also the body of an OTLP/HTTP error.
#[derive(Message)]
pub struct Status {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(string, tag = 2)]
    pub message: String,
    #[prost(message, repeated, tag = 3)]
    details: Vec<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = 1)]
    type_url: String,
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = 1)]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = 1)]
    seconds: u64,
}

impl Status {
    pub fn new(code: u16, message: &str, retry_seconds: Option<u64>) -> Status {
        let info = |seconds| RetryInfo { delay: Some(Delay { seconds }) }.encode_to_vec();
        let details = retry_seconds.map(|seconds| Any { type_url: RETRY_INFO.into(), value: info(seconds) });
        Status { code: code.into(), message: message.into(), details: details.into_iter().collect() }
    }

    pub fn retry_seconds(&self) -> Option<u64> {
        let info = self.details.iter().find(|detail| detail.type_url == RETRY_INFO)?;
        Some(RetryInfo::decode(&*info.value).unwrap().delay?.seconds)
    }

    pub fn to_header(&self) -> String {
        BASE64_STANDARD_NO_PAD.encode(self.encode_to_vec())
    }

    pub fn from_header(text: &str) -> Status {
        Status::decode(&*BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).unwrap()).unwrap()
    }
}

pub fn frame(message: &[u8], compressed: bool) -> Vec<u8> {
    [&[u8::from(compressed)][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// The only message of a body, and whether it is compressed.
pub fn unframe(body: &[u8]) -> (&[u8], bool) {
    assert_eq!(body[1..5], (body.len() as u32 - 5).to_be_bytes(), "the frame has the wrong length");
    (&body[5..], body[0] == 1)
}
