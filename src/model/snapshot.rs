//! Everything known about one JVM at one moment. What is unknown or has expired is `None` or empty, never zero.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Nanos;
use super::advice::Advice;
use super::components::Components;
use super::fact::Polling;
use super::histogram::Histogram;
use super::identity::Identity;
use super::mbeans::MBeanReading;
use super::memory::{BufferPool, MemoryArea};
use super::ranking::Source;
use super::reading::{
    Activity, CgroupFigures, CollectorTotals, GcThreads, HeapOptions, ProcessFigures, RuntimeInfo, Safepoints,
    WarmUpWork,
};
use super::resident::ResidentMemory;
use super::routes::RouteReport;
use super::spaces::Spaces;
use super::status::Status;
use super::threads::deadlock::Deadlocked;
use super::threads::report::ThreadReport;
use super::threads::waiting::{VirtualThreads, Waiting};
use crate::text::Text;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub identity: Arc<Identity>,
    pub taken_at: Nanos,
    pub sources: BTreeMap<Source, Status>,
    pub stopped: Option<bool>,
    pub process_cpu: Option<Nanos>,
    pub gc_cpu: Option<(Nanos, GcCpuSource)>,
    pub components: Option<Components>,
    pub gc_threads: Option<GcThreads>,
    /// By `gc` label.
    pub pauses: Vec<(&'static str, Histogram)>,
    /// Whether the source of `pauses` is blind to some.
    pub pauses_incomplete: bool,
    pub collections: Arc<[CollectorTotals]>,
    pub safepoints: Option<Safepoints>,
    pub activity: Activity,
    pub runtime: Option<RuntimeInfo>,
    pub process: ProcessFigures,
    pub resident: Option<ResidentMemory>,
    pub processors: Option<u64>,
    pub cgroup: CgroupFigures,
    pub threads: Arc<ThreadReport>,
    pub deadlocked: Option<Deadlocked>,
    pub waiting: Option<Arc<Waiting>>,
    pub virtual_threads: VirtualThreads,
    pub heap: Option<Arc<MemoryArea>>,
    /// The collector, and the spaces as its counters have them.
    pub spaces: Option<Box<Spaces>>,
    pub heap_options: HeapOptions,
    pub live_bytes: Option<u64>,
    /// How many collections of the old generation have set `live_bytes`. With none, it includes garbage.
    pub live_readings: u64,
    /// Since jvmtap started.
    pub allocated_bytes: Option<u64>,
    /// Whether that may lack what threads allocated just before they ended.
    pub allocation_lacks_ended_threads: bool,
    /// Since jvmtap started.
    pub promoted_bytes: Option<u64>,
    /// Collections by HotSpot's name for their cause.
    pub gc_causes: BTreeMap<Text, u64>,
    pub direct_memory_max_bytes: Option<u64>,
    pub non_heap: Option<Arc<MemoryArea>>,
    pub buffers: Arc<[BufferPool]>,
    pub pending_finalization: Option<u64>,
    pub warm_up_work: WarmUpWork,
    pub warming_up: Option<bool>,
    pub mbeans: Option<Arc<MBeanReading>>,
    pub polling: Polling,
    pub overhead: Overhead,
    /// From the JVM's recent history. The core leaves it to the observer.
    pub advice: Option<Arc<Advice>>,
    /// From relayed spans, and also left to the observer.
    pub routes: Option<Arc<RouteReport>>,
}

impl Snapshot {
    /// The count and time of all pauses.
    pub fn pause_totals(&self) -> Option<(u64, Nanos)> {
        let totals = self.pauses.iter().map(|(_, pauses)| (pauses.count, pauses.sum));
        totals.reduce(|sum, one| (sum.0.saturating_add(one.0), sum.1.saturating_add(one.1)))
    }
}

/// What GC CPU rests on: the JVM's own figure, or its threads' clocks alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum GcCpuSource {
    MxBean,
    Threads,
}

/// CPU that the target's threads spent serving jvmtap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overhead {
    /// Spent once: on starting the agent, and on the first poll.
    pub attaching: Nanos,
    pub polls: Nanos,
    pub notifications: Nanos,
    pub mbeans: Nanos,
    pub finished_polls: u64,
    pub budget_cores: f64,
}

impl Overhead {
    pub fn total(&self) -> Nanos {
        [self.polls, self.notifications, self.mbeans].into_iter().fold(self.attaching, Nanos::saturating_add)
    }
}

/// jvmtap's own figures.
#[derive(Clone, Debug, Default)]
pub struct Daemon {
    pub targets: usize,
    pub cpu: Nanos,
    pub threads: Option<u64>,
    pub process: ProcessFigures,
    pub traffic: Traffic,
    /// JVMs that have ended, by service and reason.
    pub exits: Vec<(Text, &'static str, u64)>,
}

/// Counts of OTLP traffic, by their labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub own_items: BTreeMap<[&'static str; 2], u64>,
    pub relayed_requests: BTreeMap<[&'static str; 2], u64>,
    pub relayed_spans: BTreeMap<&'static str, u64>,
}
