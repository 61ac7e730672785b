//! The pause histogram and the safepoint counters.

use crate::support::{Collector, GC_CPU, Jdk, Jvm, JvmBuilder, Tap, assert_near, command, on_each, run, scratch};

const PAUSES: &str = "jvm_gc_pause_seconds_count";
const PAUSE_TIME: &str = "jvm_gc_pause_seconds_sum";

/// Every pause is a safepoint, so counting a concurrent cycle would take the total past the time at safepoints.
fn check_cycles_are_not_pauses(builder: JvmBuilder, collector: Collector) {
    const CYCLES: f64 = 5.0;
    let mut jvm = builder.collector(collector).flags(&["-XX:+ExplicitGCInvokesConcurrent"]).start();
    jvm.send("retain 500000");
    let mut tap = Tap::watching(&jvm).without_reading_memory().start();
    let before = tap.wait_for_polls(1).sum_or_zero(PAUSES);
    jvm.send(&format!("collect {CYCLES}"));
    let scrape = tap.wait_for_polls(2);
    assert!(scrape.value(GC_CPU) > 0.0);

    if collector == Collector::Z && jvm.jdk.major == 11 {
        assert!(!scrape.has(PAUSES), "nothing tells this collector's pauses from its cycles");
        return;
    }
    tap.catch_up_with(&jvm);
    let scrape = tap.wait_until("a pause for each cycle", |scrape| scrape.sum(PAUSES) >= before + CYCLES);
    let at_safepoints = jvm.send("safepoints")[1] / 1e3;
    // Notifications and the JVM's own figure are in whole milliseconds.
    let rounding = (scrape.sum(PAUSES) + 2.0) / 1e3;
    let paused = scrape.sum(PAUSE_TIME);
    assert!(paused <= at_safepoints + rounding, "{paused} s of pauses in {at_safepoints} s of safepoints");
}

mod cycles_are_not_pauses {
    use super::*;

    fn with_counters_file(jdk: &Jdk, collector: Collector) {
        check_cycles_are_not_pauses(Jvm::on(jdk), collector);
    }

    fn without_counters_file(jdk: &Jdk, collector: Collector) {
        check_cycles_are_not_pauses(Jvm::on(jdk).without_counters_file(), collector);
    }

    macro_rules! on_each_collector_with_cycles {
        ($($check:ident),+) => {$(
            mod $check {
                use super::*;

                on_each!($check {
                    jdk8u121_cms: "8.0.121", Cms;
                    jdk8u121_g1: "8.0.121", G1;
                    jdk8_cms: "8", Cms;
                    jdk8_g1: "8", G1;
                    jdk11_cms: "11", Cms;
                    jdk11_g1: "11", G1;
                    jdk11_zgc: "11", Z;
                    jdk17_g1: "17", G1;
                    jdk17_zgc: "17", Z;
                    jdk17_shenandoah: "17", Shenandoah;
                    jdk21_g1: "21", G1;
                    jdk21_zgc: "21", Z;
                    jdk21_generational_zgc: "21", GenerationalZ;
                    jdk21_shenandoah: "21", Shenandoah;
                    jdk25_g1: "25", G1;
                    jdk25_zgc: "25", Z;
                    jdk25_shenandoah: "25", Shenandoah;
                });
            }
        )+};
    }

    on_each_collector_with_cycles!(with_counters_file, without_counters_file);
}

/// Serial does nothing but pause, so its beans are an exact reference.
fn check_matches_the_collectors(builder: JvmBuilder) {
    let mut jvm = builder.collector(Collector::Serial).start();
    jvm.exercise_gc();
    let mut tap = Tap::watching(&jvm).at_default_budget().start();
    tap.wait_for_polls(1);
    jvm.exercise_gc();

    for bean in ["Copy", "MarkSweepCompact"] {
        let mut totals = Vec::new();
        let scrape = tap.wait_until(&format!("every pause of {bean}"), |scrape| {
            totals = jvm.send(&format!("collections {bean}"));
            scrape.with("gc", bean).find(PAUSES) == Some(totals[0])
        });
        let (scrape, count, seconds) = (scrape.with("gc", bean), totals[0], totals[1] / 1e3);
        assert_near(bean, scrape.value(PAUSE_TIME), seconds, seconds * 0.1 + 0.02);
        assert_eq!(scrape.with("le", "+Inf").value("jvm_gc_pause_seconds_bucket"), count);
    }
}

#[test]
fn counts_every_pause_since_the_jvm_started() {
    check_matches_the_collectors(Jvm::builder());
}

#[test]
fn counts_every_pause_without_a_counters_file() {
    check_matches_the_collectors(Jvm::builder().without_counters_file());
}

#[test]
fn counts_every_pause_without_counters() {
    check_matches_the_collectors(Jvm::builder().without_counters());
}

#[test]
fn exports_an_unknown_collector_but_not_as_pauses() {
    for builder in [Jvm::builder(), Jvm::builder().without_counters()] {
        let mut jvm = builder.start();
        jvm.send_words(&["add-collector", "Future Collector", "7", "1250"]);
        let scrape = Tap::watching(&jvm).start().wait_for_polls(2).with("gc", "Future Collector");
        assert_eq!(scrape.value("jvm_gc_collection_seconds_count"), 7.0);
        assert_eq!(scrape.value("jvm_gc_collection_seconds_sum"), 1.25);
        assert!(!scrape.has(PAUSES));
    }
}

#[test]
fn safepoints_match_the_jvms_own_count() {
    let mut jvm = Jvm::builder().start();
    jvm.exercise_gc();
    let mut tap = Tap::watching(&jvm).passive().start();
    let mut totals = Vec::new();
    let scrape = tap.wait_until("the JVM's count of safepoints", |scrape| {
        totals = jvm.send("safepoints");
        scrape.find("jvm_safepoints_total") == Some(totals[0])
    });
    let seconds = scrape.value("jvm_safepoint_seconds_total");
    assert_near("time at safepoints", seconds, totals[1] / 1e3, 0.01);
    assert!((0.0..=seconds).contains(&scrape.value("jvm_safepoint_sync_seconds_total")));
}

/// Until its agents have run, a JVM leaves its clock's frequency and its start time out of the counters file.
#[test]
fn counts_the_pauses_of_a_jvm_that_still_runs_its_java_agent() {
    let folder = scratch();
    std::fs::write(folder.path().join("manifest"), "Premain-Class: Target\n").unwrap();
    run(command(Jdk::system().tool("jar")).current_dir(&folder).args(["cfm", "agent.jar", "manifest"]));
    let mut jvm = Jvm::builder().flags(&[&format!("-javaagent:{}/agent.jar", folder.path().display())]).start();
    let mut tap = Tap::watching(&jvm).passive().start();
    jvm.send("retain 250000");
    jvm.send("collect 3");

    let full = tap.catch_up_with(&jvm).with("gc", "G1 Old Generation");
    let by_the_bean = jvm.send_words(&["collections", "G1 Old Generation"]);
    assert_eq!(full.value(PAUSES), by_the_bean[0]);
    assert_near("the time paused", full.value(PAUSE_TIME), by_the_bean[1] / 1e3, 0.005 + full.value(PAUSE_TIME) / 10.0);
}
