//! Attaching as a source: thread names where the kernel has none, and a status that stays true.

use std::sync::Arc;

use super::interface::{ActiveSource, Reporter};
use crate::attach::Attacher;
use crate::clock;
use crate::model::fact::{Fact, Report, Topic};
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::{Nanos, SECOND};
use crate::problem::Problem;

/// How many thread dumps a JVM is asked for. Few, because each is a safepoint, even one whose answer is lost.
const MAX_DUMPS: u32 = 2;
/// Time between checks that attaching would still work.
const RECHECK_PACE: Nanos = 60 * SECOND;

pub struct AttachSource {
    attacher: Arc<Attacher>,
    has_names: bool,
    next_recheck: Nanos,
}

impl AttachSource {
    pub fn new(attacher: Arc<Attacher>) -> Self {
        let has_names = attacher.target.names_threads;
        Self { attacher, has_names, next_recheck: clock::now() + RECHECK_PACE }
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
        if clock::now() >= self.next_recheck {
            self.attacher.recheck();
            self.next_recheck = clock::now() + RECHECK_PACE;
        }
        Ok(self.next_recheck)
    }
}
