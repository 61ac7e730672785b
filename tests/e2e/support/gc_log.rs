//! The JVM's own account of its pauses, from a log that it is started with. Needs JDK 9 or newer.

use std::fs;
use std::ops::Range;

use regex::Regex;
use rustix::time::{ClockId, clock_gettime};
use tempfile::TempDir;

use super::{otlp, scratch};

pub struct GcLog(TempDir);

impl GcLog {
    pub fn new() -> GcLog {
        GcLog(scratch())
    }

    pub fn flag(&self) -> String {
        format!("-Xlog:gc,gc+phases:file={}/gc.log:timenanos:filecount=0", self.0.path().display())
    }

    /// In nanoseconds since the epoch, like the other events.
    pub fn pauses(&self) -> Vec<Range<u64>> {
        self.events(r"GC\(\d+\) (?:[yYO]: )?Pause .*")
    }

    pub fn stalls_of(&self, thread: &str) -> Vec<Range<u64>> {
        self.events(&format!(r"Allocation Stall \({thread}\)"))
    }

    /// A line is stamped on the monotonic clock when its event ends, and gives the event's length.
    fn events(&self, pattern: &str) -> Vec<Range<u64>> {
        let line = Regex::new(&format!(r"(?m)^\[(\d+)ns\] {pattern} (\d+)[.,](\d{{3}})ms$")).unwrap();
        let (log, offset) = (fs::read_to_string(self.0.path().join("gc.log")).unwrap(), wall_offset());
        let events = line.captures_iter(&log).map(|line| {
            let [stamp, millis, micros] = line.extract().1.map(|number| number.parse::<u64>().unwrap());
            stamp + offset - (millis * 1000 + micros) * 1000..stamp + offset
        });
        events.collect()
    }
}

/// Being descheduled between the two readings can only add to their difference.
fn wall_offset() -> u64 {
    let difference = |_| {
        let monotonic = clock_gettime(ClockId::Monotonic);
        otlp::now() - (monotonic.tv_sec as u64 * otlp::SECOND + monotonic.tv_nsec as u64)
    };
    (0..10).map(difference).min().unwrap()
}

/// How much of `events` lies inside `span`.
pub fn seconds_inside(events: &[Range<u64>], span: &Range<u64>) -> f64 {
    let shared = |event: &Range<u64>| event.end.min(span.end).saturating_sub(event.start.max(span.start));
    events.iter().map(shared).sum::<u64>() as f64 / 1e9
}
