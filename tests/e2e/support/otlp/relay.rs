//! A jvmtap with its relay on.

use std::ops::Range;

use regex::Regex;

use super::proto::common::v1::KeyValue;
use super::proto::trace::v1::Span;
use super::{Attributes, Client, Protocol, ReceivedSpan, Signal, Sink, java_process, now, span, spans_in, traces};
use crate::support::{Jvm, Tap, TapBuilder, procfs, unique_tag, wait_until};

impl TapBuilder {
    pub fn exporting_to(self, url: &str, protocol: Protocol) -> Self {
        self.set("--otlp-endpoint", url).set("--otlp-protocol", protocol.name())
    }

    pub fn relaying(self) -> Self {
        self.set("--relay-http", "127.0.0.1:0").set("--relay-grpc", "127.0.0.1:0")
    }

    /// Sends no spans or metrics of its own.
    pub fn only_relaying(self) -> Self {
        self.relaying().env("OTEL_TRACES_EXPORTER", "none").env("OTEL_METRICS_EXPORTER", "none")
    }
}

impl Tap {
    pub fn without_jvm() -> TapBuilder {
        Tap::matching(&unique_tag())
    }

    /// A new connection to the relay.
    pub fn client(&mut self, protocol: Protocol) -> Client {
        let name = protocol.pick("HTTP", "gRPC");
        let announcement = Regex::new(&format!(r"relaying OTLP/{name} on (127\.0\.0\.1:\d+)\D")).unwrap();
        let find = |log: &str| Some(format!("http://{}", &announcement.captures(log)?[1]));
        Client::new(protocol, &self.process.wait_for("it relays", |process| find(&process.stderr())))
    }
}

/// jvmtap between a client and a sink, which gets nothing but what is relayed.
pub struct Relay {
    pub tap: Tap,
    pub client: Client,
    pub sink: Sink,
}

impl Relay {
    pub fn start(tap: TapBuilder) -> Relay {
        Relay::over(Protocol::Http, tap)
    }

    /// Speaks `protocol` on both sides.
    pub fn over(protocol: Protocol, tap: TapBuilder) -> Relay {
        let sink = Sink::start();
        let mut tap = tap.only_relaying().exporting_to(&sink.url(), protocol).start();
        Relay { client: tap.client(protocol), tap, sink }
    }

    /// Returns the message that upstream got, which must be there by the time of the acknowledgement.
    #[track_caller]
    pub fn pass(&self, signal: Signal, message: &[u8]) -> Vec<u8> {
        self.client.send(signal, message).assert_accepted();
        self.forwarded()
    }

    /// The only message that upstream has accepted since the last call.
    #[track_caller]
    pub fn forwarded(&self) -> Vec<u8> {
        let mut requests = self.sink.take();
        assert_eq!(requests.len(), 1, "the number of requests that upstream got");
        requests.remove(0).message
    }

    #[track_caller]
    pub fn annotate(&self, resource: &[KeyValue], spans: Vec<Span>) -> Vec<ReceivedSpan> {
        let count = spans.len();
        let received = spans_in(&self.pass(Signal::Traces, &traces(resource, spans)));
        assert_eq!(received.len(), count);
        received
    }

    /// The attributes that a span of this JVM gets.
    #[track_caller]
    pub fn overlap(&self, jvm: &Jvm, period: Range<u64>) -> Attributes {
        self.annotate(&java_process(procfs::inner_pid(jvm.pid)), vec![span(period)]).remove(0).attributes
    }

    /// Waits until a span that starts now gets this attribute.
    #[track_caller]
    pub fn wait_for_timeline(&self, jvm: &Jvm, key: &str) {
        wait_until(&format!("spans to get {key}"), || self.overlap(jvm, now()..now()).has(key));
    }
}
