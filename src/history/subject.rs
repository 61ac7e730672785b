//! What advice needs to know of a JVM's present state, beside its history.

use serde::{Deserialize, Serialize};

use crate::model::memory::{MemoryPool, MemoryUsage};
use crate::model::reading::{CgroupFigures, GcThreads, HeapOptions};
use crate::model::resident::ResidentMemory;
use crate::model::seconds;
use crate::model::snapshot::Snapshot;
use crate::model::spaces::{Collector, Spaces};
use crate::model::threads::waiting::{VirtualThreads, WaitingGroup};
use crate::text::Text;

/// Bytes in use, and the limit on them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bounded {
    pub used: u64,
    pub limit: Option<u64>,
}

impl Bounded {
    /// 0 where there is no limit.
    pub fn fullness(self) -> f64 {
        self.limit.map_or(0.0, |limit| self.used as f64 / limit.max(1) as f64)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subject {
    pub pid: Option<i32>,
    pub is_stopped: bool,
    pub is_warming_up: bool,
    pub spaces: Option<Spaces>,
    pub heap_options: HeapOptions,
    pub gc_threads: Option<GcThreads>,
    pub processors: Option<u64>,
    pub cgroup: CgroupFigures,
    pub live_bytes: Option<u64>,
    pub live_readings: u64,
    pub resident: Option<ResidentMemory>,
    /// As the kernel counts it.
    pub resident_bytes: Option<u64>,
    pub direct_buffers: Option<Bounded>,
    /// These two are committed bytes, which is what their limits bound.
    pub metaspace: Option<Bounded>,
    pub class_space: Option<Bounded>,
    /// All its segments together, since each overflows into the others.
    pub code_cache: Option<Bounded>,
    pub deadlocked_threads: Option<u64>,
    /// The pools that are stuck or pinned. `None` if stacks cannot be read.
    pub stuck: Option<Vec<WaitingGroup>>,
    pub virtual_threads: VirtualThreads,
    pub knows_pauses: bool,
    /// The time between scans of all threads, in seconds.
    pub scan_interval: f64,
    /// The pool that allocated most, and its part of all pools' allocation.
    pub allocating_pool: Option<(Text, f64)>,
    /// The route that allocated most in the last minute, and its part of the JVM's allocation.
    pub allocating_route: Option<(Text, f64)>,
}

impl Subject {
    pub(super) fn of(jvm: &Snapshot) -> Self {
        let pools = jvm.non_heap.as_ref().map_or(&[][..], |area| &area.pools);
        let committed = |name: &str| {
            let MemoryUsage { committed, max, .. } = pools.iter().find(|pool| &*pool.name == name)?.usage;
            Some(Bounded { used: committed?, limit: max })
        };
        let direct = jvm.buffers.iter().find(|pool| &*pool.name == "direct").and_then(|pool| pool.capacity);
        Self {
            pid: jvm.identity.pid(),
            is_stopped: jvm.stopped == Some(true),
            is_warming_up: jvm.warming_up == Some(true),
            spaces: jvm.spaces.as_deref().cloned(),
            heap_options: jvm.heap_options,
            gc_threads: jvm.gc_threads,
            processors: jvm.processors,
            cgroup: jvm.cgroup,
            live_bytes: jvm.live_bytes,
            live_readings: jvm.live_readings,
            resident: jvm.resident,
            resident_bytes: jvm.process.resident_bytes,
            direct_buffers: direct.map(|used| Bounded { used, limit: jvm.direct_memory_max_bytes }),
            metaspace: committed("Metaspace"),
            class_space: committed("Compressed Class Space"),
            code_cache: code_cache(pools),
            deadlocked_threads: jvm.deadlocked.as_ref().map(|found| found.threads),
            stuck: jvm.waiting.as_ref().map(|it| it.groups.iter().filter(|group| group.is_stuck()).cloned().collect()),
            virtual_threads: jvm.virtual_threads,
            knows_pauses: !jvm.pauses.is_empty(),
            scan_interval: jvm.threads.recent.cpu.as_ref().map_or(0.0, |recent| seconds(recent.length)),
            allocating_pool: None,
            allocating_route: jvm.routes.as_ref().and_then(|report| report.top_allocator()),
        }
    }

    /// The workers of one cycle. Generational ZGC has a set for each generation.
    pub fn concurrent_workers(&self) -> usize {
        let has_two_sets = self.spaces.as_ref().is_some_and(|it| it.collector == Collector::Zgc && it.young.is_some());
        self.gc_threads.map_or(0, |threads| threads.concurrent_workers) / if has_two_sets { 2 } else { 1 }
    }

    /// What counts against the container's limit. The working set includes file cache, and only stands in.
    pub fn container(&self) -> Option<Bounded> {
        let used = self.cgroup.unreclaimable_bytes.or(self.cgroup.working_set_bytes)?;
        Some(Bounded { used, limit: Some(self.cgroup.memory_limit_bytes?) })
    }
}

fn code_cache(pools: &[MemoryPool]) -> Option<Bounded> {
    let segments = || pools.iter().filter(|pool| pool.name.starts_with("Code")).map(|pool| pool.usage);
    let sum = |figure: fn(MemoryUsage) -> Option<u64>| {
        segments().try_fold(0u64, |sum, usage| sum.checked_add(figure(usage)?)).filter(|&sum| sum > 0)
    };
    Some(Bounded { used: sum(|usage| usage.used)?, limit: sum(|usage| usage.max) })
}
