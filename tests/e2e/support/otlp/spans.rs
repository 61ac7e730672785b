//! Spans made by hand, and spans and metrics as they arrive. Times are nanoseconds since the epoch.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use prost::Message;

use super::proto::collector::metrics::v1::ExportMetricsServiceRequest;
use super::proto::collector::trace::v1::ExportTraceServiceRequest;
use super::proto::common::v1::any_value::Value;
use super::proto::common::v1::{AnyValue, KeyValue};
use super::proto::metrics::v1::Metric;
use super::proto::resource::v1::Resource;
use super::proto::trace::v1::{ResourceSpans, ScopeSpans, Span};

pub const PAUSE_TIME: &str = "jvm.gc.overlap.pause_time";
pub const PAUSE_COUNT: &str = "jvm.gc.overlap.pause_count";
pub const RATIO: &str = "jvm.gc.overlap.ratio";
pub const CPU_TIME: &str = "jvm.gc.overlap.cpu_time";
pub const STALL_TIME: &str = "jvm.gc.overlap.stall_time";
pub const EXACT: &str = "jvm.gc.overlap.exact";
pub const SAFEPOINT_TIME: &str = "jvm.safepoint.overlap.time";

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

/// When `work` ran, with a margin for the error in a pause's place.
pub fn timed<T>(work: impl FnOnce() -> T) -> Range<u64> {
    let margin = || std::thread::sleep(std::time::Duration::from_millis(20));
    let start = now();
    margin();
    work();
    margin();
    start..now()
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

pub fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, Value::StringValue(value.to_owned()))
}

pub fn int(key: &str, value: i64) -> KeyValue {
    attribute(key, Value::IntValue(value))
}

/// The resource that a Java SDK would give this process.
pub fn java_process(pid: u32) -> Vec<KeyValue> {
    vec![text("service.name", "shop"), text("telemetry.sdk.language", "java"), int("process.pid", pid.into())]
}

/// A span with an id of its own.
pub fn span(period: Range<u64>) -> Span {
    static IDS: AtomicU64 = AtomicU64::new(1);
    let id = IDS.fetch_add(1, Ordering::Relaxed).to_be_bytes();
    Span {
        trace_id: id.repeat(2),
        span_id: id.to_vec(),
        name: "GET /cart".to_owned(),
        start_time_unix_nano: period.start,
        end_time_unix_nano: period.end,
        ..Span::default()
    }
}

pub fn span_on(thread: &str, period: Range<u64>) -> Span {
    Span { attributes: vec![text("thread.name", thread)], ..span(period) }
}

/// An encoded request. Two of them joined are one request with two resources.
pub fn traces(resource: &[KeyValue], spans: Vec<Span>) -> Vec<u8> {
    let resource = Some(Resource { attributes: resource.to_vec(), ..Resource::default() });
    let scope_spans = vec![ScopeSpans { spans, ..ScopeSpans::default() }];
    let resource_spans = vec![ResourceSpans { resource, scope_spans, ..ResourceSpans::default() }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

/// Each getter panics if the attribute is missing, repeated or of another type.
#[derive(Clone, Debug, PartialEq)]
pub struct Attributes(pub Vec<KeyValue>);

impl Attributes {
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|attribute| attribute.key == key)
    }

    /// The keys that jvmtap adds.
    pub fn overlap_keys(&self) -> Vec<&str> {
        self.0.iter().map(|attribute| attribute.key.as_str()).filter(|key| key.contains(".overlap.")).collect()
    }

    #[track_caller]
    pub fn double(&self, key: &str) -> f64 {
        let Value::DoubleValue(value) = self.only(key) else { panic!("{key} is no double") };
        *value
    }

    #[track_caller]
    pub fn int(&self, key: &str) -> i64 {
        let Value::IntValue(value) = self.only(key) else { panic!("{key} is no int") };
        *value
    }

    #[track_caller]
    pub fn bool(&self, key: &str) -> bool {
        let Value::BoolValue(value) = self.only(key) else { panic!("{key} is no bool") };
        *value
    }

    #[track_caller]
    pub fn text(&self, key: &str) -> &str {
        let Value::StringValue(value) = self.only(key) else { panic!("{key} is no string") };
        value
    }

    #[track_caller]
    fn only(&self, key: &str) -> &Value {
        let found: Vec<_> = self.0.iter().filter(|attribute| attribute.key == key).collect();
        assert_eq!(found.len(), 1, "{key} is not exactly once in {self:?}");
        found[0].value.as_ref().unwrap().value.as_ref().unwrap()
    }
}

#[derive(Clone, Debug)]
pub struct ReceivedSpan {
    pub resource: Attributes,
    pub attributes: Attributes,
    pub span: Span,
}

impl ReceivedSpan {
    pub fn is(&self, name: &str) -> bool {
        self.span.name == name
    }

    pub fn period(&self) -> Range<u64> {
        self.span.start_time_unix_nano..self.span.end_time_unix_nano
    }

    /// Panics if the span ends before it starts.
    pub fn seconds(&self) -> f64 {
        self.period().end.checked_sub(self.period().start).expect("a negative duration") as f64 / 1e9
    }
}

pub fn spans_in(request: &[u8]) -> Vec<ReceivedSpan> {
    let mut received = Vec::new();
    for group in ExportTraceServiceRequest::decode(request).unwrap().resource_spans {
        let resource = Attributes(group.resource.unwrap_or_default().attributes);
        for span in group.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            let attributes = Attributes(span.attributes.clone());
            received.push(ReceivedSpan { resource: resource.clone(), attributes, span });
        }
    }
    received
}

#[derive(Clone, Debug)]
pub struct ReceivedMetric {
    pub resource: Attributes,
    pub metric: Metric,
}

pub fn metrics_in(request: &[u8]) -> Vec<ReceivedMetric> {
    let mut received = Vec::new();
    for group in ExportMetricsServiceRequest::decode(request).unwrap().resource_metrics {
        let resource = Attributes(group.resource.unwrap_or_default().attributes);
        let metrics = group.scope_metrics.into_iter().flat_map(|scope| scope.metrics);
        received.extend(metrics.map(|metric| ReceivedMetric { resource: resource.clone(), metric }));
    }
    received
}
