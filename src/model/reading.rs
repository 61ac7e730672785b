//! What the sources read, as plain data.

use super::text::{Text, clean};
use super::{JavaId, Nanos, Tid};

/// One kernel task. `name` is read only where it may have changed.
#[derive(Clone, Debug)]
pub struct TaskReading {
    pub tid: Tid,
    pub cpu: Nanos,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessFigures {
    pub resident_bytes: Option<u64>,
    pub virtual_bytes: Option<u64>,
    pub open_fds: Option<u64>,
    pub max_fds: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CgroupFigures {
    pub throttled: Option<Nanos>,
    pub limit_cores: Option<f64>,
}

/// One collector's entry in the counters file. Times of entry and exit are on the monotonic clock.
#[derive(Clone, Debug, Default)]
pub struct CollectorCounters {
    pub name: Text,
    pub invocations: u64,
    pub time: Nanos,
    pub last_entry: Nanos,
    pub last_exit: Nanos,
}

impl CollectorCounters {
    pub fn in_progress(&self) -> bool {
        self.last_entry > self.last_exit
    }

    pub fn finished(&self) -> u64 {
        self.invocations.saturating_sub(u64::from(self.in_progress()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Safepoints {
    pub count: u64,
    pub time: Nanos,
    pub sync_time: Nanos,
}

#[derive(Clone, Debug, Default)]
pub struct RuntimeInfo {
    pub name: Text,
    pub vendor: Text,
    pub version: Text,
}

impl RuntimeInfo {
    /// JDK 8's VM has a version of its own, such as 25.121-b15 in 1.8.0_121.
    pub fn new(vm_name: &str, vm_vendor: &str, vm_version: &str, specification: &str) -> Self {
        let version = match vm_version.strip_prefix("25.") {
            Some(update) if specification == "1.8" => format!("1.8.0_{update}"),
            _ => vm_version.to_owned(),
        };
        Self { name: clean(vm_name), vendor: clean(vm_vendor), version: clean(&version) }
    }
}

/// Figures that both the counters file and JMX have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub threads_live: Option<u64>,
    pub threads_daemon: Option<u64>,
    pub threads_peak: Option<u64>,
    pub threads_started: Option<u64>,
    pub classes_loaded: Option<u64>,
    pub classes_unloaded: Option<u64>,
    pub compilation_time: Option<Nanos>,
}

impl Activity {
    pub fn classes_current(&self) -> Option<u64> {
        self.classes_loaded?.checked_sub(self.classes_unloaded?)
    }
}

/// The work of warming up. Only the counters file has these.
#[derive(Clone, Copy, Debug, Default)]
pub struct WarmUpWork {
    pub compilations: Option<u64>,
    pub invalidations: Option<u64>,
    pub class_loading_time: Option<Nanos>,
}

#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Taken just before the file was read.
    pub read_at: Nanos,
    pub collectors: Vec<CollectorCounters>,
    pub safepoints: Option<Safepoints>,
    /// Wall time that the VM thread spent in operations of any kind.
    pub vm_operation_time: Option<Nanos>,
    pub warm_up_work: WarmUpWork,
    pub activity: Activity,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUsage {
    pub init: Option<u64>,
    pub used: Option<u64>,
    pub committed: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct MemoryPool {
    pub name: Text,
    pub heap: bool,
    pub usage: MemoryUsage,
    pub after_collection: MemoryUsage,
}

#[derive(Clone, Debug)]
pub struct CollectorTotals {
    pub name: Text,
    pub count: u64,
    pub time: Nanos,
}

#[derive(Clone, Debug)]
pub struct BufferPool {
    pub name: Text,
    pub count: Option<u64>,
    pub used: Option<u64>,
    pub capacity: Option<u64>,
}

/// One poll of the platform beans.
#[derive(Clone, Debug, Default)]
pub struct Beans {
    /// The collectors' totals hold every collection that had ended by this time.
    pub asked_at: Nanos,
    pub read_at: Nanos,
    pub runtime: Option<RuntimeInfo>,
    pub gc_cpu: Option<Nanos>,
    pub heap: MemoryUsage,
    pub non_heap: MemoryUsage,
    pub pending_finalization: Option<u64>,
    pub pools: Vec<MemoryPool>,
    pub collectors: Vec<CollectorTotals>,
    pub buffers: Vec<BufferPool>,
    pub activity: Activity,
}

/// A GC notification. `id` is the collector's count of collections, this one included.
#[derive(Clone, Debug)]
pub struct Collection {
    pub collector: Text,
    pub id: u64,
    pub start: Nanos,
    pub end: Nanos,
    /// False where a step of the wall clock has left the times unsure.
    pub placed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ThreadState {
    New,
    Runnable,
    Blocked,
    Waiting,
    TimedWaiting,
    Terminated,
    #[serde(other)]
    Unknown,
}

impl ThreadState {
    pub const ALL: [Self; 7] =
        [Self::New, Self::Runnable, Self::Blocked, Self::Waiting, Self::TimedWaiting, Self::Terminated, Self::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::Runnable => "RUNNABLE",
            Self::Blocked => "BLOCKED",
            Self::Waiting => "WAITING",
            Self::TimedWaiting => "TIMED_WAITING",
            Self::Terminated => "TERMINATED",
            Self::Unknown => "UNKNOWN",
        }
    }
}

/// A wait for a lock that another thread holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockWait {
    pub name: Text,
    pub owner: JavaId,
    /// How often the thread has waited, which tells this wait from a later one for the same lock.
    pub count: i64,
}

/// A `ThreadInfo` without a stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadInfo {
    pub id: JavaId,
    pub name: Text,
    pub state: ThreadState,
    pub lock: Option<LockWait>,
}
