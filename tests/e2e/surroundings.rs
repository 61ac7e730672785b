//! JVMs that attaching would harm through what is around them: their limits, and their runtime's files.

use std::fs;

use crate::support::once::jvmtap;
use crate::support::{
    Cgroup, Collector, GC_CPU, Jdk, Jvm, Sandbox, Tap, command, needs, on_each, procfs, run, scratch, unique_tag,
};

#[test]
fn a_container_near_its_memory_limit_gets_no_agent_until_it_has_room() {
    let Some(cgroup) = Cgroup::new("memory", &unique_tag()) else { return };
    let mut jvm = Jvm::builder().start();
    // Only what it takes from now on is charged to the cgroup.
    cgroup.add(&jvm);
    jvm.send("hold-direct 100");
    cgroup.limit_memory(120);
    let mut tap = Tap::watching(&jvm).start();
    let scrape = tap.wait_for_problem("jmx", "short_of_memory");
    assert!(scrape.is_up("attach") && scrape.has(GC_CPU));
    assert!(jvmtap(&["doctor", &jvm.pid.to_string()]).finish().mentions("container's limit"));

    cgroup.limit_memory(400);
    tap.wait_for_polls(1);
    jvm.assert_unharmed();
}

mod a_jvm_at_its_thread_limit_is_not_signalled_until_it_has_room {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let Some(cgroup) = Cgroup::new("pids", &unique_tag()) else { return };
        let mut jvm = Jvm::on(jdk).collector(collector).start();
        cgroup.add(&jvm);
        cgroup.leave_threads(0);
        let mut tap = Tap::watching(&jvm).start();
        assert!(tap.wait_for_problem("attach", "short_of_threads").has(GC_CPU));
        jvm.assert_never_signalled();

        cgroup.leave_threads(20);
        tap.wait_for_polls(2);
        jvm.assert_unharmed();
    }

    on_each!(check {
        jdk8: "8", Serial;
        jdk25: "25", Serial;
    });
}

/// The limit is the user's, so a second JVM's threads count too.
#[test]
fn a_jvm_at_its_users_thread_limit_is_not_signalled_until_it_has_room() {
    let Some(()) = needs::root() else { return };
    let uid = 1_000_000 + std::process::id();
    let start = || Jvm::builder().collector(Collector::Serial).sandbox(Sandbox::default().user(uid)).start();
    let (mut jvm, mut neighbour) = (start(), start());
    neighbour.send("park parked- 20 WAITING");
    let threads: usize = [&jvm, &neighbour].iter().map(|jvm| procfs::thread_clocks(jvm.pid).len()).sum();
    // Another user's limits take CAP_SYS_RESOURCE, which root in a container lacks.
    let mut prlimit = Sandbox::default().user(uid).command("prlimit".as_ref());
    run(prlimit.args([format!("--pid={}", jvm.pid), format!("--nproc={}", threads + 5)]));
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_problem("attach", "short_of_threads");
    jvm.assert_never_signalled();

    neighbour.send("release");
    tap.wait_for_polls(2);
    jvm.assert_unharmed();
}

#[test]
fn a_jvm_whose_runtime_was_upgraded_gets_no_agent() {
    let (jdk, folder) = (Jdk::system(), scratch());
    let Some(()) = needs::that(jdk.home.join("jmods").exists(), "a JDK with jmods, for jlink") else { return };
    let home = folder.path().join("runtime");
    run(command(jdk.tool("jlink")).args(["--add-modules", "jdk.management.agent", "--output"]).arg(&home));
    let mut jvm = Jvm::on(&Jdk { home: home.clone(), major: jdk.major }).start();
    // As a package manager does it.
    let [library, new] = ["libjvm.so", "libjvm.so.new"].map(|name| home.join("lib/server").join(name));
    fs::copy(&library, &new).and_then(|_| fs::rename(&new, &library)).unwrap();

    assert!(Tap::watching(&jvm).start().wait_for_problem("jmx", "runtime_replaced").has(GC_CPU));
    let mapped = fs::read_to_string(format!("/proc/{}/maps", jvm.pid)).unwrap();
    assert!(!mapped.contains("libmanagement_agent.so"));
    jvm.assert_unharmed();
}
