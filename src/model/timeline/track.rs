//! Events of one kind in the order of their ends, bounded in number and searchable by time.

use std::collections::VecDeque;

use crate::model::Nanos;
use crate::text::Text;

/// The most events that a track keeps. A busy ZGC pauses hundreds of times a second, and then gets a shorter timeline.
const MAX_EVENTS: usize = 50_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub start: Nanos,
    pub end: Nanos,
}

impl Period {
    pub fn length(self) -> Nanos {
        self.end.saturating_sub(self.start)
    }

    pub fn shared_with(self, other: Self) -> Nanos {
        self.end.min(other.end).saturating_sub(self.start.max(other.start))
    }

    /// Periods that only meet at their ends do not touch, but an instant inside a period does.
    pub fn touches(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// One event at its known place, or `count` events lasting `total` somewhere in `period`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: Text,
    pub period: Period,
    pub count: u64,
    pub total: Nanos,
    pub exact: bool,
    /// HotSpot's name for what set off a collection, where that was seen.
    pub cause: Option<Text>,
}

impl Event {
    pub fn at(name: Text, start: Nanos, end: Nanos) -> Self {
        let period = Period { start: start.min(end), end };
        Self { name, period, count: 1, total: period.length(), exact: true, cause: None }
    }

    /// Events without a known place are taken to be spread evenly.
    pub fn time_in(&self, span: Period) -> Nanos {
        scale(self.total, self.period.shared_with(span), self.period.length())
    }

    pub fn count_in(&self, span: Period) -> u64 {
        scale(self.count, self.period.shared_with(span), self.period.length()).max(1)
    }
}

/// `amount` times `part` over `whole`.
pub fn scale(amount: u64, part: Nanos, whole: Nanos) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
}

/// What some events come to. The sums wrap, so that a difference of two is right however long the JVM has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    pub time: Nanos,
    pub count: u64,
    /// How many of the events have no known place.
    pub inexact: u64,
}

impl Sums {
    fn of(event: &Event, span: Period) -> Self {
        Self { time: event.time_in(span), count: event.count_in(span), inexact: u64::from(!event.exact) }
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            time: operation(self.time, other.time),
            count: operation(self.count, other.count),
            inexact: operation(self.inexact, other.inexact),
        }
    }
}

struct Entry {
    event: Event,
    /// The earliest start of this event and all later ones.
    earliest_start: Nanos,
    /// Of all the events before this one.
    sums_before: Sums,
}

impl Entry {
    fn sums_through(&self) -> Sums {
        self.sums_before.combine(Sums::of(&self.event, self.event.period), u64::wrapping_add)
    }
}

#[derive(Default)]
pub struct Track {
    entries: VecDeque<Entry>,
    /// Events that ended up to here may have been dropped.
    pub forgotten_until: Nanos,
}

impl Track {
    pub fn extend(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.add(event));
    }

    fn add(&mut self, event: Event) {
        if self.entries.len() == MAX_EVENTS {
            self.forget_until(self.entries[0].event.period.end);
        }
        let (place, start) = (self.first_ending_after(event.period.end), event.period.start);
        let earliest_start = self.entries.get(place).map_or(start, |next| next.earliest_start.min(start));
        self.entries.insert(place, Entry { event, earliest_start, sums_before: Sums::default() });
        for earlier in self.entries.range_mut(..place).rev().take_while(|earlier| earlier.earliest_start > start) {
            earlier.earliest_start = start;
        }
        for place in place.max(1)..self.entries.len() {
            self.entries[place].sums_before = self.entries[place - 1].sums_through();
        }
    }

    pub fn forget_until(&mut self, time: Nanos) {
        self.entries.drain(..self.first_ending_after(time));
        self.forgotten_until = self.forgotten_until.max(time);
    }

    fn first_ending_after(&self, time: Nanos) -> usize {
        self.entries.partition_point(|entry| entry.event.period.end <= time)
    }

    pub fn touching(&self, span: Period) -> impl Iterator<Item = &Event> {
        let later = self.entries.range(self.first_ending_after(span.start)..);
        let near = later.take_while(move |entry| entry.earliest_start < span.end);
        near.map(|entry| &entry.event).filter(move |event| event.period.touches(span))
    }

    pub fn ending_after(&self, time: Nanos) -> impl Iterator<Item = &Event> {
        self.entries.range(self.first_ending_after(time)..).map(|entry| &entry.event)
    }

    /// What the events come to inside `span`. Only those at its two ends are looked at, so a long span costs no more
    /// than a short one.
    pub fn sums_in(&self, span: Period) -> Sums {
        let (mut sums, mut place) = (Sums::default(), self.first_ending_after(span.start));
        while let Some(entry) = self.entries.get(place).filter(|entry| entry.earliest_start < span.end) {
            if entry.earliest_start > span.start && entry.event.period.end < span.end {
                // This event and all that end before the span does are wholly inside it.
                place = self.first_ending_after(span.end - 1);
                let inside = self.entries[place - 1].sums_through().combine(entry.sums_before, u64::wrapping_sub);
                sums = sums.combine(inside, u64::saturating_add);
                continue;
            }
            if entry.event.period.touches(span) {
                sums = sums.combine(Sums::of(&entry.event, span), u64::saturating_add);
            }
            place += 1;
        }
        Sums { time: sums.time.min(span.length()), ..sums }
    }

    pub fn time_in<'a>(events: impl Iterator<Item = &'a Event>, span: Period) -> Nanos {
        events.fold(0, |sum: Nanos, event| sum.saturating_add(event.time_in(span))).min(span.length())
    }
}

/// The periods for which a track is known to hold every event that its source can see.
#[derive(Default)]
pub struct Coverage {
    /// Each with whether its source sees every kind of event.
    periods: VecDeque<(Period, bool)>,
    /// Whether a source is still extending the last period.
    live: bool,
}

impl Coverage {
    pub fn extend(&mut self, period: Period, complete: bool) {
        self.live = true;
        let covered_until = self.end().unwrap_or(0);
        match self.periods.back_mut() {
            _ if period.end <= covered_until => {}
            Some((last, last_complete)) if period.start <= last.end && *last_complete == complete => {
                last.end = period.end
            }
            _ => self.periods.push_back((Period { start: period.start.max(covered_until), end: period.end }, complete)),
        }
    }

    /// Notes that the source has gone, so that nobody waits for it.
    pub fn interrupt(&mut self) {
        self.live = false;
    }

    pub fn end(&self) -> Option<Nanos> {
        self.periods.back().map(|(period, _)| period.end)
    }

    /// Whether waiting would bring the coverage up to `time`.
    pub fn will_reach(&self, time: Nanos) -> bool {
        self.live && self.end().is_some_and(|end| end < time)
    }

    /// `None` if part of `span` is not covered; else whether all of it is complete.
    pub fn of(&self, span: Period) -> Option<bool> {
        let (mut reached, mut all_complete) = (span.start, true);
        for &(period, complete) in
            self.periods.iter().filter(|(period, _)| period.end > span.start || period.contains(span))
        {
            if period.start > reached {
                break;
            }
            (reached, all_complete) = (period.end, all_complete && complete);
            if reached >= span.end {
                return Some(all_complete);
            }
        }
        None
    }

    pub fn forget_until(&mut self, time: Nanos) {
        self.periods.retain(|(period, _)| period.end > time);
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn running_sums_equal_a_walk_over_every_event(
        events in proptest::collection::vec((0..200u64, 0..30u64, 0..4u64, proptest::bool::ANY), 0..40),
        (start, length, forgotten) in (0..220u64, 0..220u64, 0..50u64),
    ) {
        let event = |(start, length, count, exact)| Event { count, exact, total: length / 8, ..Event::at("e".into(), start, start + length) };
        let (events, span) = (Vec::from_iter(events.into_iter().map(event)), Period { start, end: start + length });
        let mut track = Track::default();
        track.extend(events.clone());
        track.forget_until(forgotten);
        let touching = || events.iter().filter(|event| event.period.end > forgotten && event.period.touches(span));
        let expected = Sums {
            time: Track::time_in(touching(), span),
            count: touching().map(|event| event.count_in(span)).sum(),
            inexact: touching().filter(|event| !event.exact).count() as u64,
        };
        proptest::prop_assert_eq!((track.sums_in(span), track.touching(span).count()), (expected, touching().count()));
    }
}
