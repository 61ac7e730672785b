//! What one sample of stacks costs the target, by its number of threads: the experiment of JDK-8246206.
//!
//! Everything measured is in the target, so `cargo bench --profile dev --bench stacks` will do.

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;

use regex::Regex;
use support::once::jvmtap;
use support::{Jvm, command, procfs, scratch};

const BUSY_THREAD: &str = "busy";

struct Subject<'a> {
    jvm: Jvm,
    safepoint_log: &'a Path,
}

impl Subject<'_> {
    /// Safepoints for stacks, their seconds, and the CPU seconds of all but the busy thread.
    fn totals(&self) -> [f64; 3] {
        let pid = self.jvm.pid;
        let log = fs::read_to_string(self.safepoint_log).unwrap();
        let pause = Regex::new(r#"Safepoint "ThreadDump".* Total: (\d+) ns"#).unwrap();
        let pauses: Vec<f64> = pause.captures_iter(&log).map(|found| found[1].parse().unwrap()).collect();
        let busy = (fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten())
            .find(|task| fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.trim() == BUSY_THREAD))
            .and_then(|task| task.file_name().to_str()?.parse().ok())
            .unwrap();
        let cpu = procfs::process_cpu_seconds(pid) - procfs::thread_cpu_seconds(pid, busy);
        [pauses.len() as f64, pauses.iter().sum::<f64>() / 1e9, cpu]
    }

    /// Prints a row of the table. `sample` returns how many samples it took.
    fn measure(&self, threads: u32, method: &str, sample: impl FnOnce() -> u32) {
        let before = self.totals();
        let samples = sample();
        let after = self.totals();
        let [safepoints, pause, cpu] = [0, 1, 2].map(|index| (after[index] - before[index]) / f64::from(samples));
        println!("| {threads} | {method} | {samples} | {safepoints:.0} | {:.2} | {:.1} |", pause * 1e3, cpu * 1e3);
    }

    fn sample_with_client(&self, method: &str, samples: u32) -> u32 {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/java/StackClient.java");
        let mut client = command(self.jvm.jdk.tool("java"));
        client.args(["-XX:TieredStopAtLevel=1", source, &self.jvm.pid.to_string(), method, &samples.to_string()]);
        // The loop can outlast the deadline of `support::run`.
        assert!(client.status().unwrap().success());
        samples
    }

    fn sample_with_jvmtap(&self) -> u32 {
        let outcome = jvmtap(&["stacks", &self.jvm.pid.to_string(), "--attach-delay", "0s"]).finish().succeeded();
        Regex::new(r"(\d+) samples? in").unwrap().captures(&outcome.stderr).unwrap()[1].parse().unwrap()
    }
}

fn main() {
    println!(
        "| idle threads | method | samples | safepoints a sample | pause, ms a sample | target CPU, ms a sample |"
    );
    println!("|--:|---|--:|--:|--:|--:|");
    for threads in [100, 400, 1600, 6400] {
        let folder = scratch();
        let safepoint_log = &folder.path().join("safepoints");
        let log_flag = format!("-Xlog:safepoint:file={}::filecount=0", safepoint_log.display());
        let flags = ["-Xms1g", "-Xmx1g", "-XX:TieredStopAtLevel=4", "-Djava.rmi.server.hostname=127.0.0.1", &log_flag];
        let mut jvm = Jvm::builder().flags(&flags).start();
        jvm.send(&format!("park idle- {threads} WAITING"));
        jvm.send(&format!("spin {BUSY_THREAD}"));

        let subject = Subject { jvm, safepoint_log };
        // Starting the agent is a cost of its own, which would otherwise fall on whichever method is first.
        subject.sample_with_client("bulk", 0);
        subject.measure(threads, "`jvmtap stacks`", || subject.sample_with_jvmtap());
        subject.measure(threads, "bulk call", || subject.sample_with_client("bulk", (6400 / threads).clamp(3, 20)));
        subject.measure(threads, "loop", || subject.sample_with_client("loop", (800 / threads).max(1)));
    }
}
