//! Exact GC events from a log that jvmtap switches on through `VM.log`, follows, and switches off again.

pub mod lines;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, statat, unlinkat};

use self::lines::{LineReader, SELECTION};
use crate::clock;
use crate::discovery::target::Target;
use crate::model::status::{Problem, Reason};
use crate::model::timeline::Logged;
use crate::model::timeline::track::Period;
use crate::model::{Nanos, SECOND};
use crate::source::attach::{self, Attacher};

const FILE: &str = "gc.log";
/// The JVM rotates the log, so that it stays small even if jvmtap is killed before switching it off.
const ROTATION: &str = "filecount=2,filesize=1M";
const ALL_FILES: [&str; 3] = [FILE, "gc.log.0", "gc.log.1"];
const MAX_READ_BYTES: u64 = 2 << 20;
const MAX_LINE_BYTES: usize = 16 << 10;

/// A folder in the target's `/tmp` that only its user can write to. Dropping it switches the log off.
struct Output {
    target: Arc<Target>,
    tmp: File,
    name: String,
    locked_dir: File,
}

impl Output {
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
        Ok(Self { target: target.clone(), tmp, name, locked_dir })
    }

    fn command(&self, arguments: &str) -> String {
        format!("VM.log output=file=/tmp/{}/{FILE} {arguments}", self.name)
    }

    /// With the target's ids where it still lives, else with ours.
    fn in_folder<T: Send>(&self, work: impl Fn() -> T + Sync) -> T {
        self.target.process.as_owner(&work).unwrap_or_else(|_| work())
    }

    fn remove_files(&self) {
        self.in_folder(|| ALL_FILES.iter().for_each(|&file| _ = unlinkat(&self.locked_dir, file, AtFlags::empty())));
    }

    fn open_log(&self) -> io::Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(self.in_folder(|| openat(&self.locked_dir, FILE, flags, Mode::empty()))?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("the log is not a regular file")) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.target.process.has_exited()
            && let Err(problem) = attach::farewell(&self.target, &self.command("what=all=off"))
        {
            tracing::warn!("the JVM did not confirm `{}`: {problem}", self.command("what=all=off"));
        }
        self.remove_files();
        self.in_folder(|| _ = unlinkat(&self.tmp, &self.name, AtFlags::REMOVEDIR));
    }
}

pub struct GcLog {
    output: Output,
    file: File,
    unfinished_line: Vec<u8>,
    lines: LineReader,
    /// Since when every line has been read.
    since: Nanos,
    last_read: Nanos,
    last_check: Nanos,
}

fn failed(error: impl std::fmt::Display) -> Problem {
    Reason::GcLogFailed.because(error)
}

impl GcLog {
    pub fn switch_on(target: &Arc<Target>, attacher: &mut Attacher<'_>) -> Result<Self, Problem> {
        if target.is_jdk8() {
            return Err(Reason::NoVmLog.into());
        }
        // The log's stamps are on the JVM's monotonic clock, which a time namespace shifts against ours.
        if target.process.proc_link("ns/time").ok() != std::fs::read_link("/proc/self/ns/time").ok() {
            return Err(failed("the JVM is in another time namespace"));
        }
        // Once claimed, the output is switched off whatever happens, so first see that the JVM can be asked at all.
        attacher.diagnostic_command("VM.version")?;
        let output = target.process.as_owner(|| Output::claim(target)).flatten().map_err(failed)?;
        // A jvmtap that was killed has left the log on.
        attacher.diagnostic_command(&output.command("what=all=off"))?;
        output.remove_files();
        let reply = attacher.diagnostic_command(
            &output.command(&format!("output_options={ROTATION} what={SELECTION} decorators=timenanos")),
        )?;
        let file = output.open_log().map_err(|error| failed(format!("{error}; the JVM said: {}", reply.trim())))?;
        let now = clock::now();
        Ok(Self {
            output,
            file,
            unfinished_line: Vec::new(),
            lines: LineReader::default(),
            since: now,
            last_read: now,
            last_check: now,
        })
    }

    /// The events since the last call, and the period for which all are now known.
    pub fn read(&mut self) -> Result<(Logged, Period), Problem> {
        let read_at = clock::now();
        let mut logged = Logged::default();
        let grew = self.read_lines(&mut logged).map_err(failed)?;
        // The JVM rotates right after a write, but may be slow to open the new file.
        if grew || self.file.metadata().map_err(failed)?.len() >= 1 << 20 || read_at > self.last_check + SECOND {
            self.last_check = read_at;
            self.follow_rotation(&mut logged, read_at).map_err(failed)?;
        }
        self.last_read = read_at;
        Ok((logged, Period { start: self.since, end: self.lines.paused_since().unwrap_or(read_at).min(read_at) }))
    }

    fn follow_rotation(&mut self, logged: &mut Logged, now: Nanos) -> io::Result<()> {
        let ours = self.file.metadata()?;
        match self.output.in_folder(|| statat(&self.output.locked_dir, FILE, AtFlags::SYMLINK_NOFOLLOW)) {
            Ok(current) if current.st_ino == ours.ino() => return Ok(()),
            Err(_) if ours.nlink() > 0 => return Ok(()),
            _ => self.read_lines(logged)?,
        };
        self.file = self.output.open_log()?;
        if now > self.last_read + 2 * SECOND {
            self.since = now; // jvmtap was held up, and a whole file may have passed.
        }
        self.read_lines(logged).map(drop)
    }

    fn read_lines(&mut self, logged: &mut Logged) -> io::Result<bool> {
        let mut bytes = std::mem::take(&mut self.unfinished_line);
        let grew = (&self.file).take(MAX_READ_BYTES).read_to_end(&mut bytes)? > 0;
        for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() <= MAX_LINE_BYTES) {
            match line.strip_suffix(b"\n") {
                Some(line) => _ = self.lines.read(&String::from_utf8_lossy(line), logged),
                None => self.unfinished_line = line.to_vec(),
            }
        }
        Ok(grew)
    }
}
