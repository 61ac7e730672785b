//! The relay's CPU for each span and the latency that it adds, beside an OpenTelemetry Collector that passes the same
//! requests to the same sink.
//!
//! jvmtap's CPU is that of its whole process, which also watches a collecting JVM and annotates every span.

#[allow(dead_code, unused_imports, unused_macros, reason = "the benchmark needs only part of it")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::ops::Range;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use support::otlp::proto::common::v1::{KeyValue, any_value};
use support::otlp::proto::trace::v1::Span;
use support::otlp::*;
use support::{Jvm, Tap, procfs};

const ROUNDS: usize = 5;
const SENDERS: usize = 4;
/// Spans in a request, and requests in a round. 512 is the SDKs' largest batch by default.
const LOADS: [(usize, usize); 2] = [(512, 400), (32, 3000)];
const TIMED_REQUESTS: usize = 300;

/// How the application sends. Towards the sink it is the same protocol, with protobuf and no compression.
struct Encoding {
    name: &'static str,
    protocol: Protocol,
    is_json: bool,
    is_gzipped: bool,
    /// The highest ratio to the Collector's CPU that passes, for full batches.
    target: Option<f64>,
}

const ENCODINGS: [Encoding; 6] = [
    Encoding { name: "HTTP/protobuf", protocol: Protocol::Http, is_json: false, is_gzipped: false, target: Some(0.25) },
    Encoding { name: "HTTP/protobuf, gzip", protocol: Protocol::Http, is_json: false, is_gzipped: true, target: None },
    Encoding { name: "gRPC", protocol: Protocol::Grpc, is_json: false, is_gzipped: false, target: Some(0.5) },
    Encoding { name: "gRPC, gzip", protocol: Protocol::Grpc, is_json: false, is_gzipped: true, target: None },
    Encoding { name: "HTTP/JSON", protocol: Protocol::Http, is_json: true, is_gzipped: false, target: Some(1.0) },
    Encoding { name: "HTTP/JSON, gzip", protocol: Protocol::Http, is_json: true, is_gzipped: true, target: None },
];

impl Encoding {
    fn body(&self, resource: &[KeyValue], spans: Vec<Span>) -> Vec<u8> {
        let plain = if self.is_json { as_json(resource, &spans) } else { traces(resource, spans) };
        if self.is_gzipped { gzip(&plain) } else { plain }
    }

    fn send(&self, client: &Client, body: &[u8]) {
        let compression = if self.is_gzipped { "gzip" } else { "identity" };
        let json_headers = [("content-type", "application/json"), ("content-encoding", compression)];
        let reply = match self.is_json {
            true => client.post("/v1/traces", &json_headers[..if self.is_gzipped { 2 } else { 1 }], body.to_vec()),
            false => client.send_encoded(Signal::Traces, body, compression),
        };
        reply.assert_accepted();
    }
}

/// A server span as the Java agent makes it.
fn server_span(index: u64, period: &Range<u64>) -> Span {
    let length = 20 * MILLISECOND;
    let start = period.start + index * 7 * MILLISECOND % (period.end - period.start - length);
    let attributes = vec![
        text("http.request.method", "GET"),
        text("http.route", "/cart/{id}"),
        int("http.response.status_code", 200),
        text("url.scheme", "http"),
        text("url.path", &format!("/cart/{index}")),
        text("server.address", "shop.example"),
        int("server.port", 8080),
        text("client.address", "192.0.2.17"),
        text("network.protocol.version", "1.1"),
        text("user_agent.original", "Mozilla/5.0 (X11; Linux x86_64)"),
        text("thread.name", &format!("http-nio-8080-exec-{}", index % 10)),
        int("thread.id", 40 + index as i64 % 10),
    ];
    Span { kind: 2, attributes, ..span(start..start + length) }
}

fn as_json(resource: &[KeyValue], spans: &[Span]) -> Vec<u8> {
    let attribute = |attribute: &KeyValue| match attribute.value.clone().and_then(|value| value.value) {
        Some(any_value::Value::StringValue(text)) => json!({ "key": attribute.key, "value": { "stringValue": text } }),
        Some(any_value::Value::IntValue(number)) => {
            json!({ "key": attribute.key, "value": { "intValue": number.to_string() } })
        }
        other => panic!("{other:?}"),
    };
    let attributes = |all: &[KeyValue]| Value::from_iter(all.iter().map(attribute));
    let span = |span: &Span| {
        json!({
            "traceId": const_hex::encode(&span.trace_id), "spanId": const_hex::encode(&span.span_id),
            "name": span.name, "kind": span.kind, "attributes": attributes(&span.attributes),
            "startTimeUnixNano": span.start_time_unix_nano.to_string(),
            "endTimeUnixNano": span.end_time_unix_nano.to_string(),
        })
    };
    let scopes = json!([{ "spans": Value::from_iter(spans.iter().map(span)) }]);
    let group = json!({ "resource": { "attributes": attributes(resource) }, "scopeSpans": scopes });
    json!({ "resourceSpans": [group] }).to_string().into()
}

/// The CPU seconds that process `pid` takes to pass `count` requests on.
fn cost(pid: u32, sink: &Sink, count: usize, send: impl Fn() + Sync) -> f64 {
    let (before, arrivals) = (procfs::process_cpu_seconds(pid), sink.arrivals());
    thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                for _ in 0..count / SENDERS {
                    send();
                    sink.take();
                }
            });
        }
    });
    assert_eq!(sink.arrivals() - arrivals, count);
    procfs::process_cpu_seconds(pid) - before
}

/// The median milliseconds that each of `ways` takes, one request at a time and in turns.
fn latencies<const WAYS: usize>(sink: &Sink, ways: [&dyn Fn(); WAYS]) -> [f64; WAYS] {
    let mut times = [(); WAYS].map(|()| Vec::new());
    for _ in 0..TIMED_REQUESTS {
        for (send, times) in ways.iter().zip(&mut times) {
            let start = Instant::now();
            send();
            times.push(start.elapsed().as_secs_f64() * 1e3);
            sink.take();
        }
    }
    times.map(median)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints a row for each load, and returns the ratios.
fn compare(encoding: &Encoding) -> [f64; LOADS.len()] {
    let (protocol, mut jvm) = (encoding.protocol, Jvm::builder().flags(&["-Xmn16m"]).start());
    let mut relay = Relay::over(protocol, Tap::builder().set("--pid", &jvm.pid.to_string()));
    let collector = Otelcol::forwarding(&relay.sink.url(), protocol).expect("run scripts/install-test-tools");
    let [to_collector, to_sink] = [collector.url(protocol), relay.sink.url()].map(|url| Client::new(protocol, &url));
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let period = timed(|| jvm.send("cache 100"));

    LOADS.map(|(batch, requests)| {
        let spans: Vec<Span> = (0..batch as u64).map(|index| server_span(index, &period)).collect();
        let resource = java_process(jvm.pid);
        let (body, plain) = (encoding.body(&resource, spans.clone()), traces(&resource, spans));
        let (relayed, collected) = (|| encoding.send(&relay.client, &body), || encoding.send(&to_collector, &body));
        relayed();
        assert!(spans_in(&relay.forwarded()).iter().any(|span| span.attributes.double(PAUSE_TIME) > 0.0));

        let annotated = |tap: &mut Tap| tap.scrape().with("outcome", "annotated").value("jvmtap_relay_spans_total");
        let annotated_before = annotated(&mut relay.tap);
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        // In turns, so that a change in the machine's load falls on both.
        for _ in 0..ROUNDS {
            ours.push(cost(relay.tap.pid(), &relay.sink, requests, relayed));
            theirs.push(cost(collector.process.pid(), &relay.sink, requests, collected));
        }
        assert_eq!(annotated(&mut relay.tap) - annotated_before, (ROUNDS * requests * batch) as f64);
        let [ours, theirs] = [ours, theirs].map(|rounds| median(rounds) * 1e6 / (requests * batch) as f64);

        let straight = || to_sink.send(Signal::Traces, &plain).assert_accepted();
        let [alone, with_relay, with_collector] = latencies(&relay.sink, [&straight, &relayed, &collected]);
        let (name, ratio, added) = (encoding.name, ours / theirs, [with_relay - alone, with_collector - alone]);
        println!("| {name} | {batch} | {ours:.2} | {theirs:.2} | {ratio:.2} | {:.2} | {:.2} |", added[0], added[1]);
        ratio
    })
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, in a debug build whose figures would mean nothing.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    println!(
        "| sent as | spans | jvmtap, µs a span | Collector, µs a span | ratio | jvmtap, ms added | Collector, ms added |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut status = ExitCode::SUCCESS;
    for encoding in &ENCODINGS {
        let [of_full_batches, _] = compare(encoding);
        if let Some(target) = encoding.target.filter(|&target| of_full_batches > target) {
            eprintln!("{} misses its target, a ratio of at most {target}", encoding.name);
            status = ExitCode::FAILURE;
        }
    }
    status
}
