//! Readings are stamped on the monotonic clock, and meet the wall clock only on their way out.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

use crate::model::{Nanos, SECOND};

/// The monotonic time. Whatever decides by the time takes one of these, so that tests can move it.
pub trait Clock: Send + Sync {
    fn now(&self) -> Nanos;
}

pub type SharedClock = Arc<dyn Clock>;

struct Monotonic;

impl Clock for Monotonic {
    fn now(&self) -> Nanos {
        now()
    }
}

pub fn monotonic() -> SharedClock {
    Arc::new(Monotonic)
}

fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as Nanos * SECOND + time.tv_nsec as Nanos
}

pub fn now() -> Nanos {
    read(ClockId::Monotonic)
}

pub fn own_cpu() -> Nanos {
    read(ClockId::ProcessCPUTime)
}

pub fn own_thread_cpu() -> Nanos {
    read(ClockId::ThreadCPUTime)
}

/// What to add to a monotonic time to get nanoseconds since the epoch. It changes when the wall clock steps.
pub fn wall_offset() -> i64 {
    let measure = |_| {
        let (before, wall, after) = (now(), SystemTime::now(), now());
        let since_epoch = nanos(wall.duration_since(UNIX_EPOCH).unwrap_or_default());
        (after - before, since_epoch as i64 - before.midpoint(after) as i64)
    };
    // The quickest of a few, because being preempted between the clocks would look like a step.
    (0..3).map(measure).min().map_or(0, |(_, offset)| offset)
}

pub fn to_wall(time: Nanos) -> Nanos {
    time.saturating_add_signed(wall_offset())
}

pub fn from_wall(since_epoch: Nanos) -> Nanos {
    since_epoch.saturating_add_signed(-wall_offset())
}

/// Converts a start time from `/proc`, which is in ticks since boot, time in suspend included.
pub fn from_boot_ticks(ticks: u64) -> Nanos {
    let age = read(ClockId::Boottime).saturating_sub(ticks * (SECOND / rustix::param::clock_ticks_per_second()));
    now().saturating_sub(age)
}

pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}

pub fn until(deadline: Nanos) -> Duration {
    Duration::from_nanos(deadline.saturating_sub(now()))
}

/// A clock that moves only when a test moves it.
#[cfg(test)]
#[derive(Default)]
pub struct FakeClock(std::sync::atomic::AtomicU64);

#[cfg(test)]
impl FakeClock {
    pub fn advance_to(&self, time: Nanos) {
        self.0.fetch_max(time, std::sync::atomic::Ordering::Relaxed);
    }
}

#[cfg(test)]
impl Clock for FakeClock {
    fn now(&self) -> Nanos {
        self.0.load(std::sync::atomic::Ordering::Relaxed)
    }
}
