//! All that memory says about threads: every thread at a scan, and between scans only what cannot wait.

use std::ops::Range;
use std::sync::Arc;

use super::allocation::AllocationReader;
use super::locks::LockReader;
use super::stacks::StackReader;
use super::threads::ThreadReader;
use super::tids::KernelThreads;
use crate::hotspot::memory::Address;
use crate::hotspot::threads::NativeThread;
use crate::hotspot::vm::Vm;
use crate::model::fact::Fact;
use crate::model::threads::deadlock::LockScan;
use crate::model::threads::java_threads::JavaThreads;
use crate::model::threads::waiting::{StackScan, VirtualThreads};
use crate::model::{Nanos, Tid};
use crate::problem::Problem;

/// With no more waiters than this, a scan of the locks that was not complete is repeated between scans.
const MAX_RETRIED_WAITERS: usize = 64;

#[derive(Default)]
pub struct ThreadScanner {
    allocation: AllocationReader,
    threads: ThreadReader,
    locks: LockReader,
    stack_reader: StackReader,
    /// What ended threads had allocated at the last scan.
    allocated_by_ended: u64,
    /// The threads' stacks. `None` if the last scan could not list those.
    stacks: Option<Vec<Range<Address>>>,
    /// These are told again until they change.
    java: Option<Arc<JavaThreads>>,
    lock_scan: Option<Arc<LockScan>>,
    stack_scan: Option<Arc<StackScan>>,
    virtual_threads: Option<VirtualThreads>,
    /// Whether the last try gave no count of virtual threads, so that it is repeated between scans.
    is_count_due: bool,
}

impl ThreadScanner {
    /// After a failure, only what needs the failed read is missing from [`Self::facts`].
    pub fn scan(&mut self, vm: &Vm, kernel: &mut impl KernelThreads, now: Nanos) -> Result<(), Problem> {
        (self.java, self.lock_scan, self.stacks, self.stack_scan) = (None, None, None, None);
        self.count_virtual_threads(vm);
        let ended = vm.allocated_by_ended_threads();
        let threads = vm.threads().inspect_err(|_| self.allocation.forget_total())?;
        self.stacks = vm.knows_stacks().is_ok().then(|| threads.iter().map(NativeThread::stack).collect());
        self.allocation.count(ended, &threads);
        self.allocated_by_ended = self.allocation.by_ended_threads();
        self.threads.scan(vm, &threads, kernel)?;
        self.publish_threads(now);
        let locks = self.locks.scan(vm, &self.threads.waiters(kernel), kernel).map(Arc::new);
        self.lock_scan = locks.clone().ok();
        let cycles = locks.as_ref().map_or(&[][..], |locks| &locks.cycles);
        self.stack_scan = Some(self.stack_reader.scan(vm, &threads, &self.threads, cycles)?.into());
        locks.map(drop)
    }

    pub fn follow(&mut self, vm: &Vm, kernel: &impl KernelThreads, now: Nanos) -> Result<(), Problem> {
        self.allocation.follow(vm);
        if self.is_count_due {
            self.count_virtual_threads(vm);
        }
        if self.java.is_some() && self.threads.catch_up(vm, kernel)? {
            self.publish_threads(now);
        }
        if self.lock_scan.as_ref().is_some_and(|scan| !scan.is_complete || self.locks.has_new_cycle) {
            let waiters = self.threads.waiters(kernel);
            if waiters.len() <= MAX_RETRIED_WAITERS || self.locks.has_new_cycle {
                self.lock_scan = Some(self.locks.scan(vm, &waiters, kernel)?.into());
            }
        }
        Ok(())
    }

    pub fn stacks(&self) -> Option<&[Range<Address>]> {
        self.stacks.as_deref()
    }

    pub fn with_tid(&self, tid: Tid) -> Option<NativeThread> {
        self.threads.with_tid(tid)
    }

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        let allocation = self.allocation.total().map(Fact::Allocation);
        let facts = [
            allocation,
            self.java.clone().map(Fact::JavaThreads),
            self.lock_scan.clone().map(Fact::Deadlocks),
            self.stack_scan.clone().map(Fact::ThreadStacks),
            self.virtual_threads.map(Fact::VirtualThreads),
        ];
        facts.into_iter().flatten()
    }

    /// A heap that is full of virtual threads is in a pause at most scans, so the last count stands through pauses.
    fn count_virtual_threads(&mut self, vm: &Vm) {
        let counts = vm.virtual_threads();
        self.is_count_due = counts.is_none_or(|counts| counts == VirtualThreads::default());
        self.virtual_threads = counts.or(self.virtual_threads);
    }

    fn publish_threads(&mut self, read_at: Nanos) {
        let allocated_by_ended = self.allocation.total().map(|_| self.allocated_by_ended);
        self.java = Some(Arc::new(JavaThreads { read_at, allocated_by_ended, ..self.threads.java_threads() }));
    }
}
