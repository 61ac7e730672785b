//! JVMs that attaching would harm through what is around them: their limits, and their runtime's files.

use std::fs;
use std::path::Path;

use crate::support::once::jvmtap;
use crate::support::{
    Cgroup, Collector, GC_CPU, Jdk, Jvm, JvmBuilder, Process, Sandbox, Tap, command, needs, on_each, procfs, run,
    scratch, unique_tag, wait_until,
};

/// Returns a JVM that holds 100 MiB. Only what it takes after joining is charged to the cgroup.
fn join_and_grow(cgroup: &Cgroup, builder: JvmBuilder) -> Jvm {
    let mut jvm = builder.start();
    cgroup.add(&jvm);
    jvm.send("hold-direct 100");
    jvm
}

#[test]
fn a_container_near_its_memory_limit_gets_no_signal_and_then_no_agent_until_it_has_room() {
    let Some(cgroup) = Cgroup::new("memory", &unique_tag()) else { return };
    let mut jvm = join_and_grow(&cgroup, Jvm::builder());
    cgroup.leave_memory(10);
    let mut tap = Tap::watching(&jvm).start();
    assert!(tap.wait_for_problem("attach", "short_of_memory").has(GC_CPU));
    jvm.assert_never_signalled();

    cgroup.leave_memory(45);
    tap.wait_until("the socket alone", |scrape| scrape.is_up("attach") && scrape.has_problem("jmx", "short_of_memory"));
    assert!(jvmtap(&["doctor", &jvm.pid.to_string()]).finish().mentions("container's limit"));

    cgroup.leave_memory(300);
    tap.wait_for_polls(1);
    jvm.assert_unharmed();
}

fn launching(cgroup: &Cgroup, command: &str) -> Sandbox {
    Sandbox::default().launched_by(&[cgroup.launcher(), command.split(' ').map(Into::into).collect()].concat())
}

/// As a sidecar sees a privileged container. The names of the cgroups above its own are hidden from it.
#[test]
fn a_limit_is_found_from_a_siblings_cgroup_namespace() {
    let (Some(cgroup), Some(sibling)) = (Cgroup::new("memory", &unique_tag()), Cgroup::new("memory", &unique_tag()))
    else {
        return;
    };
    let mut jvm = join_and_grow(&cgroup, Jvm::builder());
    let limit = cgroup.leave_memory(10);
    let mut tap = Tap::watching(&jvm).sandbox(launching(&sibling, "unshare --cgroup")).start();
    let scrape = tap.wait_for_problem("attach", "short_of_memory");
    assert_eq!(scrape.value("jvm_container_memory_limit_bytes"), limit as f64);
    jvm.assert_never_signalled();
}

#[test]
fn a_cgroup_that_only_jvmtap_has_mounted_is_found_and_one_that_neither_has_is_not_taken_for_room() {
    let Some(cgroup) = needs::root().and_then(|()| Cgroup::new("memory", &unique_tag())) else { return };
    let unmounted = || Sandbox::default().emptying("/sys/fs/cgroup");
    let mut jvm = join_and_grow(&cgroup, Jvm::builder().sandbox(unmounted()));
    cgroup.leave_memory(10);
    Tap::watching(&jvm).start().wait_for_problem("attach", "short_of_memory");
    Tap::watching(&jvm).sandbox(unmounted()).start().wait_for_problem("attach", "limits_unknown");
    jvm.assert_never_signalled();
}

#[test]
fn an_agent_that_runs_already_is_not_polled_until_the_container_has_room() {
    for attach in ["-XX:-DisableAttachMechanism", "-XX:+DisableAttachMechanism"] {
        let Some(cgroup) = Cgroup::new("memory", &unique_tag()) else { return };
        let mut jvm = join_and_grow(&cgroup, Jvm::builder().flags(&["-Dcom.sun.management.jmxremote", attach]));
        cgroup.leave_memory(10);
        let mut tap = Tap::watching(&jvm).start();
        assert_eq!(tap.wait_for_problem("jmx", "short_of_memory").sum("jvmtap_jmx_polls_total"), 0.0);

        cgroup.leave_memory(45);
        tap.wait_for_polls(1);
        jvm.assert_unharmed();
    }
}

#[test]
fn a_jvm_at_its_limit_on_open_files_is_not_signalled_until_it_has_room() {
    let mut jvm = Jvm::builder().start();
    let pid = jvm.pid;
    let leave = |free: usize| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        run(command("prlimit").args([format!("--pid={pid}"), format!("--nofile={}:", open + free)]));
    };
    leave(3);
    let mut tap = Tap::watching(&jvm).set("--gc-events", "log").start();
    assert!(tap.wait_for_problem("attach", "short_of_descriptors").has(GC_CPU));
    assert!(!tap.log().contains("VM.log"), "{}", tap.log());
    jvm.assert_never_signalled();

    leave(40);
    tap.wait_for_polls(2);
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
        system: "system", Serial;
        jdk8: "8", Serial;
        jdk25: "25", Serial;
    });
}

/// The limit is the user's, and counts even zombies.
#[test]
fn a_jvm_at_its_users_thread_limit_is_not_signalled_until_it_has_room() {
    let Some(()) = needs::root() else { return };
    let user = Sandbox::default().user(20_000 + std::process::id() % 30_000);
    let mut jvm = Jvm::builder().collector(Collector::Serial).sandbox(user.clone()).start();
    let zombies: Vec<_> = (0..20).map(|_| Process::spawn("a zombie", &mut user.command("true".as_ref()))).collect();
    wait_until("them to end", || zombies.iter().all(|zombie| procfs::has_ended(zombie.pid())));
    let limit = procfs::thread_clocks(jvm.pid).len() + zombies.len();
    // Another user's limits take CAP_SYS_RESOURCE, which root in a container lacks.
    run(user.command("prlimit".as_ref()).args([format!("--pid={}", jvm.pid), format!("--nproc={limit}")]));
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_problem("attach", "short_of_threads");
    jvm.assert_never_signalled();

    drop(zombies);
    tap.wait_for_polls(2);
    jvm.assert_unharmed();
}

fn check_gets_no_agent_after(upgrade: impl FnOnce(&Path)) {
    let folder = scratch();
    let Some(runtime) = Jdk::system().linked("jdk.management.agent", folder.path()) else { return };
    let mut jvm = Jvm::on(&runtime).start();
    upgrade(&runtime.home);

    assert!(Tap::watching(&jvm).start().wait_for_problem("jmx", "runtime_replaced").has(GC_CPU));
    let mapped = fs::read_to_string(format!("/proc/{}/maps", jvm.pid)).unwrap();
    assert!(!mapped.contains("libmanagement_agent.so"));
    jvm.assert_unharmed();
}

#[test]
fn a_jvm_whose_runtime_a_package_manager_upgraded_gets_no_agent() {
    check_gets_no_agent_after(|home| {
        let [library, new] = ["libjvm.so", "libjvm.so.new"].map(|name| home.join("lib/server").join(name));
        fs::copy(&library, &new).and_then(|_| fs::rename(&new, &library)).unwrap();
    });
}

#[test]
fn a_jvm_whose_runtime_was_moved_aside_for_another_gets_no_agent() {
    check_gets_no_agent_after(|home| {
        let old = home.with_extension("old");
        fs::rename(home, &old).unwrap();
        run(command("cp").arg("-a").args([&old, home]));
    });
}
