//! When jvmtap signals a JVM, and when it must not.

use std::fs;
use std::net::Ipv4Addr;
use std::thread;

use crate::support::{
    GC_CPU, Jdk, Jvm, PROCESS_CPU, Scrape, Tap, needs, procfs, scratch, unique_tag, wait_for, wait_until,
};

/// Checks that jvmtap gives one of the reasons, keeps its hands off, and still exports GC CPU.
#[track_caller]
fn assert_stays_passive(jvm: &mut Jvm, reasons: &[&str]) {
    let mut tap = Tap::watching(jvm).start();
    let explains = |scrape: &Scrape| reasons.iter().any(|reason| scrape.has_problem("attach", reason));
    tap.wait_until(&format!("one of {reasons:?}"), explains);
    jvm.send("collect 2");
    tap.wait_until("GC CPU", |scrape| scrape.sum(GC_CPU) > 0.0);
    tap.assert_stays("it is not attached", |scrape| !scrape.is_up("attach") && !scrape.is_up("jmx"));
    jvm.assert_never_signalled();
}

#[test]
fn brings_every_source_up() {
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).at_default_budget().start();
    let scrape = tap.wait_for_polls(2);
    for source in ["kernel", "perfdata", "attach", "jmx"] {
        assert!(scrape.is_up(source), "{source} is down");
    }
    assert!(!scrape.has("jvmtap_source_problem_info"));
    tap.wait_until("the cost to the target", |scrape| scrape.sum("jvmtap_target_cpu_seconds_total") > 0.0);
    jvm.assert_unharmed();
}

#[test]
fn leaves_a_young_jvm_alone() {
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).set("--attach-delay", "1h").start();
    tap.wait_for_problem("attach", "too_young");
    tap.assert_stays("it waits", |scrape| scrape.has_problem("jmx", "too_young"));
    jvm.assert_never_signalled();
}

#[test]
fn uses_the_socket_of_a_jvm_that_does_not_catch_sigquit() {
    let mut jvm = Jvm::builder().flags(&["-Xrs"]).start();
    wait_until("the socket", || jvm.files.attach_socket().exists());
    Tap::watching(&jvm).start().wait_for_polls(1);
    jvm.assert_unharmed();
}

#[test]
fn never_signals_a_jvm_that_sigquit_would_kill() {
    let mut jvm = Jvm::builder().flags(&["-Xrs"]).start();
    wait_for("the socket", || fs::remove_file(jvm.files.attach_socket()).ok());
    assert_stays_passive(&mut jvm, &["sigquit_not_caught", "socket_deleted"]);
}

#[test]
fn never_signals_a_jvm_with_attach_disabled() {
    for builder in [Jvm::builder(), Jvm::builder().without_counters_file()] {
        let mut jvm = builder.env("JAVA_TOOL_OPTIONS", "-XX:+DisableAttachMechanism").start();
        assert_stays_passive(&mut jvm, &["attach_disabled"]);
    }
}

#[test]
fn never_signals_a_runtime_without_the_management_agent() {
    let folder = scratch();
    let Some(runtime) = Jdk::system().linked("java.base", folder.path()) else { return };
    let mut jvm = Jvm::on(&runtime).start();
    let at_start = jvm.process.stderr();
    assert_stays_passive(&mut jvm, &["no_management_agent"]);
    assert_eq!(jvm.process.stderr(), at_start);
}

/// The JVM is held before it has signal handlers, and then takes its time to touch the heap.
fn check_waits_for_start_up(jdk: &Jdk) {
    let folder = scratch();
    let gate = folder.path().join("paused");
    let mut jvm = Jvm::on(jdk)
        .flags(&["-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup"])
        .flags(&[&format!("-XX:PauseAtStartupFile={}", gate.display())])
        .flags(&["-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch"])
        .spawn();
    wait_until("the JVM to pause", || gate.exists());
    let mut tap = Tap::watching(&jvm).start();
    wait_until("jvmtap to notice it", || tap.log().contains("has loaded HotSpot"));
    tap.assert_stays("it is no target yet", |scrape| scrape.sum("jvmtap_targets") == 0.0);
    assert!(jvm.process.is_running());

    fs::remove_file(gate).unwrap();
    jvm.wait_until_ready();
    tap.wait_for_polls(1);
    jvm.assert_unharmed();
}

#[test]
fn waits_for_a_starting_jvm() {
    check_waits_for_start_up(Jdk::system());
}

#[test]
fn waits_for_a_starting_jvm_on_jdk_8() {
    let Some(jdk) = needs::jdk("8") else { return };
    check_waits_for_start_up(&jdk);
}

fn restart_after_deleting_the_socket(jvm: &Jvm) -> Tap {
    Tap::watching(jvm).start().wait_for_polls(1);
    fs::remove_file(jvm.files.attach_socket()).unwrap();
    Tap::watching(jvm).start()
}

#[test]
fn has_a_deleted_socket_made_again() {
    // Without a counters file, the agent's address can only be had over the socket.
    let mut jvm = Jvm::builder().without_counters_file().start();
    let scrape = restart_after_deleting_the_socket(&jvm).wait_for_polls(2);
    assert!(scrape.is_up("attach") && jvm.files.attach_socket().exists());
    jvm.assert_unharmed();
}

/// JDK 8 never makes a second socket, and answers each signal with a thread dump.
#[test]
fn does_without_a_deleted_socket_on_jdk_8() {
    let Some(jdk) = needs::jdk("8") else { return };
    let mut jvm = Jvm::on(&jdk).start();
    let mut tap = restart_after_deleting_the_socket(&jvm);
    tap.wait_for_problem("attach", "socket_deleted");
    tap.wait_for_polls(10);
    jvm.assert_never_signalled();
}

fn check_two_attach_at_once(jdk: &Jdk) {
    let mut jvm = Jvm::on(jdk).start();
    let builder = Tap::watching(&jvm);
    let taps = thread::scope(|scope| {
        [builder.clone(), builder].map(|builder| scope.spawn(|| builder.start())).map(|thread| thread.join().unwrap())
    });
    for mut tap in taps {
        tap.wait_until("both to attach", |scrape| scrape.is_up("attach") && scrape.is_up("jmx"));
    }
    jvm.assert_unharmed();
}

#[test]
fn two_jvmtaps_attach_at_once() {
    check_two_attach_at_once(Jdk::system());
}

#[test]
fn two_jvmtaps_attach_at_once_on_jdk_8() {
    let Some(jdk) = needs::jdk("8") else { return };
    check_two_attach_at_once(&jdk);
}

#[test]
fn finds_and_attaches_to_a_jvm_without_a_counters_file() {
    let tag = unique_tag();
    let mut jvm = Jvm::builder().tag(&tag).without_counters_file().start();
    let scrape = Tap::matching(&tag).start().wait_for_polls(1);
    assert!(scrape.has_problem("perfdata", "no_counters_file") && !scrape.is_up("perfdata"));
    assert_eq!(scrape.labels(PROCESS_CPU, "jvm"), ["Target"]);
    jvm.assert_unharmed();
}

/// The local agent listens on every address, so dialling the advertised one would work too. Only the socket tells.
#[test]
fn ignores_the_host_that_the_target_advertises() {
    let jvm = Jvm::builder().flags(&["-Djava.rmi.server.hostname=127.0.0.2"]).start();
    Tap::watching(&jvm).start().wait_for_polls(1);
    let mut tap = Tap::watching(&jvm).set("--agent", "local").start();
    tap.wait_for_polls(2);
    let peers = wait_for("a connection", || Some(procfs::tcp_peers(tap.pid())).filter(|peers| !peers.is_empty()));
    assert!(peers.iter().all(|&peer| peer.is_loopback() && peer != Ipv4Addr::new(127, 0, 0, 2)), "{peers:?}");
}

#[test]
fn never_signals_a_jvm_whose_options_are_unknown() {
    let folder = crate::support::scratch();
    let file = folder.path().join("options");
    fs::write(&file, "-XX:+DisableAttachMechanism\n").unwrap();
    let mut jvm = Jvm::builder().without_counters_file().flags(&[&format!("@{}", file.display())]).start();
    fs::remove_file(file).unwrap();
    Tap::watching(&jvm).start().wait_for_problem("attach", "options_unknown");
    jvm.assert_never_signalled();
}
