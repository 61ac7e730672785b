//! The relay's CPU for each span, beside an OpenTelemetry Collector that passes the same requests to the same sink.
//!
//! jvmtap's figure is that of its whole process, which also watches a collecting JVM and annotates every span.

#[allow(dead_code, unused_imports, unused_macros, reason = "the benchmark needs only part of it")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::ops::Range;
use std::process::ExitCode;
use std::thread;

use support::otlp::proto::trace::v1::Span;
use support::otlp::*;
use support::{Jvm, Tap, procfs};

const ROUNDS: usize = 5;
const SENDERS: usize = 4;
const TARGET_RATIO: f64 = 0.5;
/// Spans in a request, and requests in a round. 512 is the SDKs' largest batch by default.
const LOADS: [(usize, usize); 2] = [(512, 1200), (32, 8000)];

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

/// The CPU seconds that process `pid` takes to pass `count` requests on.
fn cost(pid: u32, client: &Client, sink: &Sink, request: &[u8], count: usize) -> f64 {
    let (before, arrivals) = (procfs::process_cpu_seconds(pid), sink.arrivals());
    thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                for _ in 0..count / SENDERS {
                    client.send(Signal::Traces, request).assert_accepted();
                    sink.take();
                }
            });
        }
    });
    assert_eq!(sink.arrivals() - arrivals, count);
    procfs::process_cpu_seconds(pid) - before
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints a row for each load, and returns the worst ratio.
fn compare(protocol: Protocol) -> f64 {
    let mut jvm = Jvm::builder().flags(&["-Xmn16m"]).start();
    let mut relay = Relay::over(protocol, Tap::builder().set("--pid", &jvm.pid.to_string()));
    let collector = Otelcol::forwarding(&relay.sink.url(), protocol).expect("run scripts/install-test-tools");
    let to_collector = Client::new(protocol, &collector.url(protocol));
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let period = timed(|| jvm.send("cache 100"));

    let mut worst: f64 = 0.0;
    for (batch, requests) in LOADS {
        let spans = (0..batch as u64).map(|index| server_span(index, &period)).collect();
        let request = traces(&java_process(jvm.pid), spans);
        let forwarded = spans_in(&relay.pass(Signal::Traces, &request));
        assert!(forwarded.iter().any(|span| span.attributes.double(PAUSE_TIME) > 0.0));

        let annotated = |tap: &mut Tap| tap.scrape().with("outcome", "annotated").value("jvmtap_relay_spans_total");
        let annotated_before = annotated(&mut relay.tap);
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        // In turns, so that a change in the machine's load falls on both.
        for _ in 0..ROUNDS {
            ours.push(cost(relay.tap.pid(), &relay.client, &relay.sink, &request, requests));
            theirs.push(cost(collector.process.pid(), &to_collector, &relay.sink, &request, requests));
        }
        assert_eq!(annotated(&mut relay.tap) - annotated_before, (ROUNDS * requests * batch) as f64);

        let [ours, theirs] = [ours, theirs].map(|rounds| median(rounds) * 1e6 / (requests * batch) as f64);
        println!("| {} | {batch} | {ours:.2} µs | {theirs:.2} µs | {:.2} |", protocol.name(), ours / theirs);
        worst = worst.max(ours / theirs);
    }
    worst
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, in a debug build whose figures would mean nothing.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    println!("| protocol | spans a request | jvmtap, CPU a span | Collector, CPU a span | ratio |");
    println!("|---|---|---|---|---|");
    if Protocol::BOTH.map(compare).iter().any(|&ratio| ratio > TARGET_RATIO) {
        eprintln!("the target is a ratio of at most {TARGET_RATIO}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
