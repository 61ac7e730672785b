//! The collector's response to a request that it has accepted.

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;

use crate::text::clean_up_to;

/// The longest response that is passed on as it came.
const MAX_PASSED_ON_BYTES: usize = 1 << 10;

/// What a collector says of a request that it has accepted. All is empty if it took everything and has no warning.
#[derive(Default, PartialEq, Eq)]
pub struct PartialSuccess {
    pub rejected: u64,
    pub message: String,
}

impl PartialSuccess {
    /// The responses of all three signals have one layout.
    pub fn of(response: &[u8]) -> Self {
        let partial =
            ExportTraceServiceResponse::decode(response).unwrap_or_default().partial_success.unwrap_or_default();
        Self { rejected: partial.rejected_spans.max(0) as u64, message: partial.error_message }
    }

    /// A copy of the response that is small enough to keep until a client reads it.
    pub fn shorten(response: &[u8]) -> Bytes {
        if response.len() <= MAX_PASSED_ON_BYTES {
            return Bytes::copy_from_slice(response);
        }
        let Self { rejected, message } = Self::of(response);
        let error_message = clean_up_to(&message, MAX_PASSED_ON_BYTES / size_of::<char>()).to_string();
        let partial = ExportTracePartialSuccess { rejected_spans: rejected as i64, error_message };
        ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec().into()
    }
}

#[test]
fn a_long_response_keeps_its_count_and_the_start_of_its_message() {
    let partial = ExportTracePartialSuccess { rejected_spans: 7, error_message: "한".repeat(10_000) };
    let short = PartialSuccess::shorten(&ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec());
    assert!(short.len() <= MAX_PASSED_ON_BYTES);
    assert!(
        matches!(PartialSuccess::of(&short), PartialSuccess { rejected: 7, message } if message.starts_with("한한"))
    );
}
