//! The same awkward requests go to a real Collector straight and through the relay. It must make the same of both.

use prost::Message;

use crate::support::otlp::proto::collector::trace::v1::ExportTraceServiceRequest;
use crate::support::otlp::*;
use crate::support::{Jvm, Tap, wait_for, wait_until};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

struct Pair {
    collector: Otelcol,
    direct: Client,
    relayed: Client,
    _tap: Tap,
    _jvm: Jvm,
}

impl Pair {
    fn start() -> Option<Pair> {
        let (collector, jvm) = (Otelcol::recording()?, Jvm::builder().start());
        let url = collector.url(Protocol::Http);
        let mut tap = Tap::watching(&jvm).passive().only_relaying().exporting_to(&url, Protocol::Http).start();
        let relayed = tap.client(Protocol::Http);
        let mut sent = 0;
        wait_until("the timeline", || {
            relayed.send(Signal::Traces, &traces(&[], vec![span(now()..now())])).assert_accepted();
            sent += 1;
            wait_for("the span", || collector.spans().into_iter().nth(sent - 1)).attributes.has(PAUSE_TIME)
        });
        Some(Pair { direct: Client::new(Protocol::Http, &url), relayed, collector, _tap: tap, _jvm: jvm })
    }

    /// What the Collector writes out for a request, sent straight and relayed.
    #[track_caller]
    fn outputs(&self, signal: &str, content_type: &str, body: &[u8]) -> [Vec<u8>; 2] {
        [&self.direct, &self.relayed].map(|client| {
            let earlier = self.collector.messages(signal).len();
            let reply = client.post(&format!("/v1/{signal}"), &[("content-type", content_type)], body.to_vec());
            assert!(reply.is_accepted(), "{}: {} for {}", client.url, reply.message(), String::from_utf8_lossy(body));
            wait_for("the Collector's output", || self.collector.messages(signal).into_iter().nth(earlier))
        })
    }

    #[track_caller]
    fn assert_same(&self, signal: &str, content_type: &str, body: &[u8]) {
        // Go's NaN has its lowest bit set, which means nothing.
        let with_one_nan =
            |text: String| text.replace(r"\x01\x00\x00\x00\x00\x00\xf8\x7f", r"\x00\x00\x00\x00\x00\x00\xf8\x7f");
        let [direct, relayed] =
            self.outputs(signal, content_type, body).map(|output| with_one_nan(output.escape_ascii().to_string()));
        assert_eq!(direct, relayed, "for {}", body.escape_ascii());
    }

    #[track_caller]
    fn assert_same_but_for_overlap(&self, content_type: &str, body: &[u8]) {
        let outputs = self.outputs("traces", content_type, body);
        let [direct, mut relayed] = outputs.map(|output| ExportTraceServiceRequest::decode(&*output).unwrap());
        let scopes = relayed.resource_spans.iter_mut().flat_map(|group| &mut group.scope_spans);
        for span in scopes.flat_map(|scope| &mut scope.spans) {
            assert!(span.attributes.iter().any(|attribute| attribute.key == PAUSE_TIME));
            span.attributes.retain(|attribute| !attribute.key.starts_with("jvm.gc.overlap."));
        }
        assert_eq!(direct, relayed);
    }
}

fn json_span(members: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{{members}}}]}}]}}]}}"#)
}

#[test]
fn awkward_json_means_what_it_means_to_the_collector() {
    let Some(pair) = Pair::start() else { return };
    let nested = format!("{}{{}}{}", r#"{"arrayValue":{"values":["#.repeat(35), "]}}".repeat(35));
    let values = [
        r#"{"stringValue":"cut \ud83d"}"#,
        r#"{"stringValue":"\ude00 \ud83d\ude00 \ud83dx \ud83d\n \ud83d\u0041 \u0000 \/ é 한"}"#,
        r#"{"stringValue":""}"#,
        r#"{"intValue":"-9223372036854775808"}"#,
        r#"{"int_value":9007199254740993}"#,
        r#"{"intValue":0}"#,
        r#"{"boolValue":false}"#,
        r#"{"doubleValue":"NaN"}"#,
        r#"{"doubleValue":"-Infinity"}"#,
        r#"{"doubleValue":2.2250738585072011e-308}"#,
        r#"{"doubleValue":"1.5"}"#,
        r#"{"doubleValue":7}"#,
        r#"{"bytesValue":"+/8="}"#,
        r#"{"stringValue":"first","intValue":2}"#,
        r#"{"kvlistValue":{"values":[{"key":"traceId","value":{"stringValue":"not hex"}},{"key":"no value"}]}}"#,
        r#"{"arrayValue":{"values":[null,{}]}}"#,
        "null",
        &nested,
    ];
    let attributes = values.map(|value| format!(r#"{{"key":"k","value":{value}}}"#)).join(",");
    for members in [
        &format!(r#""attributes":[{attributes}]"#),
        r#""traceId":"ABCDEFabcdef00112233445566778899","span_id":"00ff00ff00ff00ff","parentSpanId":"""#,
        r#""name":"first","name":"last","status":{"code":"STATUS_CODE_ERROR"},"status":{"message":"merged"}"#,
        r#""kind":"SPAN_KIND_SERVER","flags":"257","droppedLinksCount":4294967295,"start_time_unix_nano":1"#,
        r#""kind":99,"name":null,"events":null,"status":null,"endTimeUnixNano":"18446744073709551615""#,
        r#""later":{"a":[1e300,"\ud83d",{"traceId":7}]},"n\u0061me":"escaped","links":[{"spanId":"0102030405060708"}]"#,
    ] {
        pair.assert_same("traces", JSON, format!(" {}\r\n", json_span(members)).as_bytes());
    }
    let not_utf8 =
        json_span(r#""name":"caf?""#).bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect::<Vec<_>>();
    pair.assert_same("traces", JSON, &not_utf8);
    let ids = r#""traceId":"00112233445566778899aabbccddeeff","spanId":"0102030405060708""#;
    let recent = json_span(&format!(r#"{ids},"name":"\ud83d","startTimeUnixNano":{0},"endTimeUnixNano":"{0}""#, now()));
    pair.assert_same_but_for_overlap(JSON, recent.as_bytes());

    let metrics = r#"{"resource_metrics":[{"scopeMetrics":[{"metrics":[
        {"name":"a","sum":{"aggregationTemporality":"AGGREGATION_TEMPORALITY_DELTA","isMonotonic":true,"dataPoints":[
            {"asInt":"-3","exemplars":[{"asDouble":0,"spanId":"0102030405060708"}]},{"asDouble":0}]}},
        {"name":"b","histogram":{"dataPoints":[{"sum":0,"min":"-Infinity","bucketCounts":[0,"2"],"explicitBounds":[0.1]}]}},
        {"name":"c","exponentialHistogram":{"dataPoints":[{"scale":-4,"negative":{"offset":"-7","bucketCounts":["300",0]}}]}},
        {"name":"d","summary":{"dataPoints":[{"count":1,"quantileValues":[{"quantile":1,"value":2}]}]}}]}]}]}"#;
    pair.assert_same("metrics", JSON, metrics.as_bytes());
    let logs = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[
        {"severityNumber":"SEVERITY_NUMBER_WARN","eventName":"e","body":{"stringValue":"\ud83d"},"traceId":""}]}]}]}"#;
    pair.assert_same("logs", JSON, logs.as_bytes());

    for members in [r#""traceId":"abcd""#, r#""flags":"x""#, r#""name":7"#, r#""attributes":{}"#, r#""kind":true"#] {
        let send =
            |client: &Client| client.post("/v1/traces", &[("content-type", JSON)], json_span(members).into()).code;
        assert_eq!([send(&pair.direct), send(&pair.relayed)], [400; 2], "{members}");
    }
}

#[test]
fn awkward_protobuf_means_what_it_means_to_the_collector() {
    let Some(pair) = Pair::start() else { return };
    let recent = span(now()..now()).encode_to_vec();
    let attribute = |key: &[u8], value: &[u8]| [field(2, &field(1, value)), field(1, key)].concat();
    // Field 500 as a varint, and a name whose length is written with more bytes than it needs.
    let (unknown, padded_name) = (b"\xa0\x1f\x01".to_vec(), b"\x2a\x81\x80\x00x".to_vec());
    let odd_span =
        [unknown.clone(), field(9, &attribute(b"thread.name", b"main")), recent.clone(), padded_name].concat();
    let scope = [field(2, &odd_span), field(1, &field(1, b"a scope after its spans")), field(2, &recent)].concat();
    let resource = |key: &[u8]| field(1, &field(1, &attribute(key, b"value")));
    let group = [resource(b"first"), field(2, &scope), unknown.clone(), field(2, &[]), resource(b"second")].concat();
    pair.assert_same_but_for_overlap(PROTOBUF, &[field(1, &[]), field(1, &group), unknown].concat());

    let not_utf8 = [field(5, b"caf\xe9"), field(9, &attribute(b"thread.name", b"\xff"))].concat();
    let group = [resource(b"\xff"), field(2, &field(2, &not_utf8))].concat();
    pair.assert_same("traces", PROTOBUF, &field(1, &group));
    pair.assert_same(
        "logs",
        PROTOBUF,
        &field(1, &[resource(b"\xff"), field(2, &field(2, &field(3, b"\xe9")))].concat()),
    );
}
