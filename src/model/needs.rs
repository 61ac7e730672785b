//! What the core asks of the sources, so that none spends the JVM's time on what a better one gives.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::fact::Topic;
use super::ranking::Source;
use super::reading::CollectorTotals;
use super::threads::java_threads::JavaThreads;
use super::{JavaId, Nanos, Tid};
use crate::text::Text;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The topics that each source should supply.
    pub topics: BTreeSet<(Source, Topic)>,
    /// Whether single pauses were missed, so that only the collectors' totals can put the count right.
    pub pause_totals: bool,
    /// Whether the next scan should read the account of resident memory, whatever that costs.
    pub fresh_account: bool,
    /// The JVM's own threads, whose clocks are needed between scans. Sorted.
    pub runtime_tasks: Vec<Tid>,
    /// Threads whose full names are known, so that the kernel's are of no use.
    pub named_tasks: Arc<HashSet<Tid>>,
    /// The threads that serve relayed requests, in groups that must be read together.
    pub request_threads: Arc<[Vec<Tid>]>,
    /// The collectors' beans whose totals a better source than JMX has.
    pub counted_collectors: Arc<[CollectorTotals]>,
    /// The pools of code and of buffers that memory gives.
    pub known_pools: Vec<Text>,
    /// The Java threads of all sources, under their steady names.
    pub java_threads: Option<Arc<JavaThreads>>,
    /// The threads that may wait for a lock, where a better source than JMX has the ids of them all.
    pub lock_waiters: Option<Arc<[JavaId]>>,
    /// Whether `TotalThreadAllocatedBytes` can be believed. On JDK 8 it counts the calling thread once for each live one.
    pub trusts_allocation_total: bool,
    /// Whether more than details are missing without JMX: pauses, threads, or stack samples.
    pub depends_on_jmx: bool,
    /// Since when many classes have been loaded with no collection to update the counters of metaspace.
    pub metaspace_stale_since: Option<Nanos>,
    /// When the log was last found to have fallen silent while pauses went on.
    pub last_unlogged_pause: Option<Nanos>,
    /// CPU that the JVM has spent on building GC notifications, which only its thread clocks show.
    pub notification_cpu: Nanos,
}

impl Needs {
    pub fn wants(&self, source: Source, topic: Topic) -> bool {
        self.topics.contains(&(source, topic))
    }

    /// Whether a sleeping source should be woken for the change from `earlier`.
    pub fn differs_from(&self, earlier: &Self) -> bool {
        self.topics != earlier.topics || self.pause_totals != earlier.pause_totals
    }
}
