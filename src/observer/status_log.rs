//! Logs each change of a source's status once, and a cause that two sources share only for the first.

use std::collections::BTreeMap;

use tracing::{info, warn};

use crate::model::ranking::Source;
use crate::model::status::Status;
use crate::problem::Reason;

#[derive(Default)]
pub struct StatusLog {
    reasons: BTreeMap<Source, Reason>,
}

impl StatusLog {
    pub fn note(&mut self, statuses: &BTreeMap<Source, Status>) {
        for (&id, status) in statuses {
            let source = id.name();
            let Some(problem) = status.problem() else {
                if self.reasons.remove(&id).is_some() {
                    info!(source, "the source is up");
                }
                continue;
            };
            let is_known = self.reasons.values().any(|&reason| reason == problem.reason);
            self.reasons.insert(id, problem.reason);
            let reason = problem.reason.code();
            let memory_stands_in = statuses.get(&Source::Memory) == Some(&Status::Up);
            match problem.reason {
                known if is_known || known.is_transient() => {}
                Reason::NoCountersFile | Reason::CountersFileOff if memory_stands_in => {
                    info!(source, reason, "{}. The counters are read from its memory", problem.cause());
                }
                expected if expected.is_expected() => info!(source, reason, "{problem}"),
                _ => warn!(source, reason, "{problem}"),
            }
        }
    }
}
