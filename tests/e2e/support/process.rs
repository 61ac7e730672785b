//! Child processes that are killed on drop.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{PipeWriter, Write};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{procfs, scratch, wait_for};

/// A command that inherits no Java or jvmtap settings from whoever runs the tests.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(&program);
    // A background job ignores these, and so would its children, which would hide a stray signal.
    let is_ignored = |signal| procfs::has_signal(std::process::id(), "SigIgn", signal);
    if [Signal::HUP, Signal::INT, Signal::QUIT].into_iter().any(is_ignored) {
        command = Command::new("env");
        command.arg("--default-signal=HUP,INT,QUIT").arg(program);
    }
    for (key, _) in std::env::vars_os() {
        let name = key.to_string_lossy();
        if name.starts_with("JVMTAP_") || name.starts_with("OTEL_") || name.contains("JAVA_") {
            command.env_remove(&key);
        }
    }
    command
}

/// Runs a command that must succeed, and returns its stdout.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let mut process = Process::spawn("a tool", command);
    let status = process.wait_for_exit();
    assert!(status.success(), "{command:?} ended with {status}");
    process.stdout()
}

pub struct Process {
    name: String,
    child: Child,
    /// Output goes to files, which unlike pipes never fill up and block the child.
    logs: TempDir,
}

impl Process {
    pub fn spawn(name: &str, command: &mut Command) -> Process {
        Process::spawn_with_stderr(name, command, None)
    }

    /// If a pipe is given, standard error goes there, and `stderr` returns nothing.
    pub fn spawn_with_stderr(name: &str, command: &mut Command, pipe: Option<PipeWriter>) -> Process {
        let logs = scratch();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        let stderr = pipe.map_or_else(|| log("stderr").into(), Stdio::from);
        let child = command.stdin(Stdio::piped()).stdout(log("stdout")).stderr(stderr).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Process { name: name.to_owned(), child, logs }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The pid that runs `program`: this process, or a descendant if a wrapper has forked.
    pub fn pid_of(&self, program: &str) -> u32 {
        wait_for(&format!("{program} to start"), || {
            procfs::family(self.pid()).into_iter().find(|&pid| procfs::runs(pid, program))
        })
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").expect("the process has ended");
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until `find` gives a value, and fails at once if the process ends without one.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut find: impl FnMut(&Process) -> Option<T>) -> T {
        wait_for(what, || {
            let was_running = self.is_running();
            let found = find(self);
            assert!(found.is_some() || was_running, "{} ended before {what}", self.name);
            found
        })
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || self.child.try_wait().unwrap())
    }

    /// Ends the process and its descendants.
    pub fn kill(&mut self) {
        // Once the child is reaped, its pid may be someone else's.
        if self.is_running() {
            for pid in procfs::family(self.pid()).into_iter().rev().filter_map(|pid| Pid::from_raw(pid as i32)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            let _ = self.child.wait();
        }
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(stream)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            for stream in ["stdout", "stderr"] {
                let text = self.read(stream);
                let lines: Vec<_> = text.lines().collect();
                let tail = lines[lines.len().saturating_sub(60)..].join("\n");
                eprintln!("--- {stream} of {} (pid {})\n{tail}", self.name, self.pid());
            }
        }
    }
}
