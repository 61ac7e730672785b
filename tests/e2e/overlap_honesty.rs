//! Overlap where the sources mislead: cycles are no pauses, and what is estimated or incomplete says so.

use rustix::process::Signal;

use crate::support::gc_log::{GcLog, seconds_inside};
use crate::support::oracle::GcThreads;
use crate::support::otlp::*;
use crate::support::{Collector, Jdk, Jvm, JvmBuilder, Tap, assert_near, needs, on_each, procfs, wait_for, wait_until};

const CYCLES: i64 = 4;

/// The attributes of a span round some concurrent cycles, and the seconds that the JVM spent at safepoints meanwhile.
fn span_over_cycles(builder: JvmBuilder, ready_with: &str) -> (Attributes, f64) {
    let mut jvm = builder.flags(&["-XX:+ExplicitGCInvokesConcurrent"]).start();
    // The first collection also moves these out of the young generation, which is a long pause.
    jvm.send("retain 1000000");
    jvm.send("collect 2");
    let mut relay = Relay::start(Tap::watching(&jvm).without_reading_memory());
    relay.tap.wait_for_polls(1);
    relay.wait_for_timeline(&jvm, ready_with);
    let before = jvm.send("safepoints")[1];
    let period = timed(|| jvm.send(&format!("collect {CYCLES}")));
    let attributes = relay.overlap(&jvm, period);
    assert!(attributes.double(CPU_TIME) > 0.0);
    (attributes, (jvm.send("safepoints")[1] - before) / 1e3)
}

/// Every pause is a safepoint, so counting any of a cycle would take the span past the time at safepoints.
fn check_holds_only_pauses(builder: JvmBuilder) -> Attributes {
    let (attributes, at_safepoints) = span_over_cycles(builder, PAUSE_TIME);
    let (paused, count) = (attributes.double(PAUSE_TIME), attributes.int(PAUSE_COUNT));
    // Notifications and the JVM's own figure are in whole milliseconds.
    let rounding = (count + 2) as f64 / 1e3;
    assert!(paused <= at_safepoints + rounding, "{paused} s of pauses in {at_safepoints} s of safepoints");
    attributes
}

mod concurrent_time_is_no_pause {
    use super::*;

    fn with_counters_file(jdk: &Jdk, collector: Collector) {
        let attributes = check_holds_only_pauses(Jvm::on(jdk).collector(collector));
        assert!(attributes.int(PAUSE_COUNT) >= CYCLES || !attributes.bool(EXACT), "{attributes:?}");
    }

    fn without_counters_file(jdk: &Jdk, collector: Collector) {
        let attributes = check_holds_only_pauses(Jvm::on(jdk).collector(collector).without_counters_file());
        assert!(attributes.int(PAUSE_COUNT) >= CYCLES, "{attributes:?}");
    }

    on_each!(with_counters_file {
        jdk8_cms: "8", Cms;
        jdk11_cms: "11", Cms;
        jdk17_zgc: "17", Z;
        jdk21_generational_zgc: "21", GenerationalZ;
        jdk25_zgc: "25", Z;
        jdk17_shenandoah: "17", Shenandoah;
        jdk25_shenandoah: "25", Shenandoah;
    });

    on_each!(without_counters_file {
        jdk17_zgc_without_counters_file: "17", Z;
        jdk25_zgc_without_counters_file: "25", Z;
        jdk21_shenandoah_without_counters_file: "21", Shenandoah;
    });
}

/// No notification tells of G1's Remark and Cleanup before JDK 21, or of the pauses in a CMS cycle.
mod notifications_that_miss_pauses_are_inexact {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let attributes = check_holds_only_pauses(Jvm::on(jdk).collector(collector).without_counters_file());
        assert!(!attributes.bool(EXACT));
    }

    on_each!(check {
        jdk8_cms: "8", Cms;
        jdk8_g1: "8", G1;
        jdk11_cms: "11", Cms;
        jdk11_g1: "11", G1;
        jdk17_g1: "17", G1;
    });
}

#[test]
fn zgc_on_jdk_11_tells_of_no_pauses_so_spans_get_only_cpu_time() {
    let Some(jdk) = needs::jdk("11") else { return };
    for builder in [Jvm::on(&jdk), Jvm::on(&jdk).without_counters()] {
        assert_eq!(span_over_cycles(builder.collector(Collector::Z), CPU_TIME).0.overlap_keys(), [CPU_TIME]);
    }
}

#[test]
fn with_neither_counters_nor_jmx_spans_get_only_cpu_time() {
    let mut jvm = Jvm::builder().without_counters().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, CPU_TIME);
    let period = timed(|| jvm.send("collect 2"));
    assert_eq!(relay.overlap(&jvm, period).overlap_keys(), [CPU_TIME]);
}

#[test]
fn pauses_that_sampling_missed_still_count_but_are_not_exact() {
    let log = GcLog::new();
    let mut jvm = Jvm::builder().collector(Collector::Serial).flags(&[&log.flag()]).start();
    jvm.send("retain 250000");
    let mut relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);

    let start = now();
    relay.overlap(&jvm, start..start + 100 * MILLISECOND);
    relay.tap.process.signal(Signal::STOP);
    wait_until("jvmtap to stop", || procfs::is_stopped(relay.tap.process.pid()));
    jvm.send("collect 5");
    relay.tap.process.signal(Signal::CONT);

    let period = start..now() + 20 * MILLISECOND;
    let (attributes, logged) = (relay.overlap(&jvm, period.clone()), seconds_inside(&log.pauses(), &period));
    assert_eq!((attributes.int(PAUSE_COUNT), attributes.bool(EXACT)), (5, false));
    assert_near("the pause time", attributes.double(PAUSE_TIME), logged, 0.2 * logged + 0.01);
}

#[test]
fn past_the_overhead_budget_pauses_come_from_totals_and_are_not_exact() {
    // Parallel's notifications are exact on every JDK, so only the budget can make these pauses inexact.
    let mut jvm = Jvm::builder().collector(Collector::Parallel).without_counters().flags(&["-Xmn4m"]).start();
    let mut relay = Relay::start(Tap::watching(&jvm).set("--overhead-budget", "0.5%"));
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    relay.tap.wait_until("notifications to be given up", |scrape| {
        jvm.send("allocate 100");
        scrape.find("jvmtap_gc_notifications_subscribed") == Some(0.0)
    });
    // On a loaded machine the totals may come later than a span waits.
    let attributes = wait_for("a span with pauses", || {
        let period = timed(|| jvm.send("collect 3"));
        Some(relay.overlap(&jvm, period)).filter(|attributes| attributes.has(PAUSE_TIME))
    });
    assert!(attributes.double(PAUSE_TIME) > 0.0 && !attributes.bool(EXACT), "{attributes:?}");
}

#[test]
fn a_span_that_gc_did_not_touch_gets_exact_zeros() {
    let mut jvm = Jvm::builder().collector(Collector::Parallel).start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let [_, quiet, _] = ["collect 1", "ping", "collect 1"].map(|command| timed(|| jvm.send(command)));
    let attributes = relay.overlap(&jvm, quiet);
    assert_eq!([PAUSE_TIME, RATIO].map(|key| attributes.double(key)), [0.0; 2]);
    assert_eq!((attributes.int(PAUSE_COUNT), attributes.bool(EXACT)), (0, true));
    assert_near("GC CPU", attributes.double(CPU_TIME), 0.0, 0.001);
    assert!(!attributes.has(STALL_TIME) && !attributes.has(SAFEPOINT_TIME), "only the log knows these");
}

#[test]
fn a_span_gets_the_gc_cpu_spent_during_it() {
    let mut jvm = Jvm::builder().collector(Collector::Parallel).start();
    jvm.exercise_gc();
    let threads = GcThreads::of(&jvm);
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let before = threads.seconds();
    let period = timed(|| jvm.send("collect 10"));
    let spent = threads.seconds() - before;
    assert_near("GC CPU", relay.overlap(&jvm, period).double(CPU_TIME), spent, 0.1 * spent + 0.01);
}
