//! What goes into the relay comes out of it.

use prost::Message;
use serde_json::json;

use crate::support::otlp::proto::collector::logs::v1::ExportLogsServiceRequest;
use crate::support::otlp::proto::trace::v1::Span;
use crate::support::otlp::proto::trace::v1::span::{Event, Link};
use crate::support::otlp::*;
use crate::support::{Jvm, Tap, wait_for};

const JSON: (&str, &str) = ("content-type", "application/json");

over_both!(passes_every_signal_byte_for_byte_with_no_jvm, passes_all_but_a_watched_jvms_spans_byte_for_byte);

/// A field that no version of OTLP has, which a relay that decoded and encoded again would drop.
fn unknown(content: &str) -> Vec<u8> {
    field(999, content.as_bytes())
}

/// All three signals nest alike: the request, a resource's group, a scope's group, the item.
fn request(pid: u32, item: &[u8]) -> Vec<u8> {
    let attributes: Vec<_> =
        java_process(pid).iter().flat_map(|attribute| field(1, &attribute.encode_to_vec())).collect();
    let resource = [attributes, unknown("in the resource")].concat();
    let scope_group = [unknown("before the item"), field(2, &[item, &unknown("in the item")].concat())].concat();
    // Protobuf allows any order, so the resource may follow what it describes.
    let resource_group = [field(2, &scope_group), field(1, &resource), unknown("after the scopes")].concat();
    [field(1, &resource_group), unknown("in the request")].concat()
}

fn sample(signal: Signal, pid: u32) -> Vec<u8> {
    match signal {
        Signal::Traces => request(pid, &span(now()..now()).encode_to_vec()),
        Signal::Metrics => request(pid, &field(1, b"a.metric")),
        Signal::Logs => request(pid, &field(3, b"INFO")),
    }
}

fn passes_every_signal_byte_for_byte_with_no_jvm(upstream: Protocol) {
    let mut relay = Relay::over(upstream, Tap::without_jvm());
    for client in Protocol::BOTH.map(|protocol| relay.tap.client(protocol)) {
        for signal in Signal::ALL {
            for send in [Client::send, Client::send_gzipped] {
                let message = sample(signal, 1);
                send(&client, signal, &message).assert_accepted();
                let [received] = &relay.sink.take()[..] else { panic!("not exactly one request came") };
                assert_eq!((received.protocol, &*received.path), (upstream, signal.path(upstream)));
                assert_eq!(received.message, message, "{signal:?} from {:?}", client.protocol);
            }
        }
    }
    let scrape = relay.tap.scrape();
    assert_eq!(scrape.with("outcome", "forwarded").sum("jvmtap_relay_requests_total"), 12.0);
    assert_eq!(scrape.with("outcome", "no_jvm").value("jvmtap_relay_spans_total"), 4.0);
}

fn passes_all_but_a_watched_jvms_spans_byte_for_byte(protocol: Protocol) {
    let jvm = Jvm::builder().start();
    let relay = Relay::over(protocol, Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let foreign = sample(Signal::Traces, std::process::id());
    assert_eq!(relay.pass(Signal::Traces, &foreign), foreign);
    for signal in [Signal::Metrics, Signal::Logs] {
        assert_eq!(relay.pass(signal, &sample(signal, jvm.pid)), sample(signal, jvm.pid));
    }

    let mixed = relay.pass(Signal::Traces, &[&foreign[..], &sample(Signal::Traces, jvm.pid)].concat());
    assert!(mixed.starts_with(&foreign));
    assert!(spans_in(&mixed)[1].attributes.has(PAUSE_TIME));
}

#[test]
fn an_annotated_span_keeps_all_it_had_and_unknown_fields_survive() {
    let jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let sent = Span {
        events: vec![Event { name: "retried".into(), attributes: vec![int("attempt", 2)], ..Event::default() }],
        links: vec![Link { trace_id: vec![7; 16], span_id: vec![8; 8], ..Link::default() }],
        flags: 0x101,
        ..span_on("main", now()..now())
    };
    let forwarded = relay.pass(Signal::Traces, &request(jvm.pid, &sent.encode_to_vec()));

    for place in ["in the item", "before the item", "in the resource", "after the scopes", "in the request"] {
        let wanted = unknown(place);
        assert!(forwarded.windows(wanted.len()).any(|bytes| bytes == wanted), "the field {place} is gone");
    }
    let mut received = spans_in(&forwarded).remove(0);
    assert!(received.attributes.has(PAUSE_TIME));
    assert_eq!(received.resource.0, java_process(jvm.pid));
    received.span.attributes.retain(|attribute| !attribute.key.contains(".overlap."));
    assert_eq!(received.span, sent);
}

/// OTLP forbids an attribute twice, which a second pass through a relay must not bring about.
#[test]
fn a_span_that_is_relayed_twice_has_each_attribute_once() {
    let jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let once = relay.pass(Signal::Traces, &traces(&java_process(jvm.pid), vec![span(now()..now())]));
    let twice = relay.pass(Signal::Traces, &once);
    assert_eq!(spans_in(&twice)[0].attributes, spans_in(&once)[0].attributes);
}

#[test]
fn accepts_an_empty_request() {
    let mut relay = Relay::start(Tap::without_jvm());
    for protocol in Protocol::BOTH {
        relay.tap.client(protocol).send(Signal::Traces, &[]).assert_accepted();
    }
    relay.client.post("/v1/traces", &[JSON], b"{}".to_vec()).assert_accepted();
}

#[test]
fn annotates_json_whether_plain_or_gzipped() {
    let mut jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let period = timed(|| jvm.send("collect 1"));
    // The specification lets 64-bit integers be strings or numbers and ids be in either case, and has unknown
    // fields ignored.
    let body = json!({ "resourceSpans": [{
        "resource": { "attributes": [{ "key": "process.pid", "value": { "intValue": jvm.pid.to_string() } }] },
        "scopeSpans": [{ "scope": { "name": "by hand" }, "spans": [{
            "traceId": "5B8EFFF798038103D269B633813FC60C",
            "spanId": "eee19b7ec3c1b174",
            "name": "checkout",
            "kind": 2,
            "startTimeUnixNano": period.start.to_string(),
            "endTimeUnixNano": period.end,
            "attributes": [{ "key": "items", "value": { "intValue": 3 } }, { "key": "empty", "value": {} }],
            "events": [{ "name": "paid" }],
            "status": { "code": 2 },
            "fromTheFuture": true,
        }] }],
    }] });
    let body = body.to_string().into_bytes();
    let gzipped = [("content-type", "application/json; charset=utf-8"), ("content-encoding", "gzip")];

    for (headers, body) in [(&gzipped[..], gzip(&body)), (&[JSON], body)] {
        let reply = relay.client.post("/v1/traces", headers, body);
        reply.assert_accepted();
        assert!(reply.json().is_object());
        let received = spans_in(&relay.forwarded()).remove(0);
        assert_eq!(received.span.trace_id, 0x5B8EFFF798038103D269B633813FC60C_u128.to_be_bytes());
        assert_eq!(received.span.span_id, 0xeee19b7ec3c1b174_u64.to_be_bytes());
        assert_eq!((received.period(), received.span.kind, received.span.events.len()), (period.clone(), 2, 1));
        assert_eq!((received.attributes.int("items"), received.attributes.int(PAUSE_COUNT)), (3, 1));
    }
}

/// The Collector's own reading of the same JSON is the reference.
#[test]
fn json_metrics_mean_what_they_mean_to_a_collector() {
    let Some(collector) = Otelcol::recording() else { return };
    let relay = Relay::start(Tap::without_jvm());
    let metrics = json!([
        { "name": "sum", "sum": { "aggregationTemporality": 2, "isMonotonic": true, "dataPoints": [
            { "asInt": "5", "timeUnixNano": "9", "exemplars": [{ "asDouble": 1.5, "spanId": "eee19b7ec3c1b174" }] },
            { "asInt": 6, "attributes": [{ "key": "raw", "value": { "bytesValue": "AAEC" } }] },
        ] } },
        { "name": "gauge", "gauge": { "dataPoints": [{ "asDouble": 0.25 }, { "asDouble": "Infinity" }] } },
        { "name": "histogram", "histogram": { "aggregationTemporality": 1, "dataPoints": [
            { "count": "3", "sum": 4, "bucketCounts": ["1", 2], "explicitBounds": [1] },
        ] } },
        { "name": "exponential", "exponentialHistogram": { "aggregationTemporality": 1, "dataPoints": [
            { "count": "3", "scale": -1, "zeroCount": "1", "positive": { "offset": 1, "bucketCounts": ["2"] } },
        ] } },
        { "name": "summary", "summary": { "dataPoints": [
            { "count": "2", "sum": 3, "quantileValues": [{ "quantile": 0.5, "value": 1 }] },
        ] } },
    ]);
    let body = json!({ "resourceMetrics": [{ "scopeMetrics": [{ "metrics": metrics }] }] }).to_string().into_bytes();

    let direct = Client::new(Protocol::Http, &collector.url(Protocol::Http));
    direct.post("/v1/metrics", &[JSON], body.clone()).assert_accepted();
    relay.client.post("/v1/metrics", &[JSON], body).assert_accepted();
    // Through the Collector as well, which writes some empty messages that the sender left out.
    direct.send(Signal::Metrics, &relay.forwarded()).assert_accepted();
    let read = wait_for("both copies", || Some(collector.metrics()).filter(|read| read.len() == 10));
    for (expected, relayed) in read[..5].iter().zip(&read[5..]) {
        assert_eq!(relayed.metric, expected.metric);
    }
}

#[test]
fn passes_json_logs() {
    let relay = Relay::start(Tap::without_jvm());
    let record = json!({ "timeUnixNano": "7", "severityNumber": 9, "body": { "stringValue": "hello" } });
    let body = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": [record] }] }] });
    relay.client.post("/v1/logs", &[JSON], body.to_string().into_bytes()).assert_accepted();
    let logs = ExportLogsServiceRequest::decode(&*relay.forwarded()).unwrap();
    let record = &logs.resource_logs[0].scope_logs[0].log_records[0];
    assert_eq!((record.time_unix_nano, record.severity_number, &record.body), (7, 9, &text("", "hello").value));
}
