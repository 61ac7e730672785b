//! What a source implements. Neither kind retries or logs: an error is its status, and the observer calls it again later.

use crate::model::Nanos;
use crate::model::fact::Report;
use crate::model::needs::Needs;
use crate::problem::Problem;

/// How much a round of passive reading covers. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Only whether a pause has begun or ended. Up to 50 times a second, so it must cost next to nothing.
    Pauses,
    /// What GC CPU is made of, for the timeline.
    GcCpu,
    /// All that is cheap to read, for a snapshot. About once a second.
    Snapshot,
    /// What costs more with every thread. Once an `--interval`.
    Scan,
}

/// A source that only reads. It costs the JVM nothing and never waits on it, so all of them share one thread.
pub trait PassiveSource: Send {
    fn read(&mut self, depth: Depth, needs: &Needs, now: Nanos) -> Result<Report, Problem>;
}

/// Sends a report to the core at once.
pub type Reporter<'a> = &'a dyn Fn(Report);

/// A source that asks the JVM. It may be held up by it, so it runs on a worker thread.
pub trait ActiveSource: Send {
    /// Does what is due, and returns when more will be. It may be called sooner, as when the needs change.
    fn step(&mut self, needs: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem>;
}
