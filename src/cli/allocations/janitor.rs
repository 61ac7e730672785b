//! A child process that ends a recording and removes its files if jvmtap does not, as after SIGKILL.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;

use crate::attach::jfr::{RecordingId, Traces};
use crate::clock;
use crate::discovery::{Selection, by_pid};
use crate::model::{Nanos, SECOND};

/// How long a failing jvmtap waits for its janitor, which goes on alone after that, and the time between looks.
const PATIENCE: Nanos = 5 * SECOND;
const POLL: Duration = Duration::from_millis(20);
/// What the janitor writes once it has found the JVM.
const READY: [u8; 1] = *b"\n";

#[derive(Args)]
pub struct Arguments {
    process: i32,
    recording: u64,
}

/// The janitor acts when its standard input closes: when this is dropped, or when jvmtap ends in any way.
pub struct Janitor(Child);

impl Janitor {
    pub fn start(pid: i32, id: RecordingId) -> io::Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["end-recording", &pid.to_string(), &id.0.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            // Signals to jvmtap's process group, from a terminal or from `timeout`, must not reach it.
            .process_group(0)
            .spawn()?;
        child.stdout.take().expect("it is piped").read_exact(&mut [0; READY.len()])?;
        Ok(Self(child))
    }

    /// Ends it with nothing done.
    pub fn dismiss(mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let give_up_at = clock::now() + PATIENCE;
        while matches!(self.0.try_wait(), Ok(None)) && clock::now() < give_up_at {
            std::thread::sleep(POLL);
        }
    }
}

/// What the janitor runs.
pub fn run(Arguments { process, recording }: Arguments) -> anyhow::Result<()> {
    let jvm = by_pid::find(process, &Selection::default()).map_err(|wrong| anyhow!("{process} {wrong}"))?;
    let traces = Traces::of(&jvm.target, RecordingId(recording))?;
    io::stdout().write_all(&READY)?;
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
    traces.remove();
    Ok(())
}
