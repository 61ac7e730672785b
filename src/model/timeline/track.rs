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

#[derive(Default)]
pub struct Track {
    events: VecDeque<Event>,
    longest: Nanos,
    /// Events that ended up to here may have been dropped.
    pub forgotten_until: Nanos,
}

impl Track {
    pub fn extend(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.add(event));
    }

    fn add(&mut self, event: Event) {
        if self.events.len() == MAX_EVENTS {
            self.forget_until(self.events[0].period.end);
        }
        self.longest = self.longest.max(event.period.length());
        let place = self.events.partition_point(|other| other.period.end <= event.period.end);
        self.events.insert(place, event);
    }

    pub fn forget_until(&mut self, time: Nanos) {
        self.events.drain(..self.events.partition_point(|event| event.period.end <= time));
        self.forgotten_until = self.forgotten_until.max(time);
    }

    pub fn touching(&self, span: Period) -> impl Iterator<Item = &Event> {
        let near = self
            .ending_after(span.start)
            .take_while(move |event| event.period.end.saturating_sub(self.longest) < span.end);
        near.filter(move |event| event.period.touches(span))
    }

    pub fn ending_after(&self, time: Nanos) -> impl Iterator<Item = &Event> {
        self.events.range(self.events.partition_point(|event| event.period.end <= time)..)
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
