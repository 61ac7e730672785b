//! jvmtap's own spans and metrics.

use std::time::{Duration, Instant};

use prost::Message;

use crate::support::otlp::proto::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use crate::support::otlp::proto::metrics::v1::metric::Data;
use crate::support::otlp::proto::metrics::v1::{AggregationTemporality, number_data_point};
use crate::support::otlp::*;
use crate::support::{Collector, GC_CPU, Jdk, Jvm, Scrape, Tap, TapBuilder, assert_near, on_each};
use crate::support::{unique_tag, wait_for, wait_until};

over_both!(
    a_collector_that_is_down_costs_only_counted_drops,
    flushes_on_exit,
    a_partial_success_is_logged_and_counted,
    a_throttled_export_holds_up_no_relayed_request
);

fn exporting(tap: TapBuilder) -> (Tap, Sink) {
    let sink = Sink::start();
    (tap.exporting_to(&sink.url(), Protocol::Http).start(), sink)
}

#[track_caller]
fn wait_for_span(sink: &Sink, name: &str, condition: impl Fn(&ReceivedSpan) -> bool) -> ReceivedSpan {
    wait_for(&format!("a {name} span"), || sink.spans().into_iter().find(|span| span.is(name) && condition(span)))
}

fn items(scrape: &Scrape, signal: &str, outcome: &str) -> f64 {
    scrape.with("signal", signal).with("outcome", outcome).sum("jvmtap_otlp_items_total")
}

#[test]
fn a_window_is_a_trace_with_its_pauses_and_busiest_threads() {
    let mut jvm = Jvm::builder().start();
    let (mut tap, sink) = exporting(Tap::watching(&jvm));
    tap.wait_for_polls(1);
    wait_for_span(&sink, "jvm.window", |window| window.attributes.has(PAUSE_TIME));
    let period = timed(|| jvm.send("collect 1"));
    jvm.send("work a-thread-with-a-long-name 900 0");

    let pause = wait_for_span(&sink, "jvm.gc.pause", |pause| period.contains(&pause.period().end));
    assert_eq!(pause.attributes.text("jvm.gc.cause"), "System.gc()");
    let is_busy = |thread: &ReceivedSpan| thread.attributes.text("thread.name") == "a-thread-with-a-long-name";
    let thread = wait_for_span(&sink, "jvm.thread", is_busy);
    assert!(thread.attributes.has(PAUSE_TIME));
    let [window, _] = [&pause, &thread].map(|child| {
        let window = wait_for_span(&sink, "jvm.window", |window| window.span.span_id == child.span.parent_span_id);
        assert_eq!((&window.span.trace_id, &window.span.parent_span_id), (&child.span.trace_id, &vec![]));
        window
    });
    assert!(window.attributes.int(PAUSE_COUNT) >= 1 && window.attributes.has(CPU_TIME));

    let windows: Vec<_> = sink.spans().into_iter().filter(|span| span.is("jvm.window")).collect();
    for pair in windows.windows(2) {
        assert_ne!(pair[0].span.trace_id, pair[1].span.trace_id);
        assert!(pair[0].period().end.abs_diff(pair[1].period().start) < MILLISECOND, "windows do not meet");
    }
    let touching =
        windows.iter().filter(|window| window.period().end > period.start && window.period().start < period.end);
    let paused = touching.map(|window| window.attributes.double(PAUSE_TIME)).sum();
    assert_near("the windows' pause time", paused, pause.seconds(), 0.001);
}

mod cycles_have_spans_of_their_own {
    use super::*;

    fn check_with(jdk: &Jdk, collector: Collector, gc_events: &str) {
        let mut jvm = Jvm::on(jdk).collector(collector).flags(&["-XX:+ExplicitGCInvokesConcurrent"]).start();
        jvm.send("retain 500000");
        let (mut tap, sink) = exporting(Tap::watching(&jvm).set("--gc-events", gc_events));
        tap.wait_for_polls(2);
        let period = timed(|| jvm.send("collect 3"));
        let is_ours =
            |cycle: &ReceivedSpan| period.contains(&cycle.period().start) && period.contains(&cycle.period().end);
        assert!(wait_for_span(&sink, "jvm.gc.cycle", is_ours).seconds() > 0.0);
        tap.process.signal(rustix::process::Signal::TERM);
        tap.process.wait_for_exit();
    }

    fn check(jdk: &Jdk, collector: Collector) {
        check_with(jdk, collector, if collector == Collector::G1 { "log" } else { "auto" });
    }

    on_each!(check {
        jdk11_cms: "11", Cms;
        jdk17_shenandoah: "17", Shenandoah;
        jdk21_g1_from_the_log: "21", G1;
        jdk25_zgc: "25", Z;
    });
}

#[test]
fn metrics_follow_the_jvm_conventions_and_agree_with_the_scrape() {
    let mut jvm = Jvm::builder().start();
    jvm.exercise_gc();
    let (mut tap, sink) = exporting(Tap::watching(&jvm));
    let newest =
        |name: &str| sink.metrics().into_iter().map(|received| received.metric).rfind(|found| found.name == name);
    for (name, unit) in [
        ("jvm.gc.cpu.time", "s"),
        ("jvm.cpu.time", "s"),
        ("jvm.gc.duration", "s"),
        ("jvm.memory.used", "By"),
        ("jvm.memory.committed", "By"),
        ("jvm.thread.count", "{thread}"),
        ("jvm.class.count", "{class}"),
    ] {
        assert_eq!(wait_for(name, || newest(name)).unit, unit, "{name}");
    }

    let Some(Data::Sum(memory)) = newest("jvm.memory.used").unwrap().data else { panic!("memory is no sum") };
    assert!(!memory.is_monotonic);
    let mut pools = memory.data_points.into_iter().map(|point| Attributes(point.attributes));
    let old = pools.find(|pool| pool.text("jvm.memory.pool.name") == "G1 Old Gen").unwrap();
    assert_eq!(old.text("jvm.memory.type"), "heap");

    let Some(Data::Histogram(pauses)) = newest("jvm.gc.duration").unwrap().data else { panic!("no histogram") };
    let is_full = |attributes: &[_]| Attributes(attributes.to_vec()).text("jvm.gc.name") == "G1 Old Generation";
    let full = pauses.data_points.iter().find(|point| is_full(&point.attributes)).unwrap();
    assert_eq!((full.count, full.bucket_counts.iter().sum()), (4, 4));
    assert_eq!(full.bucket_counts.len(), full.explicit_bounds.len() + 1);

    wait_until("GC CPU to be that of the scrape", || {
        let Some(Data::Sum(sum)) = newest("jvm.gc.cpu.time").unwrap().data else { panic!("GC CPU is no sum") };
        assert!(sum.is_monotonic && sum.aggregation_temporality() == AggregationTemporality::Cumulative);
        let point = &sum.data_points[0];
        assert!((1..point.time_unix_nano).contains(&point.start_time_unix_nano));
        let Some(number_data_point::Value::AsDouble(seconds)) = point.value else { panic!("GC CPU is no double") };
        seconds > 0.0 && (seconds - tap.scrape().value(GC_CPU)).abs() < 0.005
    });
}

#[test]
fn each_jvm_has_its_own_resource() {
    let tag = unique_tag();
    let jvms = ["cart", "search"].map(|name| (name, Jvm::builder().tag(&tag).env("OTEL_SERVICE_NAME", name).start()));
    let (_tap, sink) = exporting(Tap::matching(&tag).passive().env("OTEL_SERVICE_NAME", "the-observer"));
    for (name, jvm) in &jvms {
        let is_its_own =
            |resource: &Attributes| resource.has("process.pid") && resource.int("process.pid") == i64::from(jvm.pid);
        let window = wait_for_span(&sink, "jvm.window", |window| is_its_own(&window.resource));
        let metric = wait_for("a metric", || sink.metrics().into_iter().find(|metric| is_its_own(&metric.resource)));
        assert_eq!([window.resource.text("service.name"), metric.resource.text("service.name")], [*name; 2]);
    }
}

fn a_collector_that_is_down_costs_only_counted_drops(protocol: Protocol) {
    let jvm = Jvm::builder().start();
    let mut sink = Sink::start();
    sink.stop();
    // Spans are dropped only once their queue is full.
    let tap = Tap::watching(&jvm).passive().set("--interval", "100ms");
    let mut tap = tap.exporting_to(&sink.url(), protocol).start();
    let scrape = tap.wait_until("drops", |scrape| {
        ["spans", "metrics"].map(|kind| items(scrape, kind, "dropped") > 0.0) == [true; 2]
    });
    assert_eq!(items(&scrape, "spans", "sent") + items(&scrape, "metrics", "sent"), 0.0);

    sink.restart();
    tap.wait_until("exports to resume", |scrape| {
        items(scrape, "spans", "sent") > 0.0 && items(scrape, "metrics", "sent") > 0.0
    });
    assert!(!sink.spans().is_empty() && !sink.metrics().is_empty());
}

#[test]
fn a_collector_that_hangs_holds_up_neither_scrapes_nor_the_exit() {
    let mut jvm = Jvm::builder().start();
    let sink = Sink::start();
    sink.answer(Answer::Hold);
    let tap = Tap::watching(&jvm).passive().env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    let mut tap = tap.exporting_to(&sink.url(), Protocol::Http).start();
    wait_until("an export", || sink.arrivals() > 0);
    jvm.exercise_gc();
    tap.catch_up_with(&jvm);

    let start = Instant::now();
    tap.scrape();
    assert!(start.elapsed() < Duration::from_secs(2));
    tap.process.signal(rustix::process::Signal::TERM);
    assert!(tap.process.wait_for_exit().success());
    assert!(start.elapsed() < Duration::from_secs(15), "Kubernetes would soon have killed it");
}

fn flushes_on_exit(protocol: Protocol) {
    let mut jvm = Jvm::builder().start();
    let sink = Sink::start();
    let tap = Tap::watching(&jvm).passive().set("--interval", "1h");
    let mut tap = tap.exporting_to(&sink.url(), protocol).start();
    tap.wait_until("the counters file", |scrape| scrape.is_up("perfdata"));
    let period = timed(|| jvm.send("collect 1"));
    sink.take();

    tap.process.signal(rustix::process::Signal::TERM);
    assert!(tap.process.wait_for_exit().success());
    let spans = sink.spans();
    assert!(spans.iter().any(|span| span.is("jvm.window") && span.period().end >= period.end));
    assert!(spans.iter().any(|span| span.is("jvm.gc.pause") && period.contains(&span.period().end)));
    assert!(sink.metrics().iter().any(|received| received.metric.name == "jvm.gc.cpu.time"));
}

fn a_partial_success_is_logged_and_counted(protocol: Protocol) {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    let partial_success = Some(ExportTracePartialSuccess { rejected_spans: 1, error_message: "too old".into() });
    sink.answer(Answer::Accept(ExportTraceServiceResponse { partial_success }.encode_to_vec()));
    let mut tap = Tap::watching(&jvm).passive().exporting_to(&sink.url(), protocol).start();
    tap.wait_until("drops", |scrape| {
        let dropped = scrape.with("outcome", "dropped");
        ["spans", "metrics"]
            .iter()
            .all(|kind| dropped.with("signal", kind).sum_or_zero("jvmtap_otlp_items_total") >= 3.0)
    });
    assert_eq!(tap.stop().matches("too old").count(), 2, "once for each signal");
}

fn a_throttled_export_holds_up_no_relayed_request(protocol: Protocol) {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    sink.answer(Answer::Fail(protocol.pick(429, code::RESOURCE_EXHAUSTED), Some(30)));
    let tap = Tap::watching(&jvm).passive().relaying().env("OTEL_METRICS_EXPORTER", "none");
    let mut tap = tap.exporting_to(&sink.url(), protocol).start();
    tap.wait_for_log("own spans, which are retried");
    sink.answer(Answer::OK);
    let client = tap.client(protocol);
    for _ in 0..20 {
        client.send(Signal::Logs, &field(1, &[])).assert_accepted();
    }
    assert_eq!(sink.arrivals(), 21, "the relayed requests were answered only once its own had been retried");
}

#[test]
fn deltas_join_up_and_add_up_to_what_happened() {
    let mut jvm = Jvm::builder().start();
    jvm.send("collect 2");
    let (_tap, sink) =
        exporting(Tap::watching(&jvm).passive().env("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"));
    let data = |name: &str| {
        let named = sink.metrics().into_iter().filter(|received| received.metric.name == name);
        Vec::from_iter(named.map(|received| received.metric.data.unwrap()))
    };
    let full_collections = || {
        let points = data("jvm.gc.duration").into_iter().flat_map(|data| match data {
            Data::Histogram(pauses) if pauses.aggregation_temporality() == AggregationTemporality::Delta => {
                pauses.data_points
            }
            other => panic!("{other:?}"),
        });
        Vec::from_iter(points.filter(|point| point.attributes.contains(&text("jvm.gc.action", "end of major GC"))))
    };
    wait_until("a first delta", || !full_collections().is_empty());
    jvm.send("collect 3");
    let sent_at = now();
    wait_until("a later delta", || full_collections().last().unwrap().start_time_unix_nano > sent_at + SECOND);
    let points = full_collections();
    assert_eq!(points.iter().map(|point| point.count).sum::<u64>(), 3);
    assert!(points.windows(2).all(|pair| pair[0].time_unix_nano.abs_diff(pair[1].start_time_unix_nano) < MILLISECOND));
    for (name, expected) in
        [("jvm.cpu.time", AggregationTemporality::Delta), ("jvm.class.count", AggregationTemporality::Cumulative)]
    {
        assert!(matches!(&data(name)[0], Data::Sum(sum) if sum.aggregation_temporality() == expected), "{name}");
    }
}
