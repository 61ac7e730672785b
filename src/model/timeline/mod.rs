//! What GC did and when, for the last minutes of one JVM, and how much of it falls inside a span.

pub mod origin;
pub mod track;
pub mod wall;
pub mod window;

use std::collections::VecDeque;

use self::track::{Coverage, Event, Period, Track, scale};
use self::wall::WallClock;
use super::Nanos;
use super::profile::StackSample;
use super::usage::ThreadUsage;

/// GC CPU so far, split by when it is spent, which places it more finely than the samples could.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuSample {
    pub at: Nanos,
    pub in_pauses: Nanos,
    pub concurrent: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PauseOverlap {
    pub time: Nanos,
    pub count: u64,
    pub exact: bool,
}

/// Each part is `None` where the timeline does not know it for the whole span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    pub length: Nanos,
    pub pauses: Option<PauseOverlap>,
    pub cpu_time: Option<Nanos>,
    pub stall_time: Option<Nanos>,
    pub safepoint_time: Option<Nanos>,
}

pub enum AttributeValue {
    Double(f64),
    Int(i64),
    Bool(bool),
}

impl Overlap {
    pub const ATTRIBUTE_PREFIX: &str = "jvm.gc.overlap.";

    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, AttributeValue)> {
        let time = |nanos: Nanos| AttributeValue::Double(super::seconds(nanos));
        let ratio = |pauses: PauseOverlap| AttributeValue::Double(pauses.time as f64 / self.length.max(1) as f64);
        let figures = [
            ("jvm.gc.overlap.pause_time", self.pauses.map(|pauses| time(pauses.time))),
            (
                "jvm.gc.overlap.pause_count",
                self.pauses.map(|pauses| AttributeValue::Int(pauses.count.try_into().unwrap_or(i64::MAX))),
            ),
            ("jvm.gc.overlap.ratio", self.pauses.map(ratio)),
            ("jvm.gc.overlap.cpu_time", self.cpu_time.map(time)),
            ("jvm.gc.overlap.stall_time", self.stall_time.map(time)),
            ("jvm.gc.overlap.exact", self.pauses.map(|pauses| AttributeValue::Bool(pauses.exact))),
            ("jvm.safepoint.overlap.time", self.safepoint_time.map(time)),
        ];
        figures.into_iter().filter_map(|(key, figure)| Some((key, figure?)))
    }

    pub fn is_known(&self) -> bool {
        self.pauses.is_some() || self.cpu_time.is_some()
    }
}

/// Every safepoint and allocation stall of a period.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interruptions {
    pub safepoints: Vec<Event>,
    /// Named after the thread that stalled.
    pub stalls: Vec<Event>,
    /// Concurrent cycles that the same source saw.
    pub cycles: Vec<Event>,
    pub covered: Period,
}

/// The latest pauses, from a source that has told of all that it can see in `covered`.
#[derive(Debug)]
pub struct NewPauses {
    pub events: Vec<Event>,
    pub covered: Period,
    /// False if the source is blind to some kinds of pause.
    pub complete: bool,
}

/// What has happened in a JVM since the last such value.
#[derive(Debug, Default)]
pub struct Progress {
    pub cpu: Vec<CpuSample>,
    /// `None` while no source tells of pauses.
    pub pauses: Option<NewPauses>,
    pub cycles: Vec<Event>,
    pub interruptions: Vec<Interruptions>,
    /// Whether a source tells of interruptions.
    pub follows_interruptions: bool,
    pub stacks: Vec<StackSample>,
    pub request_threads: Vec<ThreadUsage>,
}

#[derive(Default)]
pub struct Timeline {
    pub wall: WallClock,
    pauses: Track,
    pause_coverage: Coverage,
    cycles: Track,
    safepoints: Track,
    stalls: Track,
    stop_coverage: Coverage,
    cpu: VecDeque<CpuSample>,
}

impl Timeline {
    pub fn extend(&mut self, progress: Progress) {
        for sample in progress.cpu {
            self.add_cpu(sample);
        }
        match progress.pauses {
            Some(NewPauses { events, covered, complete }) => self.add_pauses(events, covered, complete),
            None => self.pause_coverage.interrupt(),
        }
        self.cycles.extend(progress.cycles);
        for interruptions in progress.interruptions {
            self.safepoints.extend(interruptions.safepoints);
            self.stalls.extend(interruptions.stalls);
            self.cycles.extend(interruptions.cycles);
            self.stop_coverage.extend(interruptions.covered, true);
        }
        if !progress.follows_interruptions {
            self.stop_coverage.interrupt();
        }
    }

    fn add_cpu(&mut self, sample: CpuSample) {
        let last = self.cpu.back().copied().unwrap_or_default();
        let (in_pauses, concurrent) = (sample.in_pauses.max(last.in_pauses), sample.concurrent.max(last.concurrent));
        self.cpu.push_back(CpuSample { at: sample.at.max(last.at), in_pauses, concurrent });
    }

    fn add_pauses(&mut self, pauses: impl IntoIterator<Item = Event>, covered: Period, complete: bool) {
        self.pauses.extend(pauses.into_iter().filter(|pause| pause.period.end > covered.start));
        self.pause_coverage.extend(covered, complete);
    }

    pub fn forget_until(&mut self, time: Nanos) {
        for track in [&mut self.pauses, &mut self.cycles, &mut self.safepoints, &mut self.stalls] {
            track.forget_until(time);
        }
        self.pause_coverage.forget_until(time);
        self.stop_coverage.forget_until(time);
        self.cpu.drain(..self.cpu.partition_point(|sample| sample.at < time));
    }

    /// Whether a short wait would tell more about a span that ends at `time`.
    pub fn will_reach(&self, time: Nanos) -> bool {
        self.pause_coverage.will_reach(time) || self.cpu.back().is_some_and(|sample| sample.at < time)
    }

    pub fn has_stops(&self) -> bool {
        self.stop_coverage.end().is_some()
    }

    /// How much GC fell inside `span`. `thread` is the name of the span's thread, if it has one.
    pub fn overlap(&self, span: Period, thread: Option<&str>) -> Overlap {
        let remembered = |track: &Track| span.start >= track.forgotten_until;
        let logged = |track: &Track| self.stop_coverage.of(span).filter(|_| remembered(track));
        let stalls_of =
            |thread: &str| Track::time_in(self.stalls.touching(span).filter(|stall| *stall.name == *thread), span);
        Overlap {
            length: span.length(),
            pauses: self.pause_coverage.of(span).filter(|_| remembered(&self.pauses)).map(|complete| {
                let sums = self.pauses.sums_in(span);
                PauseOverlap { time: sums.time, count: sums.count, exact: complete && sums.inexact == 0 }
            }),
            cpu_time: self
                .cpu_until(span.end)
                .zip(self.cpu_until(span.start))
                .map(|(end, start)| end.saturating_sub(start)),
            stall_time: logged(&self.stalls).and(thread).map(stalls_of),
            safepoint_time: logged(&self.safepoints).map(|_| self.safepoints.sums_in(span).time),
        }
    }

    /// GC CPU up to `time`, between two samples: that of pauses goes by the pauses, and the rest by the time.
    fn cpu_until(&self, time: Nanos) -> Option<Nanos> {
        let next = self.cpu.partition_point(|sample| sample.at < time);
        let after = self.cpu.get(next)?;
        let before = if after.at == time { after } else { self.cpu.get(next.checked_sub(1)?)? };
        let (gap, elapsed) = (Period { start: before.at, end: after.at }, Period { start: before.at, end: time });
        let by_time = |amount: Nanos| scale(amount, elapsed.length(), gap.length());
        let paused_in = |period: Period| self.pauses.sums_in(period).time;
        let in_pauses = match (after.in_pauses - before.in_pauses, paused_in(gap)) {
            (amount, 0) => by_time(amount),
            (amount, paused) => scale(amount, paused_in(elapsed), paused),
        };
        Some(before.in_pauses + before.concurrent + in_pauses + by_time(after.concurrent - before.concurrent))
    }
}

#[cfg(test)]
mod tests;
