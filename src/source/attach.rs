//! Attaching as a source: thread names where the kernel has none, the heap where no other source has it, and a status that stays true.

use std::sync::Arc;

use super::interface::{ActiveSource, Reporter};
use crate::attach::Attacher;
use crate::clock;
use crate::model::fact::{Fact, Report, Topic};
use crate::model::memory::{MemoryArea, MemoryUsage};
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::{Nanos, SECOND};
use crate::problem::Problem;

/// How many thread dumps a JVM is asked for. Few, because each is a safepoint, even one whose answer is lost.
const MAX_DUMPS: u32 = 2;
/// Time between checks that attaching would still work.
const RECHECK_PACE: Nanos = 60 * SECOND;
/// Time between readings of the heap.
const HEAP_PACE: Nanos = 5 * SECOND;
/// Longer than a JMX call can hold up the thread that the two sources share.
const HEAP_VALID_FOR: Nanos = 30 * SECOND;

pub struct AttachSource {
    attacher: Arc<Attacher>,
    has_names: bool,
    next_heap: Nanos,
    next_recheck: Nanos,
}

impl AttachSource {
    pub fn new(attacher: Arc<Attacher>) -> Self {
        let has_names = attacher.target.names_threads;
        Self { attacher, has_names, next_heap: clock::now(), next_recheck: clock::now() + RECHECK_PACE }
    }

    fn read_heap(&self, report: Reporter<'_>) -> Result<(), Problem> {
        if let Some(totals) = self.attacher.heap_totals()? {
            let usage = MemoryUsage { used: Some(totals.used), max: Some(totals.max), ..MemoryUsage::default() };
            let heap = MemoryArea { read_at: clock::now(), usage, pools: Vec::new() };
            report(Report::facts(vec![Fact::Heap(Arc::new(heap))], clock::now() + HEAP_VALID_FOR));
        }
        Ok(())
    }
}

impl ActiveSource for AttachSource {
    fn step(&mut self, needs: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem> {
        let wants_names = !self.has_names && needs.wants(Source::Attach, Topic::ThreadNames);
        if wants_names && self.attacher.dumps_requested() < MAX_DUMPS {
            let names = self.attacher.open()?.thread_names()?;
            self.has_names = true;
            report(Report::facts(vec![Fact::ThreadNames(names)], clock::now() + RECHECK_PACE));
        }
        let wants_heap = needs.wants(Source::Attach, Topic::Heap);
        if wants_heap && clock::now() >= self.next_heap {
            self.read_heap(report)?;
            self.next_heap = clock::now() + HEAP_PACE;
        }
        if clock::now() >= self.next_recheck {
            self.attacher.recheck();
            self.next_recheck = clock::now() + RECHECK_PACE;
        }
        Ok(if wants_heap { self.next_heap.min(self.next_recheck) } else { self.next_recheck })
    }
}
