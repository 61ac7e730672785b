//! The file that turns SIGQUIT into a request to start the attach listener. It is also the lock between attachers.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, openat, statat, unlinkat};

use crate::model::{Nanos, SECOND};
use crate::target::Target;

/// How long a JVM may take to answer a signal. A long GC pause delays it.
pub const ANSWER_TIME: Nanos = 60 * SECOND;

pub struct Trigger {
    tmp: File,
    name: String,
    locked: File,
    awaits_answer: bool,
}

pub fn name(target: &Target) -> String {
    format!(".attach_pid{}", target.inner_pid)
}

/// Removes a trigger that an earlier jvmtap left for a late answer, which an open socket shows to have come.
pub fn remove_abandoned(target: &Target) -> io::Result<()> {
    let (tmp, name) = (target.process.open_tmp()?, name(target));
    if statat(&tmp, &name, AtFlags::SYMLINK_NOFOLLOW)?.st_size > 0 {
        unlinkat(&tmp, &name, AtFlags::empty())?;
    }
    Ok(())
}

impl Trigger {
    /// Makes and locks the file. `None` while another attacher holds it, or has left a signal that may yet be answered.
    /// It goes in `/tmp`, where the JVM must be able to write its socket too.
    pub fn take(target: &Target) -> io::Result<Option<Self>> {
        let (tmp, name) = (target.process.open_tmp()?, name(target));
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&tmp, &name, flags, Mode::RUSR | Mode::WUSR)?);
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => return Ok(None),
            result => result?,
        }
        let metadata = file.metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, format!("/tmp/{name}")));
        }
        let is_recent = metadata.modified()?.elapsed().is_ok_and(|age| age < Duration::from_nanos(ANSWER_TIME));
        let signal_is_out = metadata.len() > 0 && is_recent;
        // The previous holder may have removed the file between our opening and locking it.
        Ok((metadata.nlink() > 0 && !signal_is_out).then(|| Self { tmp, name, locked: file, awaits_answer: false }))
    }

    /// Has `signal` sent. The file's length tells the next attacher of it.
    pub fn send(mut self, signal: impl FnOnce() -> io::Result<()>) -> io::Result<SentSignal> {
        self.locked.set_len(1)?;
        signal()?;
        self.awaits_answer = true;
        Ok(SentSignal(self))
    }
}

/// Dropping it leaves the file: a JVM in a long pause handles the signal late, and prints a thread dump if the file
/// has gone.
pub struct SentSignal(Trigger);

impl SentSignal {
    /// Removes the file, once the JVM has answered or ended.
    pub fn remove_trigger(mut self) {
        self.0.awaits_answer = false;
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        if self.awaits_answer {
            return;
        }
        if let Err(error) = unlinkat(&self.tmp, &self.name, AtFlags::empty()) {
            tracing::debug!("cannot remove /tmp/{}: {error}", self.name);
        }
    }
}
