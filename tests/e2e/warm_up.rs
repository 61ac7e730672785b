//! The JIT's work, and the gauge that is made of it.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::support::{Jvm, Tap};

const WARMING_UP: &str = "jvm_warming_up";

fn with_both_compilers() -> Jvm {
    Jvm::builder().flags(&["-XX:TieredStopAtLevel=4"]).start()
}

/// Passive, because brisk polls would give the JIT work of their own.
#[test]
fn a_real_warm_up_raises_the_gauge_and_then_lowers_it() {
    let mut jvm = with_both_compilers();
    let mut tap = Tap::watching(&jvm).passive().start();
    let cold = tap.wait_until("the counters", |scrape| scrape.has("jvm_compilations_total"));
    jvm.send("warm-up 15");
    tap.wait_until("the gauge to rise", |scrape| scrape.find(WARMING_UP) == Some(1.0));

    let warm = tap.wait_until("the gauge to fall", |scrape| scrape.find(WARMING_UP) == Some(0.0));
    let growth = |name| warm.value(name) - cold.value(name);
    assert!(growth("jvm_compilations_total") > 1000.0);
    assert!(growth("jvm_class_loading_seconds_total") > 0.01);
}

/// The JIT seldom invalidates a compilation, so the count is planted in the counters, which the JVM shares.
#[test]
fn invalidations_are_the_jvms_own_count() {
    let jvm = Jvm::builder().start();
    let path = jvm.files.counters_file().unwrap();
    let (bytes, name) = (fs::read(&path).unwrap(), b"sun.ci.totalInvalidates\0");
    // A counter's value follows its name, at the next multiple of 8.
    let value_at = (bytes.windows(name.len()).position(|it| it == name).unwrap() + name.len()).next_multiple_of(8);
    fs::File::options().write(true).open(path).unwrap().write_all_at(&7u64.to_ne_bytes(), value_at as u64).unwrap();
    assert!(jvm.jcmd("PerfCounter.print").contains("sun.ci.totalInvalidates=7\n"));

    let scrape =
        Tap::at_defaults(&jvm).start().wait_until("the counters", |scrape| scrape.has("jvm_compilations_total"));
    assert_eq!(scrape.value("jvm_compilation_invalidations_total"), 7.0);
}

#[test]
fn an_old_jvm_is_not_warming_up_however_busy_its_jit() {
    let mut jvm = with_both_compilers();
    let mut tap = Tap::watching(&jvm).passive().set("--warm-up-limit", "1s").start();
    jvm.send("warm-up 15");
    tap.catch_up_with(&jvm);
    tap.wait_until("the JIT's work", |scrape| {
        scrape.with("component", "jit").sum("jvm_component_cpu_seconds_total") > 0.6 && scrape.has(WARMING_UP)
    });
    tap.assert_stays("the gauge is down", |scrape| scrape.value(WARMING_UP) == 0.0);
}
