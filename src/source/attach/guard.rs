//! The checks before SIGQUIT. Sent at the wrong time it ends the process, or prints a thread dump that can block it.

use std::io;

use rustix::fs::{Dir, OFlags};
use rustix::process::Signal;

use crate::discovery::target::Target;
use crate::discovery::tasks::{Tasks, numbered_entries};
use crate::model::status::{Problem, Reason};
use crate::model::threads::kernel_name;
use crate::source::perfdata::CountersFile;

pub const SIGQUIT_BIT: u64 = 1 << (Signal::QUIT.as_raw() - 1);

/// What rules attaching out for the JVM's whole life.
pub fn accepts_attach(target: &Target) -> Result<(), Problem> {
    target.mapped.as_ref().ok_or(Reason::PermissionDenied)?;
    target.process.as_owner(|| ()).map_err(|error| Reason::PermissionDenied.because(error))?;
    let disabled = match CountersFile::open(target) {
        Ok(counters) => counters.refuses_attach(),
        Err(_) => target.launch.has_flag("DisableAttachMechanism"),
    };
    if disabled { Err(Reason::AttachDisabled.into()) } else { Ok(()) }
}

/// Whether SIGQUIT would now start the attach listener, and do nothing else.
pub fn may_signal(target: &Target, stale_socket: bool) -> Result<(), Problem> {
    let unknown = |error: io::Error| Reason::NoAnswer.because(error);
    let status = target.process.status("status").map_err(unknown)?;
    // Newer JDKs catch the signal early in their start, and drop it until the dispatcher thread runs.
    let dispatches = target.vm_thread.is_none() || has_thread(target, "Signal Dispatcher").map_err(unknown)?;
    if status.sigcgt & SIGQUIT_BIT == 0 || target.launch.reduces_signal_usage() || !dispatches {
        return Err(Reason::SigquitNotCaught.into());
    }
    // The kernel tells that the signal is caught, but not by whom.
    if !target.mapped.as_ref().is_some_and(|mapped| mapped.launcher) {
        return Err(Reason::EmbeddedJvm.into());
    }
    if target.process.is_stopped() {
        return Err(Reason::Stopped.into());
    }
    if target.launch.incomplete && CountersFile::open(target).is_err() {
        return Err(Reason::OptionsUnknown.into());
    }
    // A running listener makes a new socket only from JDK 11 on, and only if nothing has the old one's name.
    if (target.is_jdk8() || stale_socket) && is_listening(target).map_err(unknown)? {
        return Err(Reason::SocketDeleted.into());
    }
    super::may_ask(target)
}

fn has_thread(target: &Target, wanted: &str) -> io::Result<bool> {
    let tasks = Tasks::open(&target.process)?;
    Ok(tasks.list()?.into_iter().any(|tid| tasks.name(tid).is_ok_and(|name| kernel_name::is_of(&name, wanted))))
}

/// The kernel remembers the name that a socket was bound to, even after the file is gone.
fn is_listening(target: &Target) -> io::Result<bool> {
    let process = &target.process;
    let bound_name = format!("/.java_pid{}.tmp", target.inner_pid);
    let table = process.read_proc("net/unix")?;
    let inodes =
        table.lines().filter(|line| line.ends_with(&bound_name)).filter_map(|line| line.split_whitespace().nth(6));
    let sockets: Vec<std::path::PathBuf> = inodes.map(|inode| format!("socket:[{inode}]").into()).collect();
    if sockets.is_empty() {
        return Ok(false);
    }
    let fds = numbered_entries(Dir::new(process.open_proc("fd", OFlags::RDONLY | OFlags::DIRECTORY)?)?)?;
    Ok(fds.iter().any(|fd| process.proc_link(&format!("fd/{fd}")).is_ok_and(|link| sockets.contains(&link))))
}
