//! The one arbiter of pauses. It feeds both the histogram and the timeline, from whichever source leads.

use std::collections::BTreeMap;

use super::pause_tally::Tally;
use crate::model::fact::{LoggedPause, Pauses, SeenPauses};
use crate::model::histogram::Histogram;
use crate::model::ranking::Source;
use crate::model::timeline::NewPauses;
use crate::model::timeline::track::{Event, Period};
use crate::model::{Nanos, collectors};
use crate::text::Text;

const UNKNOWN_CAUSE: &str = "unknown";
/// How often in a row the totals must show pauses that the log lacks, before it counts as silent. Once can be a race.
const UNLOGGED_LIMIT: u32 = 2;

/// The source whose pauses are counted.
struct Lead {
    source: Source,
    labels: Vec<&'static str>,
    /// The period for which it has told of every pause. `None` until it has told of any period.
    covered: Option<Period>,
    /// Whether its pauses come without numbers, so that only another source can tell how many came before.
    lacks_totals: bool,
    /// Whether pauses may be missing, which only totals can make up for.
    is_behind: bool,
}

/// Each collector's label, count and time, from a source that does not lead.
struct Totals {
    collectors: Vec<(&'static str, u64, Nanos)>,
    read_at: Nanos,
}

#[derive(Default)]
pub struct PauseArbiter {
    tallies: BTreeMap<&'static str, Tally>,
    lead: Option<Lead>,
    /// Totals that wait for the log to reach the time at which they were read.
    waiting: Option<Totals>,
    new_events: Vec<Event>,
    /// How often the totals have shown pauses that the log lacks, since it last told of one.
    unlogged_in_a_row: u32,
    last_unlogged_pause: Option<Nanos>,
}

impl PauseArbiter {
    /// Takes what `source` has seen. `supplier` is the best source of pauses at present.
    pub fn add(&mut self, source: Source, pauses: Pauses, supplier: Option<Source>) {
        if Some(source) != supplier {
            if self.waiting.is_none() && self.lead.as_ref().is_some_and(|lead| lead.lacks_totals) {
                self.waiting = totals_in(&pauses.seen);
            }
            return;
        }
        let earlier = self.lead.take().filter(|lead| lead.source == source);
        let mut lead = Lead {
            source,
            labels: pauses.labels,
            covered: earlier.as_ref().and_then(|lead| lead.covered),
            lacks_totals: matches!(pauses.seen, SeenPauses::Logged { .. }),
            // A source that takes over with single pauses has no count to begin from.
            is_behind: earlier.is_none_or(|lead| lead.is_behind),
        };
        for &label in &lead.labels {
            self.tally(label);
        }
        self.count(&mut lead, pauses.seen);
        self.lead = Some(lead);
    }

    /// Ends the lead of a source that is no longer the `supplier`.
    pub fn follow(&mut self, supplier: Option<Source>) {
        if self.lead.as_ref().map(|lead| lead.source) != supplier {
            self.lead = None;
            self.waiting = None;
        }
    }

    /// The histograms that the leading source keeps current. Any other would stand still, and so is left out.
    pub fn histograms(&self) -> Vec<(&'static str, Histogram)> {
        self.led_tallies().map(|(label, tally)| (label, tally.histogram().clone())).collect()
    }

    /// The young and full collections by cause.
    pub fn causes(&self) -> BTreeMap<Text, u64> {
        let mut causes = BTreeMap::<Text, u64>::new();
        for (_, tally) in self.led_tallies().filter(|(label, _)| collectors::is_whole_collection(label)) {
            let unknown = tally.histogram().count.saturating_sub(tally.causes().values().sum());
            *causes.entry(UNKNOWN_CAUSE.into()).or_default() += unknown;
            for (cause, count) in tally.causes() {
                *causes.entry(cause.clone()).or_default() += count;
            }
        }
        causes
    }

    /// When the log was last found to have fallen silent while pauses went on.
    pub fn last_unlogged_pause(&self) -> Option<Nanos> {
        self.last_unlogged_pause
    }

    /// Whether the leading source is blind to some kinds of pause.
    pub fn is_incomplete(&self) -> bool {
        self.lead.as_ref().is_some_and(|lead| collectors::misses_pauses(&lead.labels))
    }

    pub fn is_in_pause(&self) -> bool {
        self.led_tallies().any(|(_, tally)| tally.is_in_pause())
    }

    pub fn needs_totals(&self) -> bool {
        self.lead.as_ref().is_some_and(|lead| lead.is_behind)
    }

    /// The pauses counted since the last call. `None` while no source tells of pauses.
    pub fn take_new(&mut self) -> Option<NewPauses> {
        let events = std::mem::take(&mut self.new_events);
        Some(NewPauses { events, covered: self.lead.as_ref()?.covered?, complete: !self.is_incomplete() })
    }

    fn count(&mut self, lead: &mut Lead, seen: SeenPauses) {
        match seen {
            SeenPauses::Counters { collectors, read_at } => {
                for (label, counters) in &collectors {
                    let events = self.tally(label).add_counters(counters, read_at);
                    self.new_events.extend(events);
                }
                lead.is_behind = false;
                lead.cover_until(collectors.iter().map(|(label, _)| self.tallies[label].counted_until()).min());
            }
            SeenPauses::Totals { collectors, read_at } => {
                for (label, count, time) in collectors::pause_totals(&collectors) {
                    let event = self.tally(label).add_totals(count, time, read_at);
                    self.new_events.extend(event);
                }
                lead.is_behind = false;
                lead.cover_until(Some(read_at));
            }
            SeenPauses::Numbered { collections, complete_until } => {
                for collection in &collections {
                    let Some(label) = collectors::pause_bean(&collection.collector) else { continue };
                    lead.is_behind |= self.tally(label).is_behind(collection);
                    let event = self.tally(label).add_numbered(collection);
                    self.new_events.extend(event);
                }
                lead.cover_until(complete_until.filter(|_| !lead.is_behind));
            }
            SeenPauses::Logged { pauses, covered } => {
                for pause in pauses {
                    self.reconcile_before(pause.event.period.start, lead);
                    self.count_logged(pause);
                }
                self.reconcile_before(covered.end, lead);
                lead.covered = Some(covered);
            }
        }
    }

    fn count_logged(&mut self, LoggedPause { event, parts }: LoggedPause) {
        self.unlogged_in_a_row = 0;
        let mut is_new = false;
        for (label, length) in parts {
            is_new |= self.tally(label).add_logged(&event, length);
        }
        if is_new {
            self.new_events.push(event);
        }
    }

    /// Applies the waiting totals if they were read before `time`, up to which the log has been counted.
    fn reconcile_before(&mut self, time: Nanos, lead: &mut Lead) {
        let Some(totals) = self.waiting.take_if(|totals| totals.read_at < time) else { return };
        let mut all_fitted = true;
        for (label, count, total) in totals.collectors {
            if self.tally(label).counted_until() > totals.read_at {
                all_fitted = false;
                continue;
            }
            // While the lead is behind, these are the pauses from before the log began.
            let unlogged = self.tally(label).reconcile(count, total, totals.read_at);
            if let Some(pauses) = unlogged.filter(|_| !lead.is_behind) {
                self.note_unlogged(pauses);
            }
        }
        lead.is_behind &= !all_fitted;
    }

    fn note_unlogged(&mut self, pauses: Event) {
        self.unlogged_in_a_row += 1;
        if self.unlogged_in_a_row >= UNLOGGED_LIMIT {
            self.last_unlogged_pause = Some(pauses.period.end);
        }
        self.new_events.push(pauses);
    }

    fn tally(&mut self, label: &'static str) -> &mut Tally {
        self.tallies.entry(label).or_insert_with(|| Tally::new(label))
    }

    fn led_tallies(&self) -> impl Iterator<Item = (&'static str, &Tally)> {
        self.lead.iter().flat_map(|lead| &lead.labels).map(|&label| (label, &self.tallies[label]))
    }
}

impl Lead {
    fn cover_until(&mut self, time: Option<Nanos>) {
        if let Some(end) = time {
            let covered = self.covered.get_or_insert(Period { start: end, end });
            covered.end = covered.end.max(end);
        }
    }
}

fn totals_in(seen: &SeenPauses) -> Option<Totals> {
    match seen {
        SeenPauses::Counters { collectors, read_at } => {
            let totals = collectors.iter().map(|(label, counters)| (*label, counters.finished(), counters.time));
            Some(Totals { collectors: totals.collect(), read_at: *read_at })
        }
        SeenPauses::Totals { collectors, read_at } => {
            Some(Totals { collectors: collectors::pause_totals(collectors).collect(), read_at: *read_at })
        }
        SeenPauses::Numbered { .. } | SeenPauses::Logged { .. } => None,
    }
}
