//! What the log says about a collector: each kind of trouble at most once a minute, with a count.

use parking_lot::Mutex;
use tracing::{info, warn};

use super::partial_success::PartialSuccess;
use super::refusal::Refusal;
use super::{Destination, Signal};
use crate::clock;
use crate::log_limit::LogLimit;
use crate::text::clean_up_to;

const MAX_MESSAGE_CHARS: usize = 400;

pub struct CollectorLog {
    signal: &'static str,
    collector: String,
    has_tls: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: LogLimit,
    partial_successes: LogLimit,
    pages: LogLimit,
    /// Whether the last line was of a failure, so that the next success is news.
    has_warned: bool,
}

impl CollectorLog {
    pub fn new(signal: Signal, destination: &Destination) -> Self {
        let collector = destination.url.authority().map(ToString::to_string).unwrap_or_default();
        let has_tls = destination.url.scheme_str() == Some("https");
        Self { signal: signal.name(), collector, has_tls, state: Mutex::default() }
    }

    pub fn failed(&self, refusal: &Refusal) {
        let (Self { signal, collector, .. }, mut state) = (self, self.state.lock());
        if let Some(failures) = state.failures.count(clock::now()) {
            state.has_warned = true;
            let cause = clean_up_to(&refusal.message, MAX_MESSAGE_CHARS);
            warn!(signal, %collector, failures, "{cause}. {}", self.remedy(refusal));
        }
    }

    fn remedy(&self, refusal: &Refusal) -> &'static str {
        match refusal.http.as_u16() {
            401 | 403 => "Check the credentials in --otlp-header or OTEL_EXPORTER_OTLP_HEADERS",
            407 => "Check the credentials in HTTP_PROXY",
            413 => "Send smaller batches, or raise the collector's limit",
            _ if refusal.http == 429 || refusal.retry_after.is_some() => {
                "If this lasts, give the collector more capacity"
            }
            _ if self.has_tls => "Check --otlp-endpoint and --otlp-protocol; a collector without TLS needs http://",
            _ => "Check --otlp-endpoint and --otlp-protocol",
        }
    }

    /// An acceptance that is a web page may come from a login proxy. It may also come from a careless receiver, so it stands.
    pub fn answered_with_a_page(&self) {
        let (Self { signal, collector, .. }, mut state) = (self, self.state.lock());
        if let Some(requests) = state.pages.count(clock::now()) {
            warn!(signal, %collector, requests, "the answer is a web page, so the data may be lost. Check --otlp-endpoint");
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
