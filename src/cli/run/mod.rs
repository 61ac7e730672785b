//! `jvmtap run`: runs a command as if jvmtap were not there, and then says where its CPU went.

mod report;
mod report_file;
mod signals;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use wait4::{ResUse, Wait4};

use self::report::{Report, Usage};
use self::report_file::ReportFile;
use self::signals::Forwarder;
use crate::clock;
use crate::config::Settings;
use crate::discovery::Selection;
use crate::environment::Environment;
use crate::observer::{Fleet, Supervisor, WatchOptions};
use crate::source::SourceOptions;
use crate::text::clean;

/// The longest wait before attaching, which only names the threads of an old JDK 8. A job may be short.
const ATTACH_DELAY: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Arguments {
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The command and its arguments, after --
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Arguments { json, command, settings }: Arguments, environment: &Environment) -> anyhow::Result<ExitCode> {
    let json = json.map(ReportFile::open).transpose()?;
    let program = clean(&Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy());
    let mut forwarder = Forwarder::catch()?;
    let started = clock::now();
    let mut child = match Command::new(&command[0]).args(&command[1..]).envs(environment.hidden()).spawn() {
        Ok(child) => child,
        Err(error) => {
            eprintln!("error: cannot run {}: {error}", command[0].display());
            return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };

    let selection =
        Selection { ancestor: Some(child.id() as i32), names: settings.name.clone(), ..Selection::default() };
    let usual = settings.watch_options(None);
    let attach_delay = clock::nanos(settings.attach_delay.min(ATTACH_DELAY));
    let sources = SourceOptions { attach_delay, jmx: None, follow_log: false, ..usual.sources.clone() };
    let options = WatchOptions { sources, whole_run: true, recording: None, ..usual };
    let fleet = Arc::new(Fleet::remembering());
    let supervisor = Supervisor::start(fleet.clone(), selection, None, options)?;
    forwarder.forward_to(&child)?;
    // Not the total of all children, which includes those of a shell that this process has replaced.
    let ResUse { status, rusage: used } = child.wait4()?;
    let wall = clock::now() - started;
    supervisor.shut_down();

    let exit_code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8;
    let usage = Usage { wall, cpu: clock::nanos(used.utime + used.stime), peak_resident_bytes: used.maxrss };
    let jvms: Vec<_> = fleet.all_ever().iter().filter_map(|jvm| jvm.last_snapshot()).collect();
    let report = Report::new(program, exit_code, usage, &jvms);
    // The command's status matters more than the report, so a failure to write does not replace it.
    write!(io::stderr(), "{report}").ok();
    if let Some(Err(error)) = json.map(|file| file.write(&report)) {
        writeln!(io::stderr(), "error: cannot write the JSON report: {error}").ok();
        return Ok(exit_code.max(1).into());
    }
    Ok(exit_code.into())
}
