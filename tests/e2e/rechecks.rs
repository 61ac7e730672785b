//! What jvmtap has learnt about a JVM can stop being true. It must notice, and never serve stale figures as live.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::process::Signal;

use crate::doctor::{doctor, is_ok};
use crate::support::{Cgroup, Collector, GC_CPU, Jvm, Scrape, Tap, assert_near, unique_tag};

const MIB: f64 = 1024.0 * 1024.0;
/// The bean of Serial's full collections, of which `collect` causes one each time.
const FULL: &str = "MarkSweepCompact";
const SUBSCRIBED: &str = "jvmtap_gc_notifications_subscribed";
const STOPPED: &str = "jvm_stopped";
const MEMORY_USED: &str = "jvm_memory_used_bytes";

mod a_jvm_that_execs_another_is_replaced_by_it {
    use super::*;

    /// The new JVM has half the heap and fewer collections, so that figures left from the old one cannot pass.
    fn check(counters_flag: &str, mode: &str) {
        let mut jvm = Jvm::builder().collector(Collector::Serial).flags(&[counters_flag]).start();
        let mut tap = Tap::watching(&jvm).set("--mode", mode).start();
        jvm.send("collect 9");
        if mode == "attach" {
            tap.wait_for_jmx();
        }
        tap.wait_for_every_pause(&mut jvm, FULL);

        jvm.exec(&["-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", counters_flag]);
        jvm.send("collect 2");
        tap.wait_through_reset("the new JVM's pauses", |scrape| {
            scrape.with("gc", FULL).find("jvm_gc_pause_seconds_count") == Some(2.0)
        });
        jvm.send("collect 3");
        assert!(tap.wait_for_every_pause(&mut jvm, FULL).value(GC_CPU) > 0.0);
        if mode == "attach" {
            let heap = tap.wait_for_jmx().with("area", "heap");
            // Serial leaves one survivor space out of the maximum.
            assert_near("the heap limit", heap.value("jvm_memory_max_bytes"), 128.0 * MIB, 8.0 * MIB);
        }
        jvm.assert_unharmed();
    }

    #[test]
    fn passive() {
        check("-XX:-PerfDisableSharedMem", "passive");
    }

    #[test]
    fn attached() {
        check("-XX:-PerfDisableSharedMem", "attach");
    }

    #[test]
    fn attached_without_a_counters_file() {
        check("-XX:+PerfDisableSharedMem", "attach");
    }
}

/// The JVM counts on from whatever is written there, so its counters soon look right again.
#[test]
fn counters_whose_values_were_changed_are_never_believed_again() {
    let mut jvm = Jvm::builder().collector(Collector::Serial).start();
    jvm.send("collect 3");
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_every_pause(&mut jvm, FULL);

    let path = jvm.files.counters_file().unwrap();
    let (bytes, name) = (std::fs::read(&path).unwrap(), b"sun.gc.collector.1.invocations\0");
    let value = (bytes.windows(name.len()).position(|found| found == name).unwrap() + name.len()).next_multiple_of(8);
    File::options().write(true).open(&path).unwrap().write_all_at(&0u64.to_ne_bytes(), value as u64).unwrap();
    tap.wait_for_problem("perfdata", "invalid_counters_file");
    jvm.send("collect 6");
    tap.wait_for_every_pause(&mut jvm, FULL);
    tap.assert_stays("the counters are not believed", |scrape| {
        !scrape.is_up("perfdata") && scrape.has_problem("memory", "invalid_counters_file")
    });
}

/// No poll comes after the first, so only notifications can tell of the pauses while the file is damaged.
#[test]
fn jmx_counts_the_pauses_for_as_long_as_the_counters_file_is_damaged() {
    let mut jvm = Jvm::builder().collector(Collector::Serial).start();
    let mut tap = Tap::watching(&jvm).set("--jmx-interval", "1h").start();
    assert_eq!(tap.wait_for_jmx().value(SUBSCRIBED), 0.0);
    jvm.send("collect 2");
    tap.wait_for_every_pause(&mut jvm, FULL);

    let counters = File::options().read(true).write(true).open(jvm.files.counters_file().unwrap()).unwrap();
    let mut magic = [0; 4];
    counters.read_exact_at(&mut magic, 0).unwrap();
    counters.write_all_at(b"oops", 0).unwrap();
    // These fall between the two sources.
    jvm.send("collect 2");
    assert!(!tap.wait_for_problem("perfdata", "invalid_counters_file").is_up("perfdata"));
    tap.wait_until("JMX to subscribe", |scrape| scrape.find(SUBSCRIBED) == Some(1.0));
    jvm.send("collect 5");
    tap.wait_for_every_pause(&mut jvm, FULL);

    counters.write_all_at(&magic, 0).unwrap();
    // Both sources may see these.
    jvm.send("collect 2");
    tap.wait_until("the file to take over", |scrape| scrape.is_up("perfdata") && scrape.find(SUBSCRIBED) == Some(0.0));
    jvm.send("collect 3");
    tap.wait_for_every_pause(&mut jvm, FULL);
    let collections = jvm.send_words(&["collections", FULL])[0];
    tap.assert_stays("no pause is counted twice", |scrape| {
        scrape.with("gc", FULL).value("jvm_gc_pause_seconds_count") == collections
    });
}

mod a_jvm_that_does_not_run_is_shown_as_stopped {
    use super::*;

    /// `suspend` stops the JVM, calls its second argument, and resumes the JVM.
    fn check(mut jvm: Jvm, suspend: impl Fn(&mut Jvm, &mut dyn FnMut())) {
        let pid = jvm.pid;
        let mut passive = Tap::watching(&jvm).passive().start();
        // No poll comes after the first, so none can fail and give the stop away.
        let mut attached = Tap::watching(&jvm).set("--jmx-interval", "1h").start();
        let is_running = |scrape: &Scrape| scrape.find(STOPPED) == Some(0.0);
        passive.wait_until("the JVM to be shown as running", is_running);
        assert!(is_running(&attached.wait_for_jmx()));

        suspend(&mut jvm, &mut || {
            let is_stopped = |scrape: &Scrape| scrape.find(STOPPED) == Some(1.0);
            assert!(passive.wait_until("the stop", is_stopped).has(GC_CPU));
            let scrape =
                attached.wait_until("the stop", |scrape| is_stopped(scrape) && scrape.has_problem("jmx", "stopped"));
            assert!(!scrape.is_up("jmx"));
            assert_eq!(scrape.labels(MEMORY_USED, "area"), ["heap"], "figures from JMX must go, not go stale");

            let outcome = doctor(pid).finish();
            assert!(outcome.stdout.contains("stopped"), "{outcome:#?}");
            assert!(!is_ok(&outcome, "attach") && !is_ok(&outcome, "jmx"), "{outcome:#?}");
        });

        passive.wait_until("the JVM to be shown as running again", is_running);
        attached.wait_until("JMX to return", |scrape| {
            is_running(scrape) && scrape.is_up("jmx") && scrape.count(MEMORY_USED) == 2
        });
        jvm.assert_unharmed();
    }

    #[test]
    fn after_sigstop() {
        check(Jvm::builder().start(), |jvm, meanwhile| {
            jvm.process.signal(Signal::STOP);
            meanwhile();
            jvm.process.signal(Signal::CONT);
        });
    }

    /// As after `docker pause`.
    #[test]
    fn in_a_frozen_cgroup() {
        let Some(cgroup) = Cgroup::new("freezer", &unique_tag()) else { return };
        let jvm = Jvm::builder().start();
        cgroup.add(&jvm);
        check(jvm, |_, meanwhile| {
            let _frozen = cgroup.freeze();
            meanwhile();
        });
    }
}

/// With no counters to sample, an idle JVM uses no CPU at all between most readings.
#[test]
fn an_idle_jvm_is_shown_as_running_in_every_scrape() {
    let jvm = Jvm::builder().collector(Collector::Serial).without_counters().start();
    let mut tap = Tap::watching(&jvm).passive().set("--interval", "100ms").start();
    tap.wait_until("a first reading", |scrape| scrape.has(STOPPED));
    tap.assert_stays("the JVM is shown as running", |scrape| scrape.find(STOPPED) == Some(0.0));
}

/// The JVM then gives no CPU time for the thread that serves jvmtap, which must not make polls look free.
#[test]
fn the_budget_holds_when_the_application_switches_thread_cpu_time_off() {
    let steady_cost = |scrape: &Scrape| {
        scrape.value("jvmtap_target_cpu_seconds_total") - scrape.value("jvmtap_target_attach_cpu_seconds_total")
    };
    let mut jvm = Jvm::builder().start();
    jvm.send("park idle- 100 WAITING");
    jvm.send("disable-cpu-time");
    let mut tap = Tap::watching(&jvm).set("--overhead-budget", "0.5%").set("--jmx-interval", "100ms").start();
    let before = steady_cost(&tap.wait_for_jmx());
    tap.wait_until("polls to cost something and be limited", |scrape| {
        steady_cost(scrape) > before && scrape.value("jvmtap_overhead_limited") == 1.0
    });
}
