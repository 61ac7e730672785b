//! The latest fact of each topic from each source, until it expires.

use std::collections::BTreeMap;

use crate::model::Nanos;
use crate::model::fact::{Fact, Topic};
use crate::model::ranking::{Source, ranking};

struct Entry {
    /// `None` for a fact that was used up on arrival, such as a list of pauses. Its entry still shows who supplies it.
    fact: Option<Fact>,
    expires_at: Nanos,
    is_accounted: bool,
}

#[derive(Default)]
pub struct Facts {
    entries: BTreeMap<(Topic, Source), Entry>,
    jvm_is_stopped: bool,
}

impl Facts {
    pub fn put(&mut self, source: Source, topic: Topic, fact: Option<Fact>, expires_at: Nanos) {
        self.entries.insert((topic, source), Entry { fact, expires_at, is_accounted: false });
    }

    pub fn withdraw(&mut self, source: Source) {
        self.entries.retain(|&(_, origin), _| origin != source);
    }

    /// While the JVM is stopped, the facts of sources that need it running count as expired.
    pub fn set_jvm_stopped(&mut self, is_stopped: bool) {
        self.jvm_is_stopped = is_stopped;
    }

    /// The best source whose fact has not expired.
    pub fn supplier(&self, topic: Topic, now: Nanos) -> Option<Source> {
        ranking(topic).iter().copied().find(|&source| {
            let is_withheld = self.jvm_is_stopped && source.needs_running_jvm();
            !is_withheld && self.entries.get(&(topic, source)).is_some_and(|entry| now < entry.expires_at)
        })
    }

    pub fn best(&self, topic: Topic, now: Nanos) -> Option<&Fact> {
        self.entries[&(topic, self.supplier(topic, now)?)].fact.as_ref()
    }

    /// The best fact, if it has not been taken before.
    pub fn take_new(&mut self, topic: Topic, now: Nanos) -> Option<&Fact> {
        let source = self.supplier(topic, now)?;
        let entry = self.entries.get_mut(&(topic, source)).filter(|entry| !entry.is_accounted)?;
        entry.is_accounted = true;
        entry.fact.as_ref()
    }
}

/// A copy of the value in the best fact of a topic, as in `best!(facts, Heap, now)`.
macro_rules! best {
    ($facts:expr, $topic:ident, $now:expr) => {
        match $facts.best(Topic::$topic, $now) {
            Some(Fact::$topic(value)) => Some(value.clone()),
            _ => None,
        }
    };
}
pub(super) use best;
