//! JVMs that a careless attach would end, or make print a thread dump.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::process::Signal;

use crate::support::{Collector, GC_CPU, Jdk, Jvm, Process, Tap, command, needs, on_each, run, scratch, wait_until};

const EXIT_ON_OOM: &str = "-XX:+ExitOnOutOfMemoryError";

mod a_full_heap_gets_no_agent_until_it_has_room {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let mut jvm = Jvm::on(jdk).collector(collector).flags(&["-Xms128m", "-Xmx128m", EXIT_ON_OOM]).start();
        jvm.send("fill 5");
        let mut tap = Tap::watching(&jvm).start();
        let scrape = tap.wait_for_problem("jmx", "short_of_memory");
        assert!(scrape.has(GC_CPU) && scrape.has("jvm_heap_live_bytes"));
        tap.wait_for_problem("attach", "short_of_memory");
        jvm.assert_never_signalled();
        jvm.send("drop");
        tap.wait_for_polls(1);
        jvm.assert_unharmed();
    }

    on_each!(check {
        system_g1: "system", G1;
        jdk8_cms: "8", Cms;
        jdk11_g1: "11", G1;
        jdk21_serial: "21", Serial;
        jdk25_g1: "25", G1;
    });
}

/// The JVM's thread that served the connection goes idle, which takes classes that the application may need too.
mod a_connection_that_ends_in_a_full_heap_breaks_no_class {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let mut jvm = Jvm::on(jdk).collector(collector).flags(&["-Xms32m", "-Xmx32m"]).start();
        let mut tap = Tap::watching(&jvm).set("--jmx-interval", "1m").start();
        tap.wait_for_jmx();
        jvm.with_no_byte_free(|| {
            tap.process.kill();
            // Nothing outside the JVM shows when that thread has gone on to wait.
            std::thread::sleep(Duration::from_secs(1));
        });
        jvm.send("use-queue");
    }

    on_each!(check {
        jdk8_serial: "8", Serial;
        jdk17_serial: "17", Serial;
        jdk25_parallel: "25", Parallel;
    });
}

mod a_tight_metaspace_gets_no_agent {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let capped = |size: &str| {
            let flags = [&format!("-XX:MaxMetaspaceSize={size}"), EXIT_ON_OOM];
            Jvm::on(jdk).collector(collector).without_counters_file().flags(&flags).start()
        };
        let mut tight = capped("12m");
        Tap::watching(&tight).start().wait_for_problem("jmx", "short_of_memory");
        tight.assert_unharmed();

        let mut roomy = capped("24m");
        // The second finds less room, because the agent runs.
        for _ in 0..2 {
            Tap::watching(&roomy).start().wait_for_polls(3);
        }
        roomy.assert_unharmed();
    }

    on_each!(check {
        jdk8: "8", Parallel;
        jdk17: "17", Shenandoah;
        jdk25: "25", Z;
    });
}

/// Later JDKs raise so small a size to 16 MiB.
mod a_tight_class_space_gets_no_agent {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let flags = ["-XX:CompressedClassSpaceSize=3m", EXIT_ON_OOM];
        let mut jvm = Jvm::on(jdk).collector(collector).flags(&flags).start();
        let mut tap = Tap::watching(&jvm).start();
        tap.wait_for_problem("jmx", "short_of_memory");
        wait_until("the log to name the limit", || tap.log().contains("class space"));
        jvm.assert_unharmed();
    }

    on_each!(check {
        jdk8: "8", Parallel;
        jdk11: "11", G1;
    });
}

const HOST: &str = r#"
import ctypes, os, signal, sys
class Arguments(ctypes.Structure):
    _fields_ = [("version", ctypes.c_int), ("count", ctypes.c_int), ("options", ctypes.c_void_p), ("lax", ctypes.c_bool)]
pointers = [ctypes.byref(value) for value in (ctypes.c_void_p(), ctypes.c_void_p(), Arguments(0x10008))]
assert ctypes.CDLL(sys.argv[1]).JNI_CreateJavaVM(*pointers) == 0
signal.signal(signal.SIGQUIT, lambda *_: sys.exit(7))
print("pid", os.getpid(), flush=True)
sys.stdin.read()
"#;

#[test]
fn a_program_that_embeds_a_jvm_is_signalled_by_nobody_but_its_user() {
    let Some(python) = needs::tool("python3") else { return };
    let embed = |options: &str| {
        let mut python = command(&python);
        python.args(["-c", HOST]).arg(Jdk::system().home.join("lib/server/libjvm.so"));
        let mut host = Process::spawn("the host", python.env("JAVA_TOOL_OPTIONS", options));
        let pid =
            host.wait_for("its JVM", |host| Some(host.stdout().strip_prefix("pid ")?.strip_suffix('\n')?.to_owned()));
        (Tap::builder().brisk().set("--pid", &pid).start(), host)
    };
    let (mut tap, mut host) = embed("-Xmx64m");
    assert!(tap.wait_for_problem("attach", "embedded_jvm").has(GC_CPU));
    tap.assert_stays("it lives", |_| host.is_running());

    let (mut tap, mut host) = embed("-Xmx64m -XX:+StartAttachListener");
    tap.wait_for_polls(1);
    assert!(host.is_running());
}

/// The JVM is held in a collection by a log that nobody reads.
#[test]
fn restarting_jvmtap_during_a_long_pause_prints_no_thread_dump() {
    let folder = scratch();
    let [started, fifo] = ["started", "fifo"].map(|name| folder.path().join(name));
    run(command("mkfifo").arg(&fifo));
    let nonblocking = OFlags::NONBLOCK.bits() as i32;
    let mut pipe = File::options().read(true).write(true).custom_flags(nonblocking).open(&fifo).unwrap();
    let logs = [("phases+start", &started), ("phases", &fifo)]
        .map(|(tag, path)| format!("-Xlog:gc+{tag}:file={}::filecount=0", path.display()));
    let mut jvm = Jvm::builder().collector(Collector::Serial).flags(&[&logs[0], &logs[1]]).start();
    while pipe.write(b"x").is_ok() {}
    jvm.process.write_line("collect 1");
    wait_until("the pause", || fs::read_to_string(&started).unwrap().contains("Phase 1"));

    let trigger = jvm.files.attach_trigger();
    let mut first = Tap::watching(&jvm).start();
    wait_until("the signal", || trigger.metadata().is_ok_and(|file| file.len() > 0));
    first.process.signal(Signal::TERM);
    assert!(first.process.wait_for_exit().success());
    let mut second = Tap::watching(&jvm).start();
    second.assert_stays("the pause holds", |_| !jvm.files.attach_socket().exists());

    while pipe.read(&mut [0; 4096]).is_ok() {}
    second.wait_for_polls(2);
    jvm.assert_unharmed();
}
