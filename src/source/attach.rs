//! Attaching as a source: thread names where the kernel has none, and a status that stays true.

use std::sync::Arc;

use super::interface::{ActiveSource, Reporter};
use crate::attach::Attacher;
use crate::clock;
use crate::model::fact::{Fact, Report, Topic};
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::{Nanos, SECOND};
use crate::problem::{Problem, Reason};

/// Each thread dump is a safepoint, even one whose answer is lost.
const MAX_DUMPS: u32 = 2;
/// Time between checks that attaching would still work.
const RECHECK_PACE: Nanos = 60 * SECOND;

pub struct AttachSource {
    attacher: Arc<Attacher>,
    dumps_left: u32,
    next_recheck: Nanos,
}

impl AttachSource {
    pub fn new(attacher: Arc<Attacher>) -> Self {
        let dumps_left = if attacher.target.names_threads { 0 } else { MAX_DUMPS };
        Self { attacher, dumps_left, next_recheck: clock::now() + RECHECK_PACE }
    }
}

impl ActiveSource for AttachSource {
    fn step(&mut self, needs: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem> {
        if self.dumps_left > 0 && needs.wants(Source::Attach, Topic::ThreadNames) {
            let names = self.attacher.open()?.thread_names();
            match &names {
                Ok(_) => self.dumps_left = 0,
                Err(problem) if problem.reason == Reason::NoAnswer => self.dumps_left -= 1,
                Err(_) => {}
            }
            report(Report::facts(vec![Fact::ThreadNames(names?)], clock::now() + RECHECK_PACE));
        }
        if clock::now() >= self.next_recheck {
            self.attacher.recheck();
            self.next_recheck = clock::now() + RECHECK_PACE;
        }
        Ok(self.next_recheck)
    }
}
