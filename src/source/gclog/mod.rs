//! Exact GC events from a log that jvmtap switches on through `VM.log`, follows, and switches off again.

pub mod labels;
pub mod lines;
mod output;

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use self::labels::Collector;
use self::lines::{LineReader, Logged};
use self::output::{Output, ROTATION_BYTES, failed};
use super::interface::{ActiveSource, Reporter};
use crate::attach::Attacher;
use crate::clock;
use crate::model::fact::{Fact, Pauses, Report, SeenPauses};
use crate::model::needs::Needs;
use crate::model::timeline::Interruptions;
use crate::model::timeline::track::Period;
use crate::model::{MILLISECOND, Nanos, SECOND};
use crate::problem::{Problem, Reason};

/// Time between reads. Short, because relayed spans wait for them.
const PACE: Nanos = 20 * MILLISECOND;
const VALID_FOR: Nanos = 10 * SECOND;
/// Time between looks for a new file while the log is quiet.
const ROTATION_CHECK: Nanos = SECOND;
/// After a longer gap between reads, a whole file may have passed unseen.
const LONGEST_SAFE_GAP: Nanos = 2 * SECOND;
const MAX_READ_BYTES: u64 = 2 * ROTATION_BYTES;
const MAX_LINE_BYTES: usize = 16 << 10;

pub struct GcLogSource {
    attacher: Arc<Attacher>,
    log: Option<Log>,
}

impl GcLogSource {
    pub fn new(attacher: Arc<Attacher>) -> Self {
        Self { attacher, log: None }
    }
}

impl ActiveSource for GcLogSource {
    fn step(&mut self, needs: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem> {
        // A failure drops the log, which switches it off.
        let mut log = self.log.take().map_or_else(|| Log::switch_on(&self.attacher), Ok)?;
        if needs.last_unlogged_pause.is_some_and(|end| end > log.since) {
            return Err(Reason::GcLogFailed.because("pauses no longer reach it: it was switched off, or /tmp is full"));
        }
        let facts = log.read().map_err(failed)?;
        report(Report::up(facts, clock::now() + VALID_FOR));
        self.log = Some(log);
        Ok(clock::now() + PACE)
    }
}

struct Log {
    output: Output,
    file: File,
    collector: Collector,
    lines: LineReader,
    unfinished_line: Vec<u8>,
    /// Since when every line has been read.
    since: Nanos,
    last_read: Nanos,
    last_rotation_check: Nanos,
}

impl Log {
    fn switch_on(attacher: &Attacher) -> Result<Self, Problem> {
        let target = &attacher.target;
        if target.is_jdk8() {
            return Err(Reason::NoVmLog.into());
        }
        let mut listener = attacher.open()?;
        // A kernel without time namespaces has no such link.
        if let Ok(own) = std::fs::read_link("/proc/self/ns/time")
            && target.process.proc_link("ns/time")? != own
        {
            return Err(Reason::OtherTimeNamespace.into());
        }
        let (flags, version) = (listener.diagnostic_command("VM.flags")?, listener.diagnostic_command("VM.version")?);
        let collector =
            Collector::of(&flags, &version).ok_or(Reason::GcLogFailed.because("its collector is unknown"))?;
        let (output, file) = Output::switch_on(target, &mut listener)?;
        let now = clock::now();
        Ok(Self {
            output,
            file,
            collector,
            lines: LineReader::new(collector),
            unfinished_line: Vec::new(),
            since: now,
            last_read: now,
            last_rotation_check: now,
        })
    }

    /// The events since the last call.
    fn read(&mut self) -> io::Result<Vec<Fact>> {
        let read_at = clock::now();
        let mut logged = Logged::default();
        let has_grown = self.read_lines(&mut logged)?;
        // The JVM rotates right after a write, but may be slow to open the new file.
        let is_full = self.file.metadata()?.len() >= ROTATION_BYTES;
        if has_grown || is_full || read_at > self.last_rotation_check + ROTATION_CHECK {
            self.last_rotation_check = read_at;
            self.follow_rotation(&mut logged, read_at)?;
        }
        self.last_read = read_at;
        let covered = Period { start: self.since, end: self.lines.paused_since().unwrap_or(read_at).min(read_at) };
        let seen = SeenPauses::Logged { pauses: logged.pauses, covered };
        Ok(vec![
            Fact::Pauses(Pauses { labels: self.collector.labels().to_vec(), seen }),
            Fact::Interruptions(Interruptions { covered, ..logged.interruptions }),
        ])
    }

    fn follow_rotation(&mut self, logged: &mut Logged, now: Nanos) -> io::Result<()> {
        if !self.output.has_rotated(&self.file)? {
            return Ok(());
        }
        self.read_lines(logged)?;
        self.file = self.output.open_log()?;
        if now > self.last_read + LONGEST_SAFE_GAP {
            self.since = now;
        }
        self.read_lines(logged).map(drop)
    }

    /// Returns whether the file had grown.
    fn read_lines(&mut self, logged: &mut Logged) -> io::Result<bool> {
        let mut bytes = std::mem::take(&mut self.unfinished_line);
        let new_bytes = (&self.file).take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
        for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() <= MAX_LINE_BYTES) {
            match line.strip_suffix(b"\n") {
                Some(line) => _ = self.lines.read(&String::from_utf8_lossy(line), logged),
                None => self.unfinished_line = line.to_vec(),
            }
        }
        Ok(new_bytes > 0)
    }
}
