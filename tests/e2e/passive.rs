//! Running on the kernel and the counters file alone.

use crate::support::{Collector, GC_CPU, Jvm, PROCESS_CPU, Tap, needs, procfs, scratch};

#[test]
fn sends_nothing_and_loads_no_libjvm() {
    let mut jvm = Jvm::builder().start();
    jvm.exercise_gc();
    let mut tap = Tap::at_defaults(&jvm).passive().start();
    let scrape = tap.wait_until("GC CPU and pauses", |scrape| {
        scrape.sum(GC_CPU) > 0.0 && scrape.sum("jvm_gc_pause_seconds_count") > 0.0
    });
    assert!(scrape.is_up("kernel") && scrape.is_up("perfdata"));
    tap.assert_stays("it is passive", |scrape| {
        scrape.has_problem("attach", "passive_mode") && scrape.has_problem("jmx", "passive_mode")
    });
    assert!(!procfs::maps_libjvm(tap.pid()));
    jvm.assert_never_signalled();
}

#[test]
fn gc_cpu_is_absent_where_threads_have_no_kernel_names() {
    let Some(jdk) = needs::jdk("8.0.121") else { return };
    let mut jvm = Jvm::on(&jdk).start();
    jvm.exercise_gc();
    let mut tap = Tap::at_defaults(&jvm).passive().start();
    tap.wait_for_problem("kernel", "threads_unnamed");
    let scrape = tap.wait_until("pauses", |scrape| scrape.sum("jvm_gc_pause_seconds_count") > 0.0);
    assert!(scrape.has(PROCESS_CPU));
    assert!(!scrape.has(GC_CPU) && scrape.gc_cpu_source().is_none());
    jvm.assert_never_signalled();
}

/// Its counters include concurrent work.
#[test]
fn shenandoah_has_gc_cpu_but_no_pauses() {
    let Some(jdk) = needs::jdk_with("system", Collector::Shenandoah) else { return };
    let mut jvm = Jvm::on(&jdk).collector(Collector::Shenandoah).start();
    jvm.exercise_gc();
    let mut tap = Tap::at_defaults(&jvm).passive().start();
    let scrape = tap.wait_until("GC CPU", |scrape| scrape.is_up("perfdata") && scrape.sum(GC_CPU) > 0.0);
    assert!(!scrape.has("jvm_gc_pause_seconds_count"));
}

#[test]
fn runs_passively_without_a_java_runtime() {
    let mut jvm = Jvm::builder().start();
    jvm.exercise_gc();
    let empty = scratch();
    let mut tap = Tap::watching(&jvm).set("--java-home", empty.path().to_str().unwrap()).start();
    tap.wait_for_problem("jmx", "no_java_runtime");
    tap.wait_until("GC CPU", |scrape| scrape.sum(GC_CPU) > 0.0);
    tap.wait_for_log("--java-home");
    assert!(!procfs::maps_libjvm(tap.pid()));
    jvm.assert_never_signalled();
}

/// The kernel cuts this name to that of a thread of CMS.
#[test]
fn a_thread_that_is_named_like_another_collectors_is_the_applications() {
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).passive().without_reading_memory().start();
    jvm.send_words(&["work", "Concurrent Market Feed", "1000", "0"]);
    tap.wait_until("its CPU", |scrape| {
        scrape.with("pool", "Concurrent Mark*").sum("jvm_thread_pool_cpu_seconds_total") > 0.99
    });
    assert!(tap.scrape().value(GC_CPU) < 0.2);
}
