//! A running jvmtap.

use std::io::PipeWriter;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use regex::Regex;
use rustix::process::Signal;
use tempfile::TempDir;

use super::{
    Jdk, Jvm, PROCESS_CPU, Process, Response, Sandbox, Scrape, command, get, procfs, run, scratch, set_mode, wait_for,
};

#[derive(Clone)]
pub struct TapBuilder {
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
    sandbox: Sandbox,
}

impl TapBuilder {
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    /// Gives a flag this value, in place of any it has.
    pub fn set(self, flag: &str, value: &str) -> Self {
        self.unset(flag).args(&[flag, value])
    }

    fn unset(mut self, flag: &str) -> Self {
        if let Some(index) = self.arguments.iter().position(|argument| argument == flag) {
            self.arguments.drain(index..index + 2);
        }
        self
    }

    /// Short intervals that no budget stretches, and no wait before attaching or starting an agent.
    pub fn brisk(self) -> Self {
        self.set("--mode", "attach")
            .set("--interval", "200ms")
            .set("--jmx-interval", "200ms")
            .set("--attach-delay", "0s")
            .set("--overhead-budget", "100%")
    }

    /// The overhead budget that users get, which stretches the short intervals of `brisk`.
    pub fn at_default_budget(self) -> Self {
        self.unset("--overhead-budget")
    }

    pub fn in_default_mode(self) -> Self {
        self.unset("--mode")
    }

    pub fn passive(self) -> Self {
        self.set("--mode", "passive")
    }

    pub fn without_reading_memory(self) -> Self {
        self.set("--read-memory", "false")
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.variables.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = sandbox;
        self
    }

    /// Listens on a free port, and returns once it does.
    pub fn start(self) -> Tap {
        self.start_at("127.0.0.1:0")
    }

    pub fn start_at(self, address: &str) -> Tap {
        let mut tap = self.set("--listen", address).spawn();
        // The character after the port shows that the line was not read half written.
        let announcement = Regex::new(r"listening on http://(127\.0\.0\.1:\d+)\D").unwrap();
        tap.address =
            tap.process.wait_for("it listens", |process| Some(announcement.captures(&process.stderr())?[1].to_owned()));
        tap
    }

    /// Adds no flags and waits for nothing, so `address` stays empty.
    pub fn spawn(self) -> Tap {
        self.spawn_with_stderr(None)
    }

    /// Like `spawn`, but the log goes to the pipe, so `Tap::log` stays empty.
    pub fn spawn_logging_to(self, pipe: PipeWriter) -> Tap {
        self.spawn_with_stderr(Some(pipe))
    }

    fn spawn_with_stderr(self, pipe: Option<PipeWriter>) -> Tap {
        let folder = scratch();
        let mut binary = PathBuf::from(env!("CARGO_BIN_EXE_jvmtap"));
        if !self.sandbox.is_plain() {
            // Another user, or one with another /tmp, may not reach the build folder. With `fs::copy`, a child
            // forked by another test could hold the copy open for writing, and running it would fail.
            run(command("cp").arg(&binary).arg(folder.path()));
            binary = folder.path().join("jvmtap");
            set_mode(&binary, 0o755);
        }
        let mut jvmtap = self.sandbox.command(&binary);
        jvmtap.current_dir(&folder).env("JAVA_HOME", &Jdk::system().home).envs(self.variables).args(self.arguments);
        let process = Process::spawn_with_stderr("jvmtap", &mut jvmtap, pipe);
        Tap { process, address: String::new(), last_text: String::new(), last: Scrape::default(), _folder: folder }
    }
}

pub struct Tap {
    pub process: Process,
    /// Host and port.
    pub address: String,
    last_text: String,
    last: Scrape,
    _folder: TempDir,
}

impl Tap {
    /// No flags at all. Select targets, or jvmtap will attach to JVMs that the test did not start.
    pub fn builder() -> TapBuilder {
        TapBuilder { arguments: Vec::new(), variables: Vec::new(), sandbox: Sandbox::default() }
    }

    pub fn at_defaults(jvm: &Jvm) -> TapBuilder {
        Tap::builder().set("--pid", &jvm.pid.to_string())
    }

    pub fn watching(jvm: &Jvm) -> TapBuilder {
        Tap::at_defaults(jvm).brisk()
    }

    pub fn matching(tag: &str) -> TapBuilder {
        Tap::builder().brisk().set("--match", tag)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid_of("jvmtap")
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// The log may lag behind what the metrics show, so a line that should be there is waited for.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.process
            .wait_for(&format!("the log to say {text:?}"), |process| process.stderr().contains(text).then_some(()));
    }

    /// Ends jvmtap with SIGTERM, checks that it exits with status 0, and returns its whole log.
    #[track_caller]
    pub fn stop(&mut self) -> String {
        self.process.signal(Signal::TERM);
        assert_eq!(self.process.wait_for_exit().code(), Some(0));
        self.log()
    }

    #[track_caller]
    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        get(&format!("http://{}{path}", self.address), headers)
    }

    /// Every scrape also checks that the text is well formed and that no counter has fallen since the last one.
    #[track_caller]
    pub fn scrape(&mut self) -> Scrape {
        let response = self.get("/metrics", &[]);
        assert_eq!(response.status(), 200);
        self.last_text = String::from_utf8(response.into_body()).unwrap();
        let scrape = Scrape::parse(&self.last_text);
        scrape.assert_no_fall_since(&self.last);
        self.last = scrape.clone();
        scrape
    }

    /// Returns the first scrape that meets the condition.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Scrape) -> bool) -> Scrape {
        wait_for(what, || Some(self.scrape()).filter(&mut condition))
    }

    /// Like `wait_until`, for a time in which counters rightly start again, and so may fall.
    #[track_caller]
    pub fn wait_through_reset(&mut self, what: &str, mut condition: impl FnMut(&Scrape) -> bool) -> Scrape {
        wait_for(what, || {
            self.last = Scrape::default();
            Some(self.scrape()).filter(&mut condition)
        })
    }

    /// Waits until the only target has figures from JMX, however long the interval between polls.
    #[track_caller]
    pub fn wait_for_jmx(&mut self) -> Scrape {
        self.wait_until("figures from JMX", |scrape| {
            scrape.is_up("jmx") && scrape.with("area", "nonheap").has("jvm_memory_used_bytes")
        })
    }

    /// Waits until the histogram has one pause for each collection of this bean, and fails if it ever has more.
    #[track_caller]
    pub fn wait_for_every_pause(&mut self, jvm: &mut Jvm, bean: &str) -> Scrape {
        self.wait_until(&format!("every pause of {bean}"), |scrape| {
            let Some(pauses) = scrape.with("gc", bean).find("jvm_gc_pause_seconds_count") else { return false };
            let collections = jvm.send_words(&["collections", bean])[0];
            assert!(pauses <= collections, "{pauses} pauses are counted for {collections} collections of {bean}");
            pauses == collections
        })
    }

    /// Waits until the only target has had this many more JMX polls. The first may have begun before the call.
    #[track_caller]
    pub fn wait_for_polls(&mut self, count: u32) -> Scrape {
        let polls = |scrape: &Scrape| scrape.sum_or_zero("jvmtap_jmx_polls_total");
        let goal = polls(&self.scrape()) + f64::from(count);
        self.wait_until("JMX polls", |scrape| scrape.is_up("jmx") && polls(scrape) >= goal)
    }

    #[track_caller]
    pub fn wait_for_problem(&mut self, source: &str, reason: &str) -> Scrape {
        self.wait_until(&format!("{source} to report {reason}"), |scrape| scrape.has_problem(source, reason))
    }

    /// Waits for a reading that includes all that the JVM has done so far. A whole collection fits in a clock tick.
    #[track_caller]
    pub fn catch_up_with(&mut self, jvm: &Jvm) -> Scrape {
        let used = procfs::process_clock_seconds(jvm.pid);
        self.wait_until("a fresh reading", |scrape| scrape.of(jvm.pid).sum(PROCESS_CPU) >= used - 1e-6)
    }

    /// For what must not happen, where there is nothing to wait for. Outlasts two rounds of discovery.
    #[track_caller]
    pub fn assert_stays(&mut self, what: &str, mut condition: impl FnMut(&Scrape) -> bool) {
        let start = Instant::now();
        self.wait_until(what, |scrape| {
            assert!(condition(scrape), "it did not stay true that {what}");
            start.elapsed() > Duration::from_millis(2200)
        });
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let is_telling = |line: &&str| !line.starts_with('#') && !line.contains("_bucket{");
            eprintln!("--- last scrape\n{}", self.last_text.lines().filter(is_telling).collect::<Vec<_>>().join("\n"));
        }
    }
}
