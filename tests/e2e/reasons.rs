//! A source that is down gets the true reason, and only remedies that are needed and work.

use rustix::io::Errno;

use crate::doctor::{doctor, is_ok, verdict};
use crate::support::{
    Collector, GC_CPU, Jdk, Jvm, Native, PROCESS_CPU, Sandbox, Tap, command, needs, run, scratch, unique_tag,
};

/// An old kernel answers a call that it lacks with ENOSYS, and a seccomp profile with that or with EPERM.
mod a_blocked_system_call_is_named {
    use super::*;

    /// Calls `check` with a sandbox for each way in which the call can fail.
    fn without(call: &str, check: impl Fn(&Sandbox)) {
        // Calls as recent as these have the same number on every architecture.
        let number = match call {
            "pidfd_send_signal" => 424,
            "pidfd_open" => 434,
            "openat2" => 437,
            _ => panic!("the number of {call} is unknown"),
        };
        let launcher = Native::program("without_call.c");
        for error in [Errno::NOSYS, Errno::PERM] {
            let words = [launcher.path(), number.to_string(), error.raw_os_error().to_string()];
            check(&Sandbox::default().launched_by(&words));
        }
    }

    #[track_caller]
    fn assert_is_named(call: &str, tap: &mut Tap, jvm: &Jvm, sandbox: &Sandbox) {
        tap.wait_for_log(call);
        let outcome = doctor(jvm.pid).sandbox(sandbox.clone()).finish();
        assert!(outcome.mentions(call), "{outcome:#?}");
    }

    fn check_everything_works_without(call: &str) {
        without(call, |sandbox| {
            let tag = unique_tag();
            let mut jvm = Jvm::builder().tag(&tag).start();
            let mut tap = Tap::matching(&tag).sandbox(sandbox.clone()).start();
            tap.wait_until("every source", |scrape| {
                ["kernel", "perfdata", "attach", "jmx"].iter().all(|source| scrape.is_up(source))
            });
            assert_is_named(call, &mut tap, &jvm, sandbox);
            jvm.assert_unharmed();
            drop(jvm);
            tap.wait_until("the JVM's end to be noticed", |scrape| scrape.pids().is_empty());
        });
    }

    #[test]
    fn and_everything_works_without_pidfd_open() {
        check_everything_works_without("pidfd_open");
    }

    #[test]
    fn and_everything_works_without_openat2() {
        check_everything_works_without("openat2");
    }

    /// A signal sent by pid could hit another process that has been given the pid since.
    #[test]
    fn and_no_jvm_is_signalled_without_pidfd_send_signal() {
        without("pidfd_send_signal", |sandbox| {
            let tag = unique_tag();
            let mut jvm = Jvm::builder().tag(&tag).start();
            let listening = Jvm::builder().tag(&tag).flags(&["-XX:+StartAttachListener"]).start();
            let mut tap = Tap::matching(&tag).sandbox(sandbox.clone()).start();
            tap.wait_until("JMX where the socket is open", |scrape| scrape.of(listening.pid).is_up("jmx"));
            tap.wait_until("the reason, and the passive sources", |scrape| {
                let scrape = scrape.of(jvm.pid);
                scrape.has_problem("attach", "blocked_system_call")
                    && scrape.is_up("kernel")
                    && scrape.is_up("perfdata")
            });
            assert_is_named("pidfd_send_signal", &mut tap, &jvm, sandbox);
            jvm.assert_never_signalled();
        });
    }
}

mod a_jvm_that_refuses_jmx_is_not_taken_for_hung {
    use super::*;

    fn assert_refuses(jvm: &mut Jvm) {
        let mut tap = Tap::watching(jvm).start();
        tap.wait_for_problem("jmx", "refused");
        tap.assert_stays("JMX is refused", |scrape| scrape.has_problem("jmx", "refused") && scrape.has(GC_CPU));
        jvm.send("ping");
    }

    /// The JVM logs each class that its filter rejects, so every further try would add to the application's output.
    #[test]
    fn with_a_serial_filter() {
        let Some(jdk) = needs::jdk("8") else { return };
        let mut jvm = Jvm::on(&jdk).flags(&["-Djdk.serialFilter=java.lang.*;java.util.*;!*"]).start();
        assert_refuses(&mut jvm);
        let output = jvm.process.stdout() + &jvm.process.stderr();
        assert!(output.matches("REJECTED").count() <= 1, "{output}");
    }

    #[test]
    fn with_a_security_policy() {
        let Some(jdk) = needs::jdk("17") else { return };
        let mut jvm = Jvm::on(&jdk).flags(&["-Djava.security.manager=allow"]).start();
        jvm.send("guard");
        assert_refuses(&mut jvm);
    }
}

#[test]
fn the_bridges_own_failures_are_not_blamed_on_the_jvm() {
    let (jdk, classes) = (Jdk::system(), scratch());
    let in_bridge = |class| format!("java/bridge/{class}.java");
    let bridge = ["Failure", "Jrmp", "Json", "Reply", "ReplyFilter", "Route", "Stub"].map(in_bridge);
    let sources = bridge.iter().map(String::as_str).chain(["tests/fixtures/java/FailureKinds.java"]);
    run(command(jdk.tool("javac")).current_dir(env!("CARGO_MANIFEST_DIR")).arg("-d").arg(classes.path()).args(sources));
    let kinds = run(command(jdk.tool("java")).arg("-cp").arg(classes.path()).arg("jvmtap.FailureKinds"));
    let expected = [
        "own heap: shortage",
        "own bug: unknown",
        "own stack: unknown",
        "target's heap: hung",
        "target's heap, wrapped: hung",
        "target's bug: reply",
        "foreign class: reply",
        "long reply: reply",
    ];
    assert_eq!(kinds.lines().collect::<Vec<_>>(), expected);
}

/// `doctor` sends a JVM nothing, so it can only expect that attaching and JMX will work.
#[test]
fn doctor_tells_what_it_read_from_what_it_did_not_try() {
    let jvm = Jvm::builder().start();
    let outcome = doctor(jvm.pid).finish().succeeded();
    for (source, is_untried) in [("kernel", false), ("perfdata", false), ("attach", true), ("jmx", true)] {
        assert!(is_ok(&outcome, source), "{outcome:#?}");
        assert_eq!(verdict(&outcome, source).contains("not tried"), is_untried, "{source} in {outcome:#?}");
    }
}

/// The flag that starts the agent helps only with a counters file, which is where the agent's address is published.
mod with_attach_disabled_the_agents_flag {
    use super::*;

    const DISABLE_ATTACH: &str = "-XX:+DisableAttachMechanism";
    const START_AGENT: &str = "-Dcom.sun.management.jmxremote";

    /// All that the page, `doctor` and the log say about the JVM, each with its name.
    fn advice(mut tap: Tap, jvm: &Jvm) -> [(&'static str, String); 3] {
        tap.wait_for_problem("attach", "attach_disabled");
        let page = String::from_utf8(tap.get("/", &[]).into_body()).unwrap();
        [("the page", page), ("doctor", doctor(jvm.pid).finish().stdout), ("the log", tap.stop())]
    }

    #[test]
    fn is_suggested_where_it_would_help() {
        let jvm = Jvm::builder().flags(&[DISABLE_ATTACH]).start();
        for (place, text) in advice(Tap::watching(&jvm).start(), &jvm) {
            assert!(text.contains(START_AGENT), "{place} does not suggest it: {text}");
        }
    }

    #[test]
    fn is_not_suggested_once_it_is_there() {
        let jvm = Jvm::builder().flags(&[DISABLE_ATTACH, START_AGENT]).start();
        let mut tap = Tap::watching(&jvm).start();
        tap.wait_for_jmx();
        for (place, text) in advice(tap, &jvm) {
            assert!(text.contains(&jvm.pid.to_string()), "{place} says nothing of the JVM: {text}");
            assert!(!text.contains(START_AGENT), "{place} suggests it: {text}");
        }
    }

    #[test]
    fn is_not_suggested_without_a_counters_file() {
        let jvm = Jvm::builder().without_counters_file().flags(&[DISABLE_ATTACH]).start();
        for (place, text) in advice(Tap::watching(&jvm).start(), &jvm) {
            assert!(text.contains("Drop that flag") && !text.contains(START_AGENT), "{place} says: {text}");
        }
    }
}

/// gVisor has no `schedstat` files. Here jvmtap is kept from that of the JVM's first thread.
#[test]
fn without_thread_clocks_gvisor_is_named_and_the_rest_is_served() {
    let Some(()) = needs::root() else { return };
    let mut jvm = Jvm::builder().collector(Collector::Serial).start();
    let sandbox = Sandbox::default().emptying(&format!("/proc/{0}/task/{0}", jvm.pid));
    let mut tap = Tap::watching(&jvm).sandbox(sandbox).start();
    tap.wait_for_problem("kernel", "no_thread_clocks");
    jvm.send("collect 3");
    tap.wait_for_every_pause(&mut jvm, "MarkSweepCompact");
    let scrape = tap.catch_up_with(&jvm);
    assert!(scrape.value(PROCESS_CPU) > 0.0 && !scrape.has(GC_CPU));
    tap.wait_for_log("gVisor");
}
