//! Stop-the-world pauses, counted once whichever source reports them.

pub mod kinds;

use std::collections::BTreeMap;

use super::reading::{Collection, CollectorCounters, CollectorTotals};
use super::timeline::track::{Event, Period};
use super::{Nanos, seconds};

/// Upper bounds in seconds, from ZGC's pauses to a full collection of a large heap.
pub const BUCKETS: [f64; 15] =
    [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// Not cumulative; the last is for pauses above every bound.
    pub buckets: [u64; BUCKETS.len() + 1],
    pub count: u64,
    pub sum: Nanos,
}

#[derive(Default)]
struct Tally {
    histogram: Histogram,
    /// Every pause that began before this moment has been counted.
    counted_until: Nanos,
    /// How long the next pause to be counted had lasted when it was last seen under way.
    under_way_for: Nanos,
    /// Whether the last counters showed no pause that has yet to be counted.
    is_settled: bool,
}

#[derive(Default)]
pub struct PauseLedger {
    tallies: BTreeMap<&'static str, Tally>,
}

impl PauseLedger {
    pub fn histograms(&self) -> Vec<(&'static str, Histogram)> {
        self.tallies.iter().map(|(&gc, tally)| (gc, tally.histogram.clone())).collect()
    }

    /// Every pause that began before this moment has been counted.
    pub fn counted_until(&self) -> Option<Nanos> {
        self.tallies.values().map(|tally| tally.counted_until).min()
    }

    pub fn is_in_pause(&self) -> bool {
        self.tallies.values().any(|tally| tally.under_way_for > 0)
    }

    /// The counters hold the last pause's place, and only the count and total of any before it.
    pub fn add_counters(&mut self, gc: &'static str, counters: &CollectorCounters, read_at: Nanos) -> Vec<Event> {
        let tally = self.tallies.entry(gc).or_default();
        let count = counters.finished().saturating_sub(tally.histogram.count);
        let total = counters.time.saturating_sub(tally.histogram.sum);
        let last = counters.last_exit.checked_sub(counters.last_entry);
        if count > 0 && total < last.unwrap_or(0) / 2 && counters.time >= tally.histogram.sum {
            tally.is_settled = false;
            return Vec::new(); // Read between the JVM's writes of the exit time and of the total.
        }
        let end = counters.last_exit;
        let exact = |total: Nanos| Event::at(gc.into(), end.saturating_sub(total), end);
        let pauses = match (count, last.map(|last| last.min(total))) {
            (0, _) => Vec::new(),
            (1, _) => vec![exact(total)],
            (_, Some(last)) => vec![tally.missed(gc, count - 1, total - last, counters.last_entry), exact(last)],
            (_, None) => vec![tally.missed(gc, count, total, end)],
        };
        pauses.iter().for_each(|pause| tally.add(pause));
        tally.counted_until = if counters.in_progress() { counters.last_entry } else { read_at };
        tally.under_way_for = read_at.saturating_sub(tally.counted_until);
        tally.is_settled = !counters.in_progress();
        pauses
    }

    /// Takes word that the counters have not changed. Returns `false` if they must be read all the same.
    pub fn extend_quiet(&mut self, read_at: Nanos) -> bool {
        let is_quiet = self.tallies.values().all(|tally| tally.is_settled);
        if is_quiet {
            self.tallies.values_mut().for_each(|tally| tally.counted_until = read_at);
        }
        is_quiet
    }

    /// Counts a notification if it is the next in line. After a gap, [`Self::add_totals`] must catch up.
    pub fn add_notification(&mut self, collection: &Collection) -> Option<Event> {
        let gc = kinds::pause_bean(&collection.collector)?;
        let tally = self.tallies.entry(gc).or_default();
        let Collection { start, end, id, .. } = *collection;
        (id.checked_sub(1) == Some(tally.histogram.count)).then(|| {
            let pause = Event { exact: collection.placed, ..Event::at(gc.into(), start, end) };
            tally.add(&pause);
            tally.counted_until = end;
            pause
        })
    }

    /// Counts the pauses in a bean's totals that no notification has brought.
    pub fn add_totals(&mut self, totals: &CollectorTotals, read_at: Nanos) -> Option<Event> {
        let gc = kinds::pause_bean(&totals.name)?;
        let tally = self.tallies.entry(gc).or_default();
        let count = totals.count.saturating_sub(tally.histogram.count);
        let pause =
            (count > 0).then(|| tally.missed(gc, count, totals.time.saturating_sub(tally.histogram.sum), read_at));
        pause.iter().for_each(|pause| tally.add(pause));
        tally.counted_until = tally.counted_until.max(read_at);
        pause
    }
}

impl Tally {
    fn missed(&self, gc: &'static str, count: u64, total: Nanos, end: Nanos) -> Event {
        let period = Period { start: self.counted_until.min(end.saturating_sub(total)), end };
        Event { name: gc.into(), period, count, total, exact: false }
    }

    /// Pauses whose own lengths are unknown go into the bucket of their mean. A long one that was seen under way
    /// is kept apart, or short ones after it would hide it.
    fn add(&mut self, pause: &Event) {
        let bucket = |length: Nanos| BUCKETS.partition_point(|&bound| bound < seconds(length));
        let (mut count, mut total) = (pause.count, pause.total);
        let first = std::mem::take(&mut self.under_way_for);
        if first > total / count && first <= total {
            self.histogram.buckets[bucket(first)] += 1;
            (count, total) = (count - 1, total - first);
        }
        self.histogram.buckets[bucket(total / count)] += count;
        self.histogram.count += pause.count;
        self.histogram.sum = self.histogram.sum.saturating_add(pause.total);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(invocations: u64, time: Nanos, last_entry: Nanos, last_exit: Nanos) -> CollectorCounters {
        CollectorCounters { name: "Copy".into(), invocations, time, last_entry, last_exit }
    }

    fn shape(pauses: Vec<Event>) -> Vec<(Nanos, Nanos, u64, Nanos, bool)> {
        pauses
            .iter()
            .map(|pause| (pause.period.start, pause.period.end, pause.count, pause.total, pause.exact))
            .collect()
    }

    #[test]
    fn short_pauses_do_not_hide_a_long_one_that_was_seen_under_way() {
        let (mut ledger, ms) = (PauseLedger::default(), crate::model::MILLISECOND);
        ledger.add_counters("Copy", &counters(1, 0, 100 * ms, 0), 1250 * ms);
        assert!(ledger.is_in_pause() && !ledger.extend_quiet(1300 * ms));
        assert_eq!(ledger.counted_until(), Some(100 * ms));
        ledger.add_counters("Copy", &counters(3, 1220 * ms, 1330 * ms, 1340 * ms), 1350 * ms);
        assert!(!ledger.is_in_pause() && ledger.extend_quiet(1400 * ms));
        assert_eq!(ledger.counted_until(), Some(1400 * ms));
        let histogram = &ledger.histograms()[0].1;
        let above_a_second: u64 = histogram.buckets[BUCKETS.partition_point(|&bound| bound <= 1.0)..].iter().sum();
        assert_eq!((above_a_second, histogram.buckets.iter().sum::<u64>(), histogram.sum), (1, 3, 1220 * ms));
    }

    #[test]
    fn missed_pauses_keep_their_count_and_total() {
        let mut ledger = PauseLedger::default();
        assert_eq!(shape(ledger.add_counters("Copy", &counters(1, 10, 100, 110), 120)), [(100, 110, 1, 10, true)]);
        let pauses = ledger.add_counters("Copy", &counters(4, 45, 180, 200), 220);
        assert_eq!(shape(pauses), [(120, 180, 2, 15, false), (180, 200, 1, 20, true)]);
    }

    #[test]
    fn a_pause_counts_only_when_it_is_over_and_fully_written() {
        let mut ledger = PauseLedger::default();
        assert_eq!(ledger.add_counters("Copy", &counters(1, 0, 100, 0), 120), []);
        assert_eq!(ledger.add_counters("Copy", &counters(1, 0, 100, 150), 150), []);
        assert_eq!(shape(ledger.add_counters("Copy", &counters(1, 50, 100, 150), 170)), [(100, 150, 1, 50, true)]);
    }

    #[test]
    fn totals_and_notifications_never_count_a_pause_twice() {
        let mut ledger = PauseLedger::default();
        let notification =
            |id| Collection { collector: "Copy".into(), id, start: id * 100, end: id * 100 + 5, placed: true };
        let totals = |count| CollectorTotals { name: "Copy".into(), count, time: count * 5 };
        assert!(ledger.add_totals(&totals(3), 350).is_some());
        assert!(ledger.add_notification(&notification(3)).is_none());
        assert!(ledger.add_notification(&notification(4)).is_some());
        assert!(ledger.add_notification(&notification(6)).is_none());
        assert_eq!(ledger.add_totals(&totals(6), 650).unwrap().count, 2);
        let (_, histogram) = &ledger.histograms()[0];
        assert_eq!((histogram.count, histogram.sum), (6, 30));
    }

    #[test]
    fn cycles_and_unknown_beans_are_no_pauses() {
        let mut ledger = PauseLedger::default();
        for name in ["ZGC", "ZGC Major Cycles", "Shenandoah Cycles", "ConcurrentMarkSweep", "Novel Pauses"] {
            assert!(ledger.add_totals(&CollectorTotals { name: name.into(), count: 1, time: 9 }, 10).is_none());
        }
        assert!(ledger.histograms().is_empty());
    }
}
