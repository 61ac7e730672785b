//! Targets under other users and in other namespaces, as in containers.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use rustix::process::Signal;

use crate::support::once::jvmtap;
use crate::support::{
    GC_CPU, Jdk, Jvm, NOBODY, Process, Sandbox, Tap, command, needs, procfs, run, scratch, set_mode, unique_tag,
};

#[track_caller]
fn assert_fully_observed(jvm: &mut Jvm, tap: &mut Tap) {
    tap.wait_for_polls(1);
    jvm.send("collect 2");
    tap.wait_until("every source and GC CPU", |scrape| {
        ["kernel", "perfdata", "attach", "jmx"].iter().all(|source| scrape.is_up(source)) && scrape.sum(GC_CPU) > 0.0
    });
    jvm.assert_unharmed();
}

#[track_caller]
fn check_found_and_attached(jdk: &Jdk, target: Sandbox, observer: Sandbox) {
    let tag = unique_tag();
    let mut jvm = Jvm::on(jdk).tag(&tag).sandbox(target).start();
    let mut tap = Tap::matching(&tag).sandbox(observer).start();
    assert_fully_observed(&mut jvm, &mut tap);
    assert_eq!(tap.scrape().pids(), [jvm.pid]);
}

fn container() -> Sandbox {
    Sandbox::default().own_pids().private_tmp()
}

#[test]
fn root_attaches_to_another_users_jvm() {
    let Some(()) = needs::root() else { return };
    check_found_and_attached(Jdk::system(), Sandbox::default().user(NOBODY), Sandbox::default());
}

/// JDK 8 accepts only a peer with its own ids, and not root.
#[test]
fn root_attaches_to_another_users_jvm_on_jdk_8() {
    let Some(jdk) = needs::root().and_then(|()| needs::jdk("8")) else { return };
    check_found_and_attached(&jdk, Sandbox::default().user(NOBODY), Sandbox::default());
}

/// Its own ids do not open such a process's files in `/proc`.
#[test]
fn root_attaches_to_a_jvm_that_holds_a_capability() {
    let Some(()) = needs::root() else { return };
    let launcher = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+net_bind_service \
                    --ambient-caps=+net_bind_service";
    let launcher: Vec<String> = launcher.split(' ').map(Into::into).collect();
    check_found_and_attached(Jdk::system(), Sandbox::default().launched_by(&launcher), Sandbox::default());
}

/// jsvc starts the JVM as root, and then takes the service's uid.
#[test]
fn root_attaches_to_a_jvm_that_has_changed_its_uid() {
    let Some(files) = needs::root().and_then(|()| needs::library("jsvc")) else { return };
    let (folder, jdk) = (scratch(), Jdk::system());
    let source = r#"public class Service { public void init(String[] words) {} public void stop() {} public void destroy() {}
        public void start() { System.out.println("ready"); } }"#;
    fs::write(folder.path().join("Service.java"), source).unwrap();
    run(command(jdk.tool("javac")).current_dir(&folder).arg("Service.java"));
    let (top, pid_file) = (folder.path().display(), folder.path().join("pid"));
    let mut jsvc = command(files.join("usr/bin/jsvc"));
    jsvc.args(["-nodetach", "-user", "nobody", "-outfile", "&1", "-errfile", "&2", "-home"]).arg(&jdk.home);
    jsvc.arg("-pidfile")
        .arg(&pid_file)
        .arg("-cp")
        .arg(format!("{top}:{}/usr/share/java/commons-daemon.jar", files.display()));
    let mut service = Process::spawn("jsvc", jsvc.args(["-Xmx256m", "Service"]));
    service.wait_for("its start", |process| process.stdout().contains("ready").then_some(()));

    let pid = fs::read_to_string(pid_file).unwrap();
    let mut tap = Tap::builder().brisk().set("--pid", pid.trim()).start();
    assert!(tap.wait_for_polls(2).is_up("perfdata"));
    tap.stop();
    assert!(!service.stdout().contains("Full thread dump"));
    service.signal(Signal::TERM);
    assert!(service.wait_for_exit().success());
}

#[test]
fn names_another_users_leftover_and_attaches_once_it_is_gone() {
    let Some(()) = needs::root() else { return };
    for place in 0..3 {
        let mut jvm = Jvm::builder().sandbox(Sandbox::default().user(NOBODY)).start();
        let name = format!(".attach_pid{}", jvm.pid);
        let in_working_directory = format!("/proc/{}/cwd/{name}", jvm.pid).into();
        let leftover = &[jvm.files.attach_socket(), jvm.files.attach_trigger(), in_working_directory][place];
        fs::write(leftover, "").unwrap();
        let name = leftover.file_name().unwrap().to_str().unwrap();
        assert!(jvmtap(&["doctor", &jvm.pid.to_string()]).finish().mentions(name));

        let mut tap = Tap::watching(&jvm).start();
        tap.wait_for_problem("attach", "foreign_file");
        tap.wait_for_log(name);
        fs::remove_file(leftover).unwrap();
        assert_fully_observed(&mut jvm, &mut tap);
    }
}

#[test]
fn attaches_through_a_private_tmp() {
    let Some(()) = needs::root() else { return };
    check_found_and_attached(Jdk::system(), Sandbox::default().private_tmp(), Sandbox::default());
}

#[test]
fn attaches_into_a_pid_namespace() {
    let Some(()) = needs::root() else { return };
    // Both see the same /tmp, but not the machine's, where the files of pid 1 would clash with other runs'.
    let tmp = scratch();
    set_mode(tmp.path(), 0o1777);
    let shared_tmp = Sandbox::default().tmp_from(tmp.path());
    check_found_and_attached(Jdk::system(), shared_tmp.clone().own_pids(), shared_tmp);
}

#[test]
fn attaches_into_a_pid_namespace_with_a_private_tmp() {
    let Some(()) = needs::root() else { return };
    check_found_and_attached(Jdk::system(), container(), Sandbox::default());
}

/// GC threads are found by the ids in a thread dump, which are those of the target's namespace.
#[test]
fn names_the_threads_of_jdk_8_in_a_pid_namespace() {
    let Some(jdk) = needs::root().and_then(|()| needs::jdk("8.0.121")) else { return };
    check_found_and_attached(&jdk, container(), Sandbox::default());
}

/// No selection is needed here: the namespace holds only this test's processes.
#[test]
fn a_sidecar_with_the_same_ids_finds_and_attaches() {
    let Some(()) = needs::root() else { return };
    let mut jvm = Jvm::builder().sandbox(container().user(NOBODY)).start();
    let sidecar = Sandbox::default().pids_of(jvm.pid).private_tmp().user(NOBODY);
    let mut tap = Tap::builder().brisk().sandbox(sidecar).start();
    assert_fully_observed(&mut jvm, &mut tap);
    assert_eq!(tap.scrape().pids(), [procfs::inner_pid(jvm.pid)]);
}

#[test]
fn root_does_not_attach_to_another_users_jvm_unless_it_is_selected() {
    let Some(()) = needs::root() else { return };
    let mut jvm = Jvm::builder().sandbox(container().user(NOBODY)).start();
    let mut tap = Tap::builder().brisk().sandbox(Sandbox::default().pids_of(jvm.pid).private_tmp()).start();
    tap.wait_for_problem("attach", "not_selected");
    tap.wait_until("GC CPU", |scrape| scrape.has(GC_CPU));
    jvm.assert_never_signalled();
}

#[test]
fn does_not_dial_a_port_that_belongs_to_another_network_namespace() {
    let Some(()) = needs::root() else { return };
    let same_port_here = TcpListener::bind("127.0.0.1:0").unwrap();
    same_port_here.set_nonblocking(true).unwrap();
    let port = format!("-Dcom.sun.management.jmxremote.local.port={}", same_port_here.local_addr().unwrap().port());
    // With the agent already running, its address is in the counters file.
    let mut jvm = Jvm::builder()
        .flags(&["-Dcom.sun.management.jmxremote", "-Djava.rmi.server.hostname=127.0.0.1", &port])
        .sandbox(Sandbox::default().own_network())
        .start();

    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_problem("jmx", "other_network_namespace");
    tap.wait_until("GC CPU", |scrape| scrape.has(GC_CPU));
    tap.assert_stays("JMX is down", |scrape| !scrape.is_up("jmx"));
    assert_eq!(same_port_here.accept().expect_err("the port was dialled").kind(), ErrorKind::WouldBlock);
    jvm.assert_never_signalled();
}

#[test]
fn attaches_despite_a_read_only_working_directory() {
    let Some(()) = needs::root() else { return };
    check_found_and_attached(Jdk::system(), Sandbox::default().read_only_working_directory(), Sandbox::default());
}

#[test]
fn falls_back_to_the_kernel_when_tmp_is_read_only_too() {
    let Some(()) = needs::root() else { return };
    let mut jvm = Jvm::builder().sandbox(Sandbox::default().read_only_working_directory().read_only_tmp()).start();
    jvm.send("collect 2");
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_problem("attach", "tmp_not_writable");
    let scrape = tap.wait_until("GC CPU", |scrape| scrape.sum(GC_CPU) > 0.0);
    assert!(scrape.is_up("kernel") && scrape.has_problem("perfdata", "no_counters_file"));
    jvm.assert_never_signalled();
}

/// Such a JVM writes no counters file.
#[test]
fn observes_a_jvm_whose_uid_has_no_passwd_entry() {
    let Some(()) = needs::root() else { return };
    let tag = unique_tag();
    let mut jvm = Jvm::builder().tag(&tag).sandbox(Sandbox::default().user(54321)).start();
    assert_eq!(jvm.files.counters_file(), None);
    let mut tap = Tap::matching(&tag).start();
    tap.wait_for_polls(1);
    jvm.send("collect 3");
    tap.wait_until("GC CPU and pauses", |scrape| {
        scrape.sum(GC_CPU) > 0.0 && scrape.sum("jvm_gc_pause_seconds_count") >= 3.0
    });
    jvm.assert_unharmed();
}
