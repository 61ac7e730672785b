//! When the passive sources are read, and how deeply.

use crate::model::{MILLISECOND, Nanos, SECOND};
use crate::source::interface::Depth;

/// How long pauses are read at the quick pace after one was missed.
const HURRY_FOR: Nanos = 20 * SECOND;

/// The time between rounds of each depth.
#[derive(Clone, Copy)]
pub struct Pace {
    /// Time between reads of pauses. Short, because the counters hold only the last pause.
    pauses: Nanos,
    /// Whether `pauses` holds always. If not, it holds only while pauses are long or are being missed, since waking up
    /// is most of what such a round costs.
    always_follows_pauses: bool,
    gc_cpu: Nanos,
    /// Time between snapshots. Not too short, because the kernel goes through every thread to read the process's clock.
    snapshot: Nanos,
    scan: Nanos,
}

impl Pace {
    pub fn for_metrics(scan: Nanos) -> Self {
        let snapshot = 800 * MILLISECOND;
        Self { pauses: 100 * MILLISECOND, always_follows_pauses: false, gc_cpu: snapshot, snapshot, scan }
    }

    pub fn for_timeline(scan: Nanos) -> Self {
        Self {
            pauses: 20 * MILLISECOND,
            always_follows_pauses: true,
            gc_cpu: 200 * MILLISECOND,
            ..Self::for_metrics(scan)
        }
    }

    /// For a JVM whose end matters. A thread's clock goes with the thread, and what it used since the last round is lost.
    pub fn for_whole_run(scan: Nanos) -> Self {
        let quick = 40 * MILLISECOND;
        Self { pauses: quick, always_follows_pauses: false, gc_cpu: quick, snapshot: quick, scan }
    }
}

/// How pauses stood after the last round.
#[derive(Clone, Copy, Default)]
pub struct PauseState {
    /// Whether a passive source supplies them, so that reading it more often would help.
    pub are_read: bool,
    pub is_under_way: bool,
    pub were_missed: bool,
}

pub struct Pacing {
    pace: Pace,
    /// `None` while pauses need no rounds of their own.
    next_pauses: Option<Nanos>,
    next_gc_cpu: Nanos,
    next_snapshot: Nanos,
    next_scan: Nanos,
    hurry_until: Option<Nanos>,
}

impl Pacing {
    pub fn new(pace: Pace, now: Nanos) -> Self {
        Self { pace, next_pauses: None, next_gc_cpu: now, next_snapshot: now, next_scan: now, hurry_until: None }
    }

    /// The deepest round that is due.
    pub fn due(&self, now: Nanos) -> Option<Depth> {
        self.deadlines().filter(|&(_, deadline)| now >= deadline).map(|(depth, _)| depth).max()
    }

    pub fn next_round(&self) -> Nanos {
        self.deadlines().map(|(_, deadline)| deadline).fold(self.next_scan, Nanos::min)
    }

    /// Notes a round that began at `began`. It also does for all shallower ones.
    pub fn finish(&mut self, depth: Depth, began: Nanos, pauses: PauseState) {
        if depth >= Depth::GcCpu {
            self.next_gc_cpu = began + self.pace.gc_cpu;
        }
        if depth >= Depth::Snapshot {
            self.next_snapshot = began + self.pace.snapshot;
        }
        // A scan out of turn leaves the schedule as it is, so that windows keep their length.
        if depth == Depth::Scan && began >= self.next_scan {
            self.next_scan = began + self.pace.scan;
        }
        if pauses.were_missed {
            self.hurry_until = Some(began + HURRY_FOR);
        }
        let is_hurried = pauses.is_under_way || self.hurry_until.is_some_and(|until| began < until);
        let follows_pauses = pauses.are_read && (self.pace.always_follows_pauses || is_hurried);
        self.next_pauses = follows_pauses.then_some(began + self.pace.pauses);
    }

    fn deadlines(&self) -> impl Iterator<Item = (Depth, Nanos)> {
        let regular =
            [(Depth::GcCpu, self.next_gc_cpu), (Depth::Snapshot, self.next_snapshot), (Depth::Scan, self.next_scan)];
        regular.into_iter().chain(self.next_pauses.map(|deadline| (Depth::Pauses, deadline)))
    }
}
