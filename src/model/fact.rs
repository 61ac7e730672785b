//! What sources tell the core. A fact is named for what it says, not for where it came from.

use std::sync::Arc;

use super::mbeans::MBeanReading;
use super::memory::{BufferPool, CommittedMetaspace, MemoryArea, MemoryLimits, MemoryPool, Metaspace, has_mapped};
use super::profile::StackSample;
use super::reading::{
    Activity, AllocationCount, CgroupFigures, Collection, CollectorCounters, CollectorTotals, ProcessFigures,
    RuntimeInfo, Safepoints, TaskReading, VmOperations, WarmUpWork,
};
use super::resident::ResidentMemory;
use super::spaces::Spaces;
use super::status::Status;
use super::threads::deadlock::LockScan;
use super::threads::java_threads::JavaThreads;
use super::threads::waiting::{StackScan, VirtualThreads};
use super::timeline::Interruptions;
use super::timeline::track::{Event, Period};
use super::usage::ThreadUsage;
use super::{Nanos, Tid};
use crate::problem::Problem;
use crate::text::Text;

/// `Topic` has the same variants, without their values.
#[derive(Clone, Debug, strum::EnumDiscriminants)]
#[strum_discriminants(name(Topic), derive(PartialOrd, Ord, strum::EnumIter))]
pub enum Fact {
    ProcessCpu(Nanos),
    ThreadClocks(ThreadClocks),
    Process(ProcessFigures),
    Cgroup(CgroupFigures),
    /// Whether the JVM is stopped or frozen. `None` while that cannot be told.
    Stopped(Option<bool>),
    /// The JVM's own figure for GC CPU, from JDK 26. `None` where it has none.
    GcCpu(Option<Nanos>),
    Pauses(Pauses),
    /// Safepoints and allocation stalls, each at its place in time.
    Interruptions(Interruptions),
    /// Concurrent cycles that have just ended.
    Cycles(Vec<Event>),
    /// Each collector's count and time, cycles included.
    Collections {
        collectors: Arc<[CollectorTotals]>,
        /// The totals hold every collection that had ended by this time.
        as_of: Nanos,
    },
    Safepoints(Safepoints),
    VmOperations(VmOperations),
    WarmUpWork(WarmUpWork),
    Activity(Activity),
    Runtime(RuntimeInfo),
    /// The core works out the same source's `Heap` from it, and the live data.
    Spaces(Box<Spaces>),
    Heap(Arc<MemoryArea>),
    Allocation(AllocationCount),
    MemoryLimits(MemoryLimits),
    CodeCache(Arc<[MemoryPool]>),
    Metaspace(Metaspace),
    CommittedMetaspace(CommittedMetaspace),
    Resident(ResidentMemory),
    NonHeap(Arc<MemoryArea>),
    Buffers(Arc<[BufferPool]>),
    PendingFinalization(Option<u64>),
    /// The JVM's own count of its processors.
    Processors(Option<u64>),
    /// Full names for threads that have none in the kernel.
    ThreadNames(Vec<(Tid, Text)>),
    JavaThreads(Arc<JavaThreads>),
    Deadlocks(Arc<LockScan>),
    ThreadStacks(Arc<StackScan>),
    VirtualThreads(VirtualThreads),
    /// Readings of some of the threads that serve requests.
    RequestThreads(Vec<ThreadUsage>),
    Stacks(Vec<StackSample>),
    Polling(Polling),
    MBeans(Arc<MBeanReading>),
}

impl Fact {
    /// Whether it leaves out something that a lesser source may have.
    pub fn is_partial(&self) -> bool {
        match self {
            Self::Heap(heap) => heap.is_partial(),
            Self::Buffers(pools) => !has_mapped(pools),
            Self::JavaThreads(java) => !java.unnamed.is_empty(),
            Self::Deadlocks(scan) => !scan.is_complete,
            Self::VirtualThreads(counts) => counts.queued.is_none(),
            Self::Allocation(count) => !count.includes_ended,
            _ => false,
        }
    }
}

/// What has changed among the process's threads since the last such fact.
#[derive(Clone, Debug, Default)]
pub struct ThreadClocks {
    pub changed: Vec<TaskReading>,
    pub ended: Vec<Tid>,
    /// Whether all threads were considered, and not only the JVM's own.
    pub is_scan: bool,
    /// CPU of threads that began and ended unseen.
    pub unseen: Nanos,
}

/// Stop-the-world pauses.
#[derive(Clone, Debug)]
pub struct Pauses {
    /// The `gc` labels of the pauses that the source can see.
    pub labels: Vec<&'static str>,
    pub seen: SeenPauses,
}

#[derive(Clone, Debug)]
pub enum SeenPauses {
    /// Each collector's count and time, and the place of its last pause.
    Counters { collectors: Vec<(&'static str, CollectorCounters)>, read_at: Nanos },
    /// Each collector's count and time alone.
    Totals { collectors: Arc<[CollectorTotals]>, read_at: Nanos },
    /// Single pauses, each with its number in its collector's count.
    Numbered {
        collections: Vec<Collection>,
        /// No pause that is still to be told began before this.
        complete_until: Option<Nanos>,
    },
    /// Every pause of a period, with no numbers.
    Logged { pauses: Vec<LoggedPause>, covered: Period },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedPause {
    pub event: Event,
    /// Its length by `gc` label. There are two where a young collection turned into a full one.
    pub parts: Vec<(&'static str, Nanos)>,
}

/// How jvmtap is asking the JVM at present.
#[derive(Clone, Copy, Debug, Default)]
pub struct Polling {
    /// Whether the overhead budget is holding it back.
    pub limited: bool,
    /// Whether the JVM sends it GC notifications.
    pub subscribed: bool,
}

/// Something that jvmtap did to the JVM. Effects add up, and never expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// An attach command has begun, or has ended.
    Attaching(bool),
    /// The JVM is about to load classes for jvmtap, and compile them.
    LoadingAgent,
    /// CPU that the JVM spent once, on attaching and the first poll.
    SpentOnce(Nanos),
    /// CPU that the JVM spent within the overhead budget.
    Spent(Nanos),
    /// CPU that the JVM spent on a reading of its MBeans, which no budget limits.
    SpentOnMBeans(Nanos),
    PollFinished,
}

/// One message from a source. The core takes it whole, so no snapshot shows half of it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// `None` leaves the status as it is. A source that is down loses all its earlier facts.
    pub status: Option<Status>,
    pub facts: Vec<Fact>,
    /// When the facts expire, unless newer ones have come.
    pub expires_at: Nanos,
    pub effects: Vec<Effect>,
}

impl Report {
    /// Facts from a source that works.
    pub fn up(facts: Vec<Fact>, expires_at: Nanos) -> Self {
        Self { status: Some(Status::Up), ..Self::facts(facts, expires_at) }
    }

    pub fn facts(facts: Vec<Fact>, expires_at: Nanos) -> Self {
        Self { facts, expires_at, ..Self::default() }
    }

    pub fn status(status: Status) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    pub fn down(problem: impl Into<Problem>) -> Self {
        Self::status(Status::Down(problem.into()))
    }

    pub fn effect(effect: Effect) -> Self {
        Self { effects: vec![effect], ..Self::default() }
    }
}
