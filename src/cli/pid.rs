//! How every command is told its JVM: by an argument, or by `--pid`.

use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;

use crate::clock;
use crate::config::{BadSettings, Settings};
use crate::discovery::Discovered;
use crate::discovery::by_pid::{self, WrongPid};
use crate::model::{Nanos, SECOND};

/// How long a JVM that is starting is waited for, and the time between looks at it.
const LONGEST_START: Nanos = 10 * SECOND;
const POLL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct PidAndSettings {
    /// The JVM's process id; the same as --pid
    #[arg(value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    process: Option<i32>,
    #[command(flatten)]
    settings: Settings,
}

impl PidAndSettings {
    /// For a command that needs exactly one JVM: that JVM, and settings that select only it.
    pub fn one_jvm(self) -> anyhow::Result<(Discovered, Settings)> {
        let settings = self.settings.only(self.process);
        let [pid] = settings.pid[..] else {
            let remedy =
                "this command needs the pid of one JVM, as its argument or as --pid. `jvmtap doctor` lists them";
            return Err(anyhow!(remedy).context(BadSettings));
        };
        let jvm = find_once_started(pid, &settings).map_err(|wrong| anyhow!("{pid} {wrong}"))?;
        Ok((jvm, settings.only(Some(pid))))
    }

    /// For a command that takes any number of JVMs. It fails if only pids select them, and none of those is a JVM's.
    pub fn any_jvms(self) -> anyhow::Result<Settings> {
        let settings = self.settings.only(self.process);
        if settings.pid.is_empty() || settings.r#match.is_some() {
            return Ok(settings);
        }
        let mut complaints = Vec::new();
        for &pid in &settings.pid {
            match find_once_started(pid, &settings) {
                Ok(_) => return Ok(settings),
                Err(wrong) => complaints.push(format!("{pid} {wrong}")),
            }
        }
        bail!(complaints.join("\n"))
    }
}

fn find_once_started(pid: i32, settings: &Settings) -> Result<Discovered, WrongPid> {
    let give_up_at = clock::now() + LONGEST_START;
    loop {
        match by_pid::find(pid, &settings.selection()) {
            Err(wrong) if wrong.may_pass() && clock::now() < give_up_at => std::thread::sleep(POLL),
            found => return found,
        }
    }
}
