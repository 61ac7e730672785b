//! Where wall-clock times lie on the monotonic clock, across steps of the wall clock.

use super::track::Period;
use crate::model::{MILLISECOND, Nanos};

const MAX_ERAS: usize = 16;

/// A stretch of monotonic time with one offset to the wall clock. Eras overlap where the moment of a step is unsure.
struct Era {
    period: Period,
    offset: i64,
}

#[derive(Default)]
pub struct WallClock {
    eras: Vec<Era>,
}

impl WallClock {
    pub fn observe(&mut self, now: Nanos, offset: i64) {
        let last_seen = self.eras.last_mut().map(|era| std::mem::replace(&mut era.period.end, now));
        if self.eras.last().is_none_or(|era| era.offset.abs_diff(offset) > MILLISECOND / 4) {
            self.eras.drain(..self.eras.len().saturating_sub(MAX_ERAS - 1));
            self.eras.push(Era { period: Period { start: last_seen.unwrap_or(0), end: now }, offset });
        }
    }

    /// Places a span by its start and length, as SDKs time it. After a step back some wall times occur twice; the
    /// later place is then given, with `false`.
    pub fn place(&self, span: Period) -> Option<(Period, bool)> {
        let length = span.end.checked_sub(span.start)?;
        let mut starts = self.eras.iter().rev().filter_map(|era| {
            let start = span.start.checked_add_signed(era.offset.checked_neg()?)?;
            (era.period.start..=era.period.end).contains(&start).then_some(start)
        });
        let start = starts.next()?;
        Some((Period { start, end: start.checked_add(length)? }, starts.next().is_none()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    fn stepped_at_100s(step: i64) -> impl Fn(u64) -> Option<(u64, bool)> {
        let mut clock = WallClock::default();
        for (now, offset) in [(100, 1_000), (101, 1_000 + step), (200, 1_000 + step)] {
            clock.observe(now * SECOND, offset * SECOND as i64);
        }
        move |wall| {
            clock
                .place(Period { start: wall * SECOND, end: wall * SECOND + 5 })
                .map(|(at, sure)| (at.start / SECOND, sure))
        }
    }

    #[test]
    fn spans_from_either_side_of_a_step_forward_find_their_place() {
        let place = stepped_at_100s(3_600);
        assert_eq!([place(1_050), place(4_750), place(2_000)], [Some((50, true)), Some((150, true)), None]);
    }

    #[test]
    fn times_that_a_step_back_repeats_are_unsure() {
        let place = stepped_at_100s(-10);
        assert_eq!(
            [place(1_050), place(1_095), place(1_150)],
            [Some((50, true)), Some((105, false)), Some((160, true))]
        );
    }
}
