//! What the kernel knows of a process. None of it involves the target.

mod cgroup;
pub mod headroom;

use std::io;

use procfs::FromBufRead;
use procfs::process::{Limit, LimitValue, Limits};
use rustix::fs::{Dir, OFlags};

pub use self::cgroup::Cgroup;
use crate::discovery::process::Process;
use crate::discovery::tasks::numbered_entries;
use crate::model::Nanos;
use crate::model::reading::ProcessFigures;

/// The process's CPU clock, which has nanoseconds where `/proc/PID/stat` has hundredths of a second.
pub fn process_cpu(process: &Process) -> io::Result<Nanos> {
    let time = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process.pid))?.now()?;
    // The clock is addressed by pid, so the reading holds only if the pid still is the target's.
    if process.has_exited() { Err(io::ErrorKind::NotFound.into()) } else { Ok(crate::clock::nanos(time.into())) }
}

pub fn process_figures(process: &Process) -> ProcessFigures {
    let pages = process.read_proc("statm").unwrap_or_default();
    let bytes =
        |field: usize| Some(pages.split(' ').nth(field)?.parse::<u64>().ok()? * rustix::param::page_size() as u64);
    let max_fds = soft_limit(process, |limits| limits.max_open_files);
    ProcessFigures { virtual_bytes: bytes(0), resident_bytes: bytes(1), open_fds: count_fds(process).ok(), max_fds }
}

fn soft_limit(process: &Process, pick: fn(Limits) -> Limit) -> Option<u64> {
    match pick(Limits::from_buf_read(process.read_proc("limits").ok()?.as_bytes()).ok()?).soft_limit {
        LimitValue::Value(limit) => Some(limit),
        LimitValue::Unlimited => None,
    }
}

fn count_fds(process: &Process) -> io::Result<u64> {
    let dir = process.open_proc("fd", OFlags::RDONLY | OFlags::DIRECTORY)?;
    // From Linux 6.2 the folder's size is the count, which spares listing a server's many sockets.
    match dir.metadata()?.len() {
        0 => Ok(numbered_entries(Dir::new(dir)?)?.len() as u64),
        count => Ok(count),
    }
}
