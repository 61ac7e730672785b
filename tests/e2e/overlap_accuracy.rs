//! The pause time on spans, held against the JVM's own GC log. `--nocapture` shows the figures.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use crate::support::gc_log::{GcLog, seconds_inside};
use crate::support::otlp::*;
use crate::support::{Collector, Jdk, Jvm, JvmBuilder, Tap, assert_near, on_each};

const SPANS: u64 = 3000;

/// Spans of 1 to 200 ms at any place in `period`, so that many begin or end inside a pause.
fn scattered(period: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let random = |seed: (u64, &str), below: u64| {
        let mut hasher = DefaultHasher::new();
        seed.hash(&mut hasher);
        hasher.finish() % below
    };
    (0..SPANS).map(move |index| {
        let length = MILLISECOND + random((index, "length"), 199 * MILLISECOND);
        let start = period.start + random((index, "start"), period.end - period.start - length);
        start..start + length
    })
}

fn check_accuracy(builder: JvmBuilder, mode: &str, gc_events: &str, tolerance_millis: f64) {
    let log = GcLog::new();
    let mut jvm = builder.flags(&[&log.flag(), "-Xms256m", "-Xmn16m"]).start();
    let relay = Relay::start(
        Tap::watching(&jvm).set("--mode", mode).set("--jmx-interval", "30s").set("--gc-events", gc_events),
    );
    relay.wait_for_timeline(&jvm, if gc_events == "log" { SAFEPOINT_TIME } else { PAUSE_TIME });
    let period = timed(|| jvm.send("cache 200"));

    let spans = relay.annotate(&java_process(jvm.pid), scattered(&period).map(span).collect());
    let mut pauses = log.pauses();
    pauses.retain(|pause| period.contains(&pause.end));
    let (mut errors, mut exact) = (Vec::new(), 0);
    for span in &spans {
        let (reported, logged) = (span.attributes.double(PAUSE_TIME), seconds_inside(&pauses, &span.period()));
        assert_near("the ratio", span.attributes.double(RATIO), reported / span.seconds(), 1e-6);
        if reported > 0.0 || logged > 0.0 {
            errors.push((reported - logged).abs() * 1e3);
            exact += usize::from(span.attributes.bool(EXACT));
        }
    }
    errors.sort_by(f64::total_cmp);
    let percent = |count: usize| 100.0 * count as f64 / errors.len() as f64;
    let within = percent(errors.partition_point(|&error| error <= tolerance_millis));
    let mean_pause = seconds_inside(&pauses, &period) * 1e3 / pauses.len() as f64;
    println!(
        "{}: {} pauses of {mean_pause:.1} ms, {} touched spans, {within:.1}% within {tolerance_millis} ms, \
         {:.1}% exact; error in ms: median {:.2}, p95 {:.2}, worst {:.2}",
        std::thread::current().name().unwrap(),
        pauses.len(),
        errors.len(),
        percent(exact),
        errors[errors.len() / 2],
        errors[errors.len() * 95 / 100],
        errors[errors.len() - 1],
    );
    assert!(pauses.len() >= 20 && mean_pause > tolerance_millis, "the workload is too light to show anything");
    assert!(within >= 95.0);
}

mod from_the_counters_file {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        check_accuracy(Jvm::on(jdk).collector(collector), "attach", "auto", 2.0);
    }

    on_each!(check {
        system_g1: "system", G1;
        system_parallel: "system", Parallel;
        jdk11_g1: "11", G1;
        jdk21_g1: "21", G1;
        jdk21_parallel: "21", Parallel;
        jdk25_g1: "25", G1;
    });
}

mod from_memory_in_passive_mode {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        check_accuracy(Jvm::on(jdk).collector(collector).without_counters_file(), "passive", "auto", 2.0);
    }

    on_each!(check {
        jdk11_parallel: "11", Parallel;
        jdk17_g1: "17", G1;
        jdk25_serial: "25", Serial;
    });
}

mod from_notifications {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        check_accuracy(Jvm::on(jdk).collector(collector).without_counters(), "attach", "auto", 5.0);
    }

    on_each!(check {
        system_parallel: "system", Parallel;
        jdk21_g1: "21", G1;
        jdk21_parallel: "21", Parallel;
    });
}

mod from_the_log {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        check_accuracy(Jvm::on(jdk).collector(collector).without_counters(), "attach", "log", 2.0);
    }

    on_each!(check {
        system_g1: "system", G1;
    });
}
