//! The log's files, and switching the log on and off.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, statat, unlinkat};

use super::lines::SELECTION;
use crate::attach::{self, Listener};
use crate::problem::{Problem, Reason, is_own_shortage};
use crate::target::Target;

const FILE: &str = "gc.log";
/// The size at which the JVM rotates the log. It stays small even if jvmtap is killed before switching it off.
pub const ROTATION_BYTES: u64 = 1 << 20;
const ALL_FILES: [&str; 3] = [FILE, "gc.log.0", "gc.log.1"];

pub fn failed(error: io::Error) -> Problem {
    if is_own_shortage(&error) { error.into() } else { Reason::GcLogFailed.because(error) }
}

/// A folder in the target's `/tmp` that only its user can write to. Dropping it switches the log off.
pub struct Output {
    target: Arc<Target>,
    tmp: File,
    name: String,
    locked_dir: File,
    /// Whether the JVM has been asked to write here.
    is_on: bool,
}

impl Output {
    /// Has the JVM start a fresh log, and opens that.
    pub fn switch_on(target: &Arc<Target>, listener: &mut Listener<'_>) -> Result<(Self, File), Problem> {
        let mut output = target.process.as_owner(|| Self::claim(target))?.map_err(failed)?;
        // A jvmtap that was killed has left the log on.
        listener.diagnostic_command(&output.command("what=all=off"))?;
        output.remove_files();
        output.is_on = true;
        let options =
            format!("output_options=filecount=2,filesize={ROTATION_BYTES} what={SELECTION} decorators=timenanos");
        let reply = listener.diagnostic_command(&output.command(&options))?;
        let file = output.open_log().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Reason::GcLogFailed.because(format!("the JVM said: {}", reply.trim())),
            _ => failed(error),
        })?;
        Ok((output, file))
    }

    /// Whether the JVM has left `file` for a new one.
    pub fn has_rotated(&self, file: &File) -> io::Result<bool> {
        let ours = file.metadata()?;
        Ok(match self.in_folder(|| statat(&self.locked_dir, FILE, AtFlags::SYMLINK_NOFOLLOW)) {
            Ok(current) => current.st_ino != ours.ino(),
            // The JVM has renamed ours and has yet to open the next, unless someone has removed ours.
            Err(_) => ours.nlink() == 0,
        })
    }

    fn claim(target: &Arc<Target>) -> io::Result<Self> {
        let tmp = target.process.open_tmp()?;
        let name = format!(".jvmtap-{}", target.inner_pid);
        match mkdirat(&tmp, &name, Mode::RWXU) {
            Err(rustix::io::Errno::EXIST) => {}
            made => made?,
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let locked_dir = File::from(openat(&tmp, &name, flags, Mode::empty())?);
        if locked_dir.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other(format!("/tmp/{name} belongs to another user")));
        }
        locked_dir.try_lock().map_err(|_| io::Error::other("another jvmtap is following this JVM's log"))?;
        Ok(Self { target: target.clone(), tmp, name, locked_dir, is_on: false })
    }

    fn command(&self, arguments: &str) -> String {
        format!("VM.log output=file=/tmp/{}/{FILE} {arguments}", self.name)
    }

    /// Runs `work` with the target's ids where it still lives, else with ours.
    fn in_folder<T: Send>(&self, work: impl Fn() -> T + Sync) -> T {
        self.target.process.as_owner(&work).unwrap_or_else(|_| work())
    }

    fn remove_files(&self) {
        for file in ALL_FILES {
            self.in_folder(|| unlinkat(&self.locked_dir, file, AtFlags::empty())).ok();
        }
    }

    pub fn open_log(&self) -> io::Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(self.in_folder(|| openat(&self.locked_dir, FILE, flags, Mode::empty()))?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("the log is not a regular file")) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_on
            && !self.target.has_ended()
            && let Err(problem) = attach::send_without_signal(&self.target, &self.command("what=all=off"))
        {
            tracing::warn!("the JVM did not confirm `{}`: {problem}", self.command("what=all=off"));
        }
        self.remove_files();
        self.in_folder(|| unlinkat(&self.tmp, &self.name, AtFlags::REMOVEDIR)).ok();
    }
}
