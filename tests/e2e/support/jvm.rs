//! A running tests/java/Target.java.

use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::jdk::install_fixtures;
use super::pid_files::PidFiles;
use super::{Collector, Jdk, Native, Process, Sandbox, command, percent_encode, procfs, run, scratch, set_mode};

pub struct JvmBuilder {
    jdk: Jdk,
    /// `None` leaves the collector and the size of the heap to the JVM.
    collector: Option<Collector>,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    tag: Option<String>,
    jar: Option<String>,
    sandbox: Sandbox,
}

impl JvmBuilder {
    pub fn collector(mut self, collector: Collector) -> Self {
        self.collector = Some(collector);
        self
    }

    pub fn without_heap_options(mut self) -> Self {
        self.collector = None;
        self
    }

    /// These come after the default flags, and so override them.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    pub fn without_counters_file(self) -> Self {
        self.flags(&["-XX:+PerfDisableSharedMem"])
    }

    /// It has none in its memory either, so that pauses must come from JMX.
    pub fn without_counters(self) -> Self {
        self.flags(&["-XX:-UsePerfData"])
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.variables.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Puts a word on the command line for `Tap::matching` to find.
    pub fn tag(mut self, tag: &str) -> Self {
        self.tag = Some(tag.to_owned());
        self
    }

    /// Runs from a jar with this file name instead of a class path.
    pub fn jar(mut self, name: &str) -> Self {
        self.jar = Some(name.to_owned());
        self
    }

    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = sandbox;
        self
    }

    /// Returns once `main` runs.
    pub fn start(self) -> Jvm {
        let mut jvm = self.spawn();
        jvm.wait_until_ready();
        jvm
    }

    /// Returns while the JVM is still starting.
    pub fn spawn(self) -> Jvm {
        let (classes, working_directory) = (scratch(), scratch());
        install_fixtures(classes.path());
        set_mode(working_directory.path(), 0o1777);

        let mut java = self.sandbox.command(&self.jdk.tool("java"));
        java.current_dir(&working_directory).envs(self.variables);
        // C1 alone halves the cost of a short life. The roomy spaces keep it from setting off collections.
        java.args(["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m", "-XX:MetaspaceSize=128m"]);
        if self.jdk.major > 8 {
            java.arg("--add-exports=java.management/sun.management=ALL-UNNAMED");
        }
        if let Some(collector) = self.collector {
            java.arg("-Xmx256m").args(collector.flags());
        }
        java.args(self.flags);
        if let Some(name) = self.jar {
            let jar = working_directory.path().join(name);
            run(command(Jdk::system().tool("jar")).current_dir(&classes).arg("cfe").arg(&jar).args(["Target", "."]));
            java.arg("-jar").arg(jar);
        } else {
            java.arg("-cp").arg(classes.path()).arg("Target");
        }
        // Files are stamped by a clock that lags by a tick.
        let before_start = SystemTime::now() - Duration::from_secs(1);
        let process = Process::spawn("the JVM", java.args(self.tag));
        let pid = process.pid_of("java");
        let files = PidFiles::of(pid);
        files.remove_older_than(before_start);
        Jvm { pid, jdk: self.jdk, process, files, replies: 0, _classes: classes, working_directory }
    }
}

pub struct Jvm {
    /// As seen from the tests' pid namespace.
    pub pid: u32,
    pub jdk: Jdk,
    pub process: Process,
    pub files: PidFiles,
    replies: usize,
    _classes: TempDir,
    working_directory: TempDir,
}

impl Jvm {
    /// A JVM of the system's JDK, with G1.
    pub fn builder() -> JvmBuilder {
        Jvm::on(Jdk::system())
    }

    pub fn on(jdk: &Jdk) -> JvmBuilder {
        JvmBuilder {
            jdk: jdk.clone(),
            collector: Some(Collector::G1),
            flags: Vec::new(),
            variables: Vec::new(),
            tag: None,
            jar: None,
            sandbox: Sandbox::default(),
        }
    }

    pub fn wait_until_ready(&mut self) {
        self.process.wait_for("main to run", |process| process.stdout().contains("ready\n").then_some(()));
    }

    /// Runs a command of Target.java, given as words between spaces, to its end. Returns the numbers in the reply.
    #[track_caller]
    pub fn send(&mut self, command: &str) -> Vec<f64> {
        self.send_words(&command.split(' ').collect::<Vec<_>>())
    }

    /// Like `send`, for words that may hold any character.
    #[track_caller]
    pub fn send_words(&mut self, words: &[&str]) -> Vec<f64> {
        self.write_command(words);
        let earlier = self.replies;
        self.replies += 1;
        self.process.wait_for(&format!("the reply to {}", words[0]), |process| {
            let stdout = process.stdout();
            let reply = stdout.split_inclusive('\n').filter_map(|line| line.strip_prefix("done")).nth(earlier)?;
            Some(reply.strip_suffix('\n')?.split_whitespace().map(|number| number.parse().unwrap()).collect())
        })
    }

    /// Runs `action` while the heap is full to its last bytes.
    pub fn with_no_byte_free(&mut self, action: impl FnOnce()) {
        self.write_command(&["hold-last-bytes"]);
        self.replies += 1;
        self.process.wait_for("the heap to fill", |process| process.stdout().contains("full\n").then_some(()));
        action();
        self.send("ping");
    }

    fn write_command(&mut self, words: &[&str]) {
        self.process.write_line(&words.iter().map(|word| percent_encode(word)).collect::<Vec<_>>().join(" "));
    }

    /// Has the JVM replace itself, under the same pid, with one that has only these flags. Returns once that runs.
    pub fn exec(&mut self, flags: &[&str]) {
        let library = Native::jni_library("exec.c");
        let starts = |process: &Process| process.stdout().matches("ready\n").count();
        let earlier = starts(&self.process);
        self.write_command(&[&["exec", &library.path()], flags].concat());
        self.process.wait_for("the new JVM's main to run", |process| (starts(process) > earlier).then_some(()));
    }

    /// A few tenths of a second of work for any collector.
    pub fn exercise_gc(&mut self) {
        for command in ["retain 250000", "allocate 200", "collect 4"] {
            self.send(command);
        }
    }

    /// Checks that the JVM answers, has printed no thread dump or exception, and has no attach trigger lying about.
    #[track_caller]
    pub fn assert_unharmed(&mut self) {
        let in_tmp = self.files.attach_trigger();
        for trigger in [&self.working_directory.path().join(in_tmp.file_name().unwrap()), &in_tmp] {
            // An attach may still be under way. A trigger that was left behind never goes.
            self.process.wait_for(&format!("{} to go", trigger.display()), |_| (!trigger.exists()).then_some(()));
        }
        self.send("ping");
        let output = self.process.stdout() + &self.process.stderr();
        assert!(!output.contains("Full thread dump"), "the JVM printed a thread dump");
        assert!(!output.contains("Exception"), "the JVM printed an exception");
    }

    /// Checks that no SIGQUIT came: one would have opened the socket, printed a thread dump or ended the JVM.
    #[track_caller]
    pub fn assert_never_signalled(&mut self) {
        self.assert_unharmed();
        assert!(!self.files.attach_socket().exists(), "something has attached to the JVM");
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // A JVM that is killed does not remove these itself.
        if self.process.is_running() && !procfs::has_ended(self.pid) {
            self.files.remove_older_than(SystemTime::now());
        }
    }
}
