//! What the log says about a collector: each kind of trouble at most once a minute, with a count.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use parking_lot::Mutex;
use prost::Message;
use tracing::{info, warn};

use super::{Destination, Signal};
use crate::clock;
use crate::log_limit::LogLimit;
use crate::text::clean_up_to;

const MAX_MESSAGE_CHARS: usize = 400;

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
}

pub struct CollectorLog {
    signal: &'static str,
    collector: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: LogLimit,
    partial_successes: LogLimit,
    /// Whether the last line was of a failure, so that the next success is news.
    has_warned: bool,
}

impl CollectorLog {
    pub fn new(signal: Signal, destination: &Destination) -> Self {
        let collector = destination.url.authority().map(ToString::to_string).unwrap_or_default();
        Self { signal: signal.name(), collector, state: Mutex::default() }
    }

    pub fn failed(&self, cause: &str) {
        let (Self { signal, collector, .. }, mut state) = (self, self.state.lock());
        if let Some(failures) = state.failures.count(clock::now()) {
            state.has_warned = true;
            let cause = clean_up_to(cause, MAX_MESSAGE_CHARS);
            warn!(signal, %collector, failures, "{cause}. Check --otlp-endpoint and --otlp-protocol");
        }
    }

    pub fn accepted(&self, partial: &PartialSuccess) {
        let (Self { signal, collector, .. }, mut state) = (self, self.state.lock());
        if state.has_warned {
            state.has_warned = false;
            info!(signal, %collector, "the collector accepts data again");
        }
        if *partial == PartialSuccess::default() {
            return;
        }
        if let Some(requests) = state.partial_successes.count(clock::now()) {
            let (rejected, message) = (partial.rejected, clean_up_to(&partial.message, MAX_MESSAGE_CHARS));
            warn!(signal, %collector, requests, "the collector accepted a request but for {rejected} items: {message}");
        }
    }
}
