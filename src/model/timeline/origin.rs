//! Where a JVM's time 0 lies on the monotonic clock.

use crate::model::{MILLISECOND, Nanos};

/// How long a JVM may take between reading a time and storing it. It can be preempted or throttled meanwhile.
const STORE_DELAY: Nanos = 250 * MILLISECOND;
/// The error in the JVM's start time, which it gives in whole milliseconds.
const ROUNDING: Nanos = 2 * MILLISECOND;

/// The JVM's start on the wall clock gives it to a millisecond, unless that clock has stepped since. But an event
/// cannot be later than the read that found it, nor much earlier than a read that did not.
#[derive(Clone, Copy)]
pub struct Origin {
    by_wall_clock: Option<Nanos>,
    earliest: Nanos,
    latest: Nanos,
    /// When the last read began, and the newest time in it.
    previous: Option<(Nanos, Nanos)>,
}

impl Origin {
    pub fn new(by_wall_clock: Option<Nanos>, earliest: Nanos) -> Self {
        Self { by_wall_clock, earliest, latest: Nanos::MAX, previous: None }
    }

    pub fn learn_start(&mut self, by_wall_clock: impl FnOnce() -> Option<Nanos>) {
        self.by_wall_clock = self.by_wall_clock.or_else(by_wall_clock);
    }

    /// Takes the newest time in a read of the JVM's own state.
    pub fn saw(&mut self, newest: Nanos, read_began: Nanos, read_ended: Nanos) {
        if let Some((previous_read, previous_newest)) = self.previous
            && newest > previous_newest
        {
            self.earliest = self.earliest.max(previous_read.saturating_sub(newest.saturating_add(STORE_DELAY)));
        }
        self.previous = Some((read_began, newest));
        self.was_told(newest, read_ended);
    }

    /// Takes a time from a message, which may have been long under way.
    pub fn was_told(&mut self, time: Nanos, arrived: Nanos) {
        self.latest = self.latest.min(arrived.saturating_sub(time));
    }

    pub fn wall_clock_holds(&self) -> bool {
        self.by_wall_clock.is_some_and(|start| (self.earliest..=self.latest.saturating_add(ROUNDING)).contains(&start))
    }

    pub fn get(&self) -> Nanos {
        self.by_wall_clock.filter(|_| self.wall_clock_holds()).map_or(self.latest, |start| start.min(self.latest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    #[test]
    fn the_wall_clock_is_believed_only_while_the_reads_agree() {
        let truth = 100 * SECOND;
        for (by_wall_clock, expected) in
            [(truth, truth), (truth - 60 * SECOND, truth + 7), (truth + 60 * SECOND, truth + 7)]
        {
            let mut origin = Origin::new(Some(by_wall_clock), 0);
            origin.saw(SECOND, truth + 2 * SECOND, truth + 2 * SECOND);
            origin.saw(2 * SECOND + 50, truth + 2 * SECOND + 56, truth + 2 * SECOND + 57);
            assert_eq!(origin.get(), expected);
        }
    }
}
