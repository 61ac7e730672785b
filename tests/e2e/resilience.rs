//! Targets that hang or misbehave. None may take the daemon or its neighbours down.

use std::fs;

use rustix::process::Signal;

use crate::support::{
    GC_CPU, Jdk, Jvm, Process, Sandbox, Scrape, Tap, command, needs, procfs, run, scratch, unique_tag, wait_until,
};

const POLLS: &str = "jvmtap_jmx_polls_total";

fn beside_a_healthy_jvm(jvm: &Jvm) -> (Jvm, Tap) {
    let healthy = Jvm::builder().start();
    let tap = Tap::watching(jvm).args(&["--pid", &healthy.pid.to_string()]).start();
    (healthy, tap)
}

#[track_caller]
fn wait_for_polls_of(tap: &mut Tap, jvm: &Jvm, count: f64) -> Scrape {
    let goal = tap.scrape().of(jvm.pid).sum_or_zero(POLLS) + count;
    tap.wait_until("JMX polls", |scrape| scrape.of(jvm.pid).is_up("jmx") && scrape.of(jvm.pid).sum(POLLS) >= goal)
}

fn threads_and_descriptors(tap: &Tap) -> usize {
    ["task", "fd"].iter().map(|folder| fs::read_dir(format!("/proc/{}/{folder}", tap.pid())).unwrap().count()).sum()
}

#[test]
fn a_frozen_jvm_holds_nothing_up_and_is_taken_up_again() {
    let mut frozen = Jvm::builder().start();
    let (healthy, mut tap) = beside_a_healthy_jvm(&frozen);
    wait_for_polls_of(&mut tap, &frozen, 2.0);
    wait_for_polls_of(&mut tap, &healthy, 2.0);
    let before = threads_and_descriptors(&tap);

    frozen.process.signal(Signal::STOP);
    tap.wait_until("the reason", |scrape| scrape.of(frozen.pid).has_problem("jmx", "stopped"));
    let scrape = wait_for_polls_of(&mut tap, &healthy, 10.0).of(frozen.pid);
    assert!(scrape.has(GC_CPU));
    assert_eq!(scrape.labels("jvm_memory_used_bytes", "area"), ["heap"], "figures from JMX must go, not go stale");
    assert!(threads_and_descriptors(&tap) <= before + 4);

    frozen.process.signal(Signal::CONT);
    wait_for_polls_of(&mut tap, &frozen, 2.0);
    frozen.assert_unharmed();
}

fn check_survives(manner: &str, reason: &str, symptom: &str) {
    let mut hostile = Jvm::builder().flags(&["-Xmx1g"]).start();
    hostile.send(&format!("misbehave {manner}"));
    let (healthy, mut tap) = beside_a_healthy_jvm(&hostile);
    tap.wait_until("the reason", |scrape| scrape.of(hostile.pid).has_problem("jmx", reason));
    tap.wait_for_log(symptom);
    wait_for_polls_of(&mut tap, &healthy, 1.0);
    let before = threads_and_descriptors(&tap);
    assert!(wait_for_polls_of(&mut tap, &healthy, 10.0).of(hostile.pid).has(GC_CPU));
    assert!(threads_and_descriptors(&tap) <= before + 6);

    hostile.send("calm");
    wait_for_polls_of(&mut tap, &hostile, 2.0);
    hostile.assert_unharmed();
}

#[test]
fn survives_a_connector_that_never_answers() {
    check_survives("hang", "unreachable", "no answer in time");
}

#[test]
fn survives_a_reply_that_is_larger_than_its_heap() {
    check_survives("huge", "unreachable", "larger than 32 MiB");
}

#[test]
fn a_value_of_a_class_that_is_not_allowed_is_left_out_and_costs_no_other() {
    let mut hostile = Jvm::builder().start();
    hostile.send("misbehave foreign");
    let mut tap = Tap::watching(&hostile).start();
    let scrape = tap.wait_for_polls(3);
    assert_eq!(scrape.labels("jvm_memory_used_bytes", "area"), ["heap", "nonheap"]);
    assert!(!scrape.labels("jvm_gc_collection_seconds_count", "gc").contains(&"Hostile"));
    hostile.assert_unharmed();
}

#[test]
fn reports_openj9_as_unsupported_and_leaves_it_alone() {
    let folder = scratch();
    let library = folder.path().join("libj9vm29.so");
    run(command("cp").arg(Jdk::system().home.join("lib/libjsig.so")).arg(&library));
    let script = "trap 'exit 3' QUIT; echo trapped; read line";
    let mut stub = Process::spawn("the stub", command("sh").env("LD_PRELOAD", &library).args(["-c", script]));
    stub.wait_for("its trap is set", |process| process.stdout().contains("trapped").then_some(()));

    let mut tap = Tap::builder().brisk().set("--pid", &stub.pid().to_string()).start();
    wait_until("the warning", || tap.log().contains("OpenJ9 is unsupported"));
    tap.assert_stays("nothing is watched", |scrape| scrape.pids().is_empty());
    assert!(stub.is_running());
}

#[test]
fn refuses_a_counters_file_that_was_replaced_or_damaged() {
    let Some(()) = needs::root() else { return };
    let (tag, elsewhere) = (unique_tag(), Jvm::builder().start());
    let genuine = elsewhere.files.counters_file().unwrap();
    let replacements = [
        "head -c 100 \"$1\" > \"$0\"",
        "head -c 32768 /dev/urandom > \"$0\"",
        "truncate -s 100G \"$0\"",
        "mkfifo \"$0\"",
        "ln -s \"/proc/self/root$1\" \"$0\"",
    ];
    // Each has its own /tmp, because any JVM that starts opens its neighbours' files, and would hang on the FIFO.
    let mut jvms: Vec<_> = (0..replacements.len() + 2)
        .map(|_| Jvm::builder().tag(&tag).sandbox(Sandbox::default().private_tmp()).start())
        .collect();
    // The last two keep the file that they have mapped, and it is damaged in place.
    let in_place =
        ["printf garbage | dd of=\"$0\" conv=notrunc status=none", "truncate -s 100G \"$0\""].map(str::to_owned);
    for (jvm, script) in
        jvms.iter().zip(replacements.map(|script| format!("rm \"$0\"; {script}")).iter().chain(&in_place))
    {
        run(command("sh").args(["-c", script]).arg(jvm.files.counters_file().unwrap()).arg(&genuine));
    }

    let mut tap = Tap::matching(&tag).passive().without_reading_memory().start();
    for (place, jvm) in jvms.iter_mut().enumerate() {
        let reason = if place < replacements.len() { "no_counters_file" } else { "invalid_counters_file" };
        let scrape = tap.wait_until(reason, |scrape| scrape.of(jvm.pid).has_problem("perfdata", reason)).of(jvm.pid);
        assert!(scrape.has(GC_CPU) && !scrape.has("jvm_safepoints_total"));
        jvm.assert_unharmed();
    }
}

#[test]
fn scans_more_threads_than_it_may_have_descriptors() {
    let mut jvm = Jvm::builder().start();
    jvm.send("park idle- 1500 WAITING");
    let mut tap = Tap::watching(&jvm).start();
    run(command("prlimit").args(["--nofile=128", "--pid", &tap.pid().to_string()]));
    tap.wait_for_polls(2);
    let scrape = tap.catch_up_with(&jvm);
    assert_eq!(scrape.with("pool", "idle-*").sum("jvm_thread_pool_threads"), 1500.0);
    assert!(
        scrape.is_up("kernel")
            && scrape.sum("jvm_thread_pool_cpu_seconds_total") > 0.8 * procfs::process_cpu_seconds(jvm.pid) - 1.0
    );
}
