//! What to change about a JVM: pure functions over its recent history.

mod container;
mod evidence;
mod findings;
mod forecast;
mod history;
#[cfg(test)]
mod simulated;
mod trend;
pub mod words;

use std::sync::Arc;

use self::evidence::Evidence;
pub use self::history::History;
use crate::model::advice::Advice;
use crate::model::snapshot::Snapshot;

/// The advice for `jvm`, which is the last snapshot in `history`. It has estimates for the usual multiples of the heap,
/// and for `heaps`.
pub fn advise(history: &History, jvm: &Snapshot, heaps: &[u64]) -> Advice {
    let evidence = Evidence::gather(history, jvm);
    let findings = findings::all(jvm, evidence.as_ref().ok());
    let forecast =
        evidence.as_ref().map_err(|reason| *reason).and_then(|evidence| forecast::table(evidence, jvm, heaps));
    Advice { summary: evidence.ok().map(|evidence| evidence.summary), findings, forecast }
}

/// Keeps one JVM's history, and renews its advice whenever that has grown.
#[derive(Default)]
pub struct Adviser {
    history: History,
    advice: Option<Arc<Advice>>,
}

impl Adviser {
    pub fn observe(&mut self, jvm: &Snapshot) -> Arc<Advice> {
        if self.history.add(jvm) {
            self.advice = None;
        }
        self.advice.get_or_insert_with(|| advise(&self.history, jvm, &[]).into()).clone()
    }
}
