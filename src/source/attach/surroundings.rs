//! What outside the JVM makes attaching unsafe: its limits, and a runtime that has changed on disk.
//!
//! A JVM that cannot start the attach listener's thread exits. A class that fails to initialise, for want of a
//! descriptor or of its library, is broken for the application too, and for good.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::OFlags;

use crate::discovery::target::{MappedFiles, Target};
use crate::model::status::{Problem, Reason};
use crate::source::kernel::headroom;
use crate::source::perfdata::CountersFile;

/// Twice what a step takes, or more, so that the application keeps some too.
struct Needs {
    mebibytes: u64,
    threads: u64,
    descriptors: u64,
}

const TO_ASK: Needs = Needs { mebibytes: 16, threads: 6, descriptors: 16 };
/// The agent and its first poll add 30 to 65 MB to most JVMs, which is less of a margin.
const TO_START_AGENT: Needs = Needs { mebibytes: 64, threads: 12, descriptors: 32 };

/// Whether the JVM has room for a signal, a command, or a connection to an agent that runs already.
pub fn may_ask(target: &Target) -> Result<(), Problem> {
    has_room(target, &TO_ASK)
}

pub fn may_start_agent(target: &Target) -> Result<(), Problem> {
    if runtime_is_replaced(target) { Err(Reason::RuntimeReplaced.into()) } else { has_room(target, &TO_START_AGENT) }
}

fn has_room(Target { process, .. }: &Target, needs: &Needs) -> Result<(), Problem> {
    let free_mebibytes = headroom::memory(process).map(|bytes| bytes >> 20);
    let limits = [
        (free_mebibytes, needs.mebibytes, Reason::ShortOfMemory, "MiB are free under its container's limit"),
        (headroom::threads(process), needs.threads, Reason::ShortOfThreads, "are free under pids.max"),
        (headroom::users_threads(process), needs.threads, Reason::ShortOfThreads, "are free under ulimit -u"),
        (headroom::descriptors(process), needs.descriptors, Reason::ShortOfDescriptors, "are free"),
    ];
    limits.into_iter().try_for_each(|(free, needed, reason, what)| match free {
        Some(free) if free < needed => Err(reason.because(format!("{free} {what}, of {needed} needed"))),
        _ => Ok(()),
    })
}

fn runtime_is_replaced(target: &Target) -> bool {
    MappedFiles::read(&target.process).is_ok_and(|now| now.libjvm_is_deleted() || has_moved(target, &now) == Some(true))
}

/// The map follows a folder that is renamed, while the JVM goes on loading from the path that it started with.
fn has_moved(target: &Target, now: &MappedFiles) -> Option<bool> {
    let identity = |folder: &Path| -> io::Result<_> {
        let library = target.process.open_in_root(&folder.join("libjava.so"), OFlags::PATH)?.metadata()?;
        Ok((library.dev(), library.ino()))
    };
    let own = identity(now.library_dir()).ok()?;
    let at_start = CountersFile::open(target).ok()?.library_dir()?;
    // The counters file cuts a long path short.
    if now.library_dir().to_str()?.starts_with(at_start.to_str()?) {
        return Some(false);
    }
    Some(match identity(&at_start) {
        Ok(found) => found != own,
        Err(error) => error.kind() == ErrorKind::NotFound,
    })
}
