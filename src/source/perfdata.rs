//! The counters file as a source: pauses, safepoints, and counts of threads, classes and compilations.

use std::sync::Arc;

use super::interface::{Depth, PassiveSource};
use crate::model::fact::{Fact, Pauses, Report, SeenPauses};
use crate::model::needs::Needs;
use crate::model::reading::{CollectorCounters, Counters, VmOperations};
use crate::model::{Nanos, SECOND, collectors};
use crate::problem::{Problem, Reason};
use crate::target::Target;
use crate::target::counters::CountersFile;

const VALID_FOR: Nanos = 10 * SECOND;

type Labelled = Vec<(&'static str, CollectorCounters)>;

pub struct PerfdataSource {
    target: Arc<Target>,
    /// `None` after a failure, so that the file is looked for afresh.
    file: Option<CountersFile>,
    /// The last reading that was believed.
    last: Counters,
}

impl PerfdataSource {
    pub fn new(target: Arc<Target>) -> Self {
        Self { target, file: None, last: Counters::default() }
    }
}

impl PassiveSource for PerfdataSource {
    fn read(&mut self, depth: Depth, _: &Needs, now: Nanos) -> Result<Report, Problem> {
        if depth == Depth::Pauses && self.file.as_ref().is_some_and(CountersFile::pauses_stand_still) {
            let unchanged = collectors::pause_counters(&self.last).map(|collectors| pauses(collectors, now));
            return Ok(Report::facts(Vec::from_iter(unchanged), now + VALID_FOR));
        }
        let mut file = self.file.take().map_or_else(|| CountersFile::open(&self.target), Ok)?;
        let counters = file.read()?;
        if has_fallen(&self.last, &counters) {
            return Err(Reason::InvalidCountersFile.because("a count in it has fallen"));
        }
        let mut facts = vec![Fact::Activity(counters.activity), Fact::WarmUpWork(counters.warm_up_work)];
        facts.extend(counters.safepoints.map(Fact::Safepoints));
        if let Some(collectors) = collectors::pause_counters(&counters) {
            facts.extend(vm_operations(&counters, &collectors).map(Fact::VmOperations));
            facts.push(pauses(collectors, counters.read_at));
        }
        // The JVM writes its properties late in its start, after any Java agent has run.
        if depth >= Depth::Snapshot {
            facts.extend(file.runtime().map(Fact::Runtime));
        }
        (self.file, self.last) = (Some(file), counters);
        Ok(Report::up(facts, now + VALID_FOR))
    }
}

fn pauses(collectors: Labelled, read_at: Nanos) -> Fact {
    let labels = collectors.iter().map(|(label, _)| *label).collect();
    Fact::Pauses(Pauses { labels, seen: SeenPauses::Counters { collectors, read_at } })
}

fn vm_operations(counters: &Counters, collectors: &Labelled) -> Option<VmOperations> {
    let each = || collectors.iter().map(|(_, collector)| collector);
    Some(VmOperations {
        time: counters.vm_operation_time?,
        safepoints: counters.safepoints?.count,
        pause_time: each().map(|collector| collector.time).fold(0, Nanos::saturating_add),
        pauses: each().map(|collector| collector.invocations).fold(0, u64::saturating_add),
        in_pause: each().any(CollectorCounters::in_progress),
    })
}

/// Whether a count is lower than before, which only something other than the JVM can have caused.
fn has_fallen(earlier: &Counters, now: &Counters) -> bool {
    let safepoints = |counters: &Counters| counters.safepoints.map(|safepoints| safepoints.count);
    let collections = |counters: &Counters| {
        counters.collectors.iter().map(|collector| collector.invocations).fold(0, u64::saturating_add)
    };
    safepoints(now) < safepoints(earlier) || collections(now) < collections(earlier)
}
