//! `--gc-events log`: what only the JVM's log tells, and that the JVM is left as it was found.

use rustix::process::Signal;

use crate::support::gc_log::{GcLog, seconds_inside};
use crate::support::otlp::*;
use crate::support::{Collector, Jdk, Jvm, NOBODY, Sandbox, Tap, assert_near, command, needs, on_each};
use crate::support::{run, wait_until};

/// Stops jvmtap gently, because a killed one leaves its folder in the JVM's /tmp.
struct Following(Relay);

impl Following {
    fn start(jvm: &Jvm) -> Following {
        let relay = Relay::start(Tap::watching(jvm).set("--gc-events", "log"));
        relay.wait_for_timeline(jvm, SAFEPOINT_TIME);
        Following(relay)
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let process = &mut self.0.tap.process;
        if process.is_running() {
            process.signal(Signal::TERM);
            process.wait_for_exit();
        }
    }
}

fn is_logging(jvm: &Jvm) -> bool {
    let outputs = run(command(jvm.jdk.tool("jcmd")).args([&jvm.pid.to_string(), "VM.log", "list"]));
    assert!(outputs.contains("stdout"), "{outputs}");
    outputs.contains(".jvmtap-")
}

mod stalls_land_on_the_thread_that_stalled {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let log = GcLog::new();
        let mut jvm = Jvm::on(jdk).collector(collector).flags(&[&log.flag(), "-Xmx96m", "-XX:ConcGCThreads=1"]).start();
        jvm.send("retain 250000");
        let following = Following::start(&jvm);
        let period = timed(|| {
            wait_until("ZGC to starve", || {
                jvm.send("work hungry 0 100");
                log.stalls_of("hungry").len() >= 2
            })
        });

        let stalls = log.stalls_of("hungry");
        let longest = stalls.iter().max_by_key(|stall| stall.end - stall.start).unwrap();
        let its_first_half = longest.start..longest.start.midpoint(longest.end);
        let spans = vec![
            span_on("hungry", period.clone()),
            span_on("hungry", its_first_half),
            span_on("bystander", period.clone()),
            span(period),
        ];
        let spans = following.0.annotate(&java_process(jvm.pid), spans);
        for span in &spans[..2] {
            let logged = seconds_inside(&stalls, &span.period());
            assert!(span.attributes.double(STALL_TIME) > 0.0);
            assert_near("the stall time", span.attributes.double(STALL_TIME), logged, 0.01 * logged + 0.002);
        }
        assert_eq!(spans[2].attributes.double(STALL_TIME), 0.0);
        assert!(!spans[3].attributes.has(STALL_TIME), "the span does not name its thread");

        let paused = seconds_inside(&log.pauses(), &spans[0].period());
        assert_near("the pause time", spans[0].attributes.double(PAUSE_TIME), paused, 0.002);
        assert!(spans[0].attributes.int(PAUSE_COUNT) > 0 && spans[0].attributes.bool(EXACT));
    }

    on_each!(check {
        jdk11: "11", Z;
        jdk17: "17", Z;
        jdk25: "25", Z;
    });
}

mod feeds_the_pause_histogram {
    use super::*;

    const PAUSES: &str = "jvm_gc_pause_seconds_count";

    fn follow(jvm: &Jvm) -> Tap {
        // No poll comes after the first, so the beans' totals cannot make up for a pause that is misread.
        let mut tap = Tap::watching(jvm).set("--gc-events", "log").set("--jmx-interval", "1h").start();
        tap.wait_until("the log and JMX", |scrape| scrape.is_up("gclog") && scrape.is_up("jmx"));
        tap
    }

    fn check_counts_as_the_beans(collector: Collector, [young, full]: [&str; 2]) {
        for builder in [Jvm::builder(), Jvm::builder().without_counters()] {
            // So small a heap must soon grow, which under Serial takes a full collection.
            let mut jvm = builder.collector(collector).flags(&["-Xms16m"]).start();
            jvm.send("allocate 50");
            jvm.send("collect 1");
            let mut tap = follow(&jvm);

            let full_before = jvm.send_words(&["collections", full])[0];
            jvm.send("retain 1000000");
            if collector == Collector::Serial {
                assert!(
                    jvm.send_words(&["collections", full])[0] > full_before,
                    "allocation caused no full collection"
                );
            }
            jvm.send("allocate 200");
            jvm.send("collect 2");
            tap.wait_for_every_pause(&mut jvm, young);
            assert_eq!(tap.wait_for_every_pause(&mut jvm, full).value("jvmtap_gc_pauses_complete"), 1.0);
            tap.stop();
        }
    }

    #[test]
    fn under_serial() {
        check_counts_as_the_beans(Collector::Serial, ["Copy", "MarkSweepCompact"]);
    }

    #[test]
    fn under_g1() {
        check_counts_as_the_beans(Collector::G1, ["G1 Young Generation", "G1 Old Generation"]);
    }

    /// No other source tells this collector's pauses from its cycles.
    #[test]
    fn under_zgc_on_jdk_11() {
        const PAUSES_IN_A_CYCLE: f64 = 3.0;
        let Some(jdk) = needs::jdk("11") else { return };
        let mut jvm = Jvm::on(&jdk).collector(Collector::Z).start();
        let mut tap = follow(&jvm);
        jvm.send("collect 4");
        tap.wait_until("the pauses", |scrape| scrape.with("gc", "ZGC Pauses").sum(PAUSES) >= 4.0 * PAUSES_IN_A_CYCLE);
        tap.stop();
    }
}

#[test]
fn a_safepoint_that_is_not_for_gc_is_no_pause() {
    let mut jvm = Jvm::builder().flags(&["-Xms256m", "-Xmn128m"]).start();
    let following = Following::start(&jvm);
    let period = timed(|| jvm.send("dump-threads 5"));
    let attributes = following.0.overlap(&jvm, period);
    assert!(attributes.double(SAFEPOINT_TIME) > 0.0);
    assert_eq!(attributes.double(PAUSE_TIME), 0.0);
}

#[test]
fn counts_every_pause_across_rotations_of_the_log() {
    let log = GcLog::new();
    let mut jvm = Jvm::builder().flags(&[&log.flag(), "-Xmn2m", "-XX:ParallelGCThreads=1"]).start();
    let following = Following::start(&jvm);
    let period = timed(|| {
        wait_until("the log to rotate", || {
            jvm.send("allocate 500");
            jvm.files.log_folder().join("gc.log.0").exists()
        });
        jvm.send("allocate 100")
    });
    let logged = log.pauses().iter().filter(|pause| period.contains(&pause.end)).count();
    let attributes = following.0.overlap(&jvm, period);
    assert_eq!((attributes.int(PAUSE_COUNT), attributes.bool(EXACT)), (logged as i64, true));
}

#[test]
fn is_switched_off_and_its_files_are_gone_after_sigterm() {
    let mut jvm = Jvm::builder().start();
    let mut following = Following::start(&jvm);
    following.0.tap.wait_until("the log to be a source", |scrape| scrape.is_up("gclog"));
    assert!(is_logging(&jvm) && jvm.files.log_folder().exists());

    following.0.tap.process.signal(Signal::TERM);
    assert!(following.0.tap.process.wait_for_exit().success());
    jvm.send("collect 1");
    assert!(!is_logging(&jvm) && !jvm.files.log_folder().exists());
    jvm.assert_unharmed();
}

#[test]
fn is_switched_on_again_when_something_else_has_switched_it_off() {
    let mut jvm = Jvm::builder().start();
    let mut following = Following::start(&jvm);
    run(command(jvm.jdk.tool("jcmd")).args([&jvm.pid.to_string(), "VM.log", "disable"]));
    wait_until("jvmtap to notice", || {
        jvm.send("collect 1");
        following.0.tap.log().contains("pauses no longer reach it")
    });
    wait_until("the log", || is_logging(&jvm));
    following.0.tap.wait_for_every_pause(&mut jvm, "G1 Old Generation");
}

#[test]
fn takes_over_from_a_jvmtap_that_was_killed() {
    let mut jvm = Jvm::builder().start();
    Following::start(&jvm).0.tap.process.kill();
    let following = Following::start(&jvm);
    let period = timed(|| jvm.send("collect 1"));
    assert_eq!(following.0.overlap(&jvm, period).int(PAUSE_COUNT), 1);
    drop(following);
    assert!(!is_logging(&jvm) && !jvm.files.log_folder().exists());
}

#[test]
fn follows_and_cleans_up_in_another_users_container() {
    let Some(()) = needs::root() else { return };
    let mut jvm = Jvm::builder().sandbox(Sandbox::default().own_pids().private_tmp().user(NOBODY)).start();
    let following = Following::start(&jvm);
    let period = timed(|| jvm.send("collect 1"));
    assert_eq!(following.0.overlap(&jvm, period).int(PAUSE_COUNT), 1);
    assert!(jvm.files.log_folder().exists());
    drop(following);
    assert!(!jvm.files.log_folder().exists());
}

#[test]
fn is_never_switched_on_unasked() {
    let jvm = Jvm::builder().start();
    let mut relay = Relay::start(Tap::watching(&jvm));
    relay.tap.wait_for_polls(2);
    assert!(!is_logging(&jvm) && !jvm.files.log_folder().exists());
}

#[test]
fn jdk_8_has_no_such_log_and_falls_back_to_the_counters() {
    let Some(jdk) = needs::jdk("8") else { return };
    let mut jvm = Jvm::on(&jdk).start();
    let mut relay = Relay::start(Tap::watching(&jvm).set("--gc-events", "log"));
    assert!(!relay.tap.wait_for_problem("gclog", "no_vm_log").is_up("gclog"));
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let period = timed(|| jvm.send("collect 1"));
    let attributes = relay.overlap(&jvm, period);
    assert!(attributes.double(PAUSE_TIME) > 0.0 && !attributes.has(SAFEPOINT_TIME));
    assert!(!jvm.files.log_folder().exists());
    jvm.assert_unharmed();
}
