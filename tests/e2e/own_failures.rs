//! Trouble on jvmtap's own side: shortages, a missing runtime, a log that nobody takes, and a restart.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};

use regex::Regex;
use rustix::fs::OFlags;

use crate::support::{Cgroup, Jdk, Jvm, Scrape, Tap, assert_near, command, run, scratch, unique_tag, wait_until};

const MIB: f64 = 1024.0 * 1024.0;

/// `limit` makes the process with that pid short of something, after it has found a JVM and before it attaches.
fn check_attaches_after_a_shortage(limit: impl FnOnce(u32), lift: impl FnOnce(u32)) {
    let tag = unique_tag();
    let mut tap = Tap::matching(&tag).set("--attach-delay", "5s").start();
    let mut jvm = Jvm::builder().tag(&tag).start();
    tap.wait_for_problem("jmx", "too_young");
    limit(tap.pid());
    tap.wait_until("the true reason", |scrape| {
        assert!(!scrape.has_problem("jmx", "no_java_runtime"), "the shortage is taken for a missing runtime");
        ["attach", "jmx"].iter().any(|source| scrape.has_problem(source, "jvmtap_short_of_resources"))
    });

    lift(tap.pid());
    tap.wait_for_jmx();
    assert!(!tap.stop().contains("Install Java"));
    jvm.assert_unharmed();
}

#[test]
fn attaches_after_a_shortage_of_its_own_descriptors() {
    let leave = |pid: u32, free: usize| {
        // The least of several counts leaves out the files that are open only for a moment.
        let open = (0..20).map(|_| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()).min().unwrap();
        run(command("prlimit").args([format!("--pid={pid}"), format!("--nofile={}:", open + free)]));
    };
    // Three are enough to be scraped, and too few to start a process with pipes.
    check_attaches_after_a_shortage(|pid| leave(pid, 3), |pid| leave(pid, 500));
}

#[test]
fn attaches_after_a_shortage_of_its_own_threads() {
    let Some(cgroup) = Cgroup::new("pids", &unique_tag()) else { return };
    let limit = |pid| {
        cgroup.add_process(pid);
        cgroup.leave_threads(0);
    };
    check_attaches_after_a_shortage(limit, |_| cgroup.leave_threads(500));
}

#[test]
fn uses_a_java_runtime_that_is_installed_later() {
    let (jvm, folder) = (Jvm::builder().start(), scratch());
    let home = folder.path().join("java");
    let mut tap = Tap::watching(&jvm).set("--java-home", home.to_str().unwrap()).start();
    tap.wait_for_problem("jmx", "no_java_runtime");
    symlink(&Jdk::system().home, home).unwrap();
    tap.wait_for_jmx();
}

mod works_on_when_its_log_cannot_be_written {
    use super::*;

    /// `obstruct` gets both ends of jvmtap's standard error, and returns what must stay open.
    fn check<T>(obstruct: impl FnOnce(PipeReader, PipeWriter) -> T) {
        let (tag, (reader, writer)) = (unique_tag(), std::io::pipe().unwrap());
        let builder = Tap::matching(&tag).set("--listen", "127.0.0.1:0");
        let mut tap = builder.spawn_logging_to(writer.try_clone().unwrap());
        tap.address = read_address(&mut tap, &reader);
        let _kept = obstruct(reader, writer);

        // Each JVM's coming and going is logged.
        for _ in 0..2 {
            let jvm = Jvm::builder().tag(&tag).start();
            tap.wait_until("only the new JVM", |scrape| scrape.pids() == [jvm.pid] && scrape.is_up("jmx"));
        }
        assert_eq!(tap.get("/healthz", &[]).status(), 200);
        tap.stop();
    }

    fn read_address(tap: &mut Tap, log: &PipeReader) -> String {
        let announcement = Regex::new(r"listening on http://(127\.0\.0\.1:\d+)\D").unwrap();
        let (mut log, mut text) = (reopen_without_blocking(log, File::options().read(true)), Vec::new());
        tap.process.wait_for("it listens", |_| {
            // This keeps what there is to read, and then fails for want of more.
            assert_eq!(log.read_to_end(&mut text).unwrap_err().kind(), ErrorKind::WouldBlock);
            Some(announcement.captures(&String::from_utf8_lossy(&text))?[1].to_owned())
        })
    }

    /// Opens an end of a pipe anew, because a duplicate would share its flags with jvmtap's descriptor.
    fn reopen_without_blocking(end: &impl AsRawFd, options: &mut OpenOptions) -> File {
        options.custom_flags(OFlags::NONBLOCK.bits() as i32).open(format!("/proc/self/fd/{}", end.as_raw_fd())).unwrap()
    }

    #[test]
    fn because_its_reader_has_gone() {
        check(|reader, mut writer| {
            drop(reader);
            // A child that another test forks could hold the reader open for a moment.
            wait_until("the pipe to break", || writer.write(b"\n").is_err());
        });
    }

    #[test]
    fn because_nobody_reads_the_full_pipe() {
        check(|reader, writer| {
            let mut pipe = reopen_without_blocking(&writer, File::options().write(true));
            let refusal = std::iter::repeat_with(|| pipe.write(b"\n")).find_map(Result::err).unwrap();
            assert_eq!(refusal.kind(), ErrorKind::WouldBlock);
            reader
        });
    }
}

/// A new jvmtap cannot know how the old one shared out the past. A counter that came back a little lower would be
/// read by `rate()` as reset and then grown by its whole value, so the pools' counters start again from zero.
#[test]
fn after_a_restart_pools_count_only_new_work() {
    const WATCH_START: &str = "jvmtap_watch_start_time_seconds";
    let cpu = |scrape: &Scrape, pool| scrape.with("pool", pool).sum_or_zero("jvm_thread_pool_cpu_seconds_total");
    let allocated =
        |scrape: &Scrape, pool| scrape.with("pool", pool).sum_or_zero("jvm_thread_pool_allocated_bytes_total") / MIB;
    let mut jvm = Jvm::builder().start();
    let mut first = Tap::watching(&jvm).start();
    first.wait_for_jmx();
    for command in ["work ended 800 200", "release", "work old 800 200", "allocate 200"] {
        jvm.send(command);
    }
    let before =
        first.wait_until("the old work", |scrape| cpu(scrape, "old") > 0.75 && allocated(scrape, "main") > 199.0);
    first.process.kill();

    let mut second = Tap::watching(&jvm).start();
    second.wait_for_polls(2);
    let seconds = jvm.send("work new 300 32")[1] / 1e9;
    jvm.send("allocate 32");
    let after = second.wait_until("the new work", |scrape| {
        cpu(scrape, "new") > seconds - 0.02 && allocated(scrape, "new") >= 32.0 && allocated(scrape, "main") >= 32.0
    });
    assert_near("the new thread's CPU", cpu(&after, "new"), seconds, 0.02);
    assert_near("the new thread's MiB", allocated(&after, "new"), 32.0, 2.0);
    assert_near("the main thread's MiB", allocated(&after, "main"), 32.0, 2.0);
    assert_near("the idle thread's CPU", cpu(&after, "old"), 0.0, 0.02);
    assert_near("the idle thread's MiB", allocated(&after, "old"), 0.0, 2.0);
    // Looser, because the threads that served the first jvmtap end meanwhile.
    assert_near("unattributed CPU", cpu(&after, "unattributed"), 0.0, 0.4);
    assert_near("unattributed MiB", allocated(&after, "unattributed"), 0.0, 32.0);
    assert!(after.of(jvm.pid).value(WATCH_START) > before.of(jvm.pid).value(WATCH_START));
}
