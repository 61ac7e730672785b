//! The core: one JVM's state. Facts and the time go in; snapshots, timeline events and needs come out. It does no I/O.

mod allocation;
mod cpu;
mod facts;
mod gc_total;
mod heap;
mod merge;
mod non_heap;
mod pause_tally;
mod pauses;
mod post_gc_usage;
mod promotion;
#[cfg(test)]
mod tests;
pub mod threads;
mod vm_share;
mod warm_up;

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::IntoEnumIterator;

use self::allocation::AllocationAccount;
use self::cpu::{Clocks, CpuAccount};
use self::facts::{Facts, all, best};
use self::heap::HeapAccount;
use self::non_heap::NonHeapAccount;
use self::pauses::PauseArbiter;
use self::promotion::Promotion;
use self::threads::deadlocks::Deadlocks;
use self::threads::table::ThreadTable;
use self::threads::waiting::WaitingThreads;
use self::vm_share::VmShare;
use self::warm_up::WarmUp;
use crate::model::Nanos;
use crate::model::fact::{Fact, Report, Topic};
use crate::model::identity::Identity;
use crate::model::memory::{MemoryLimits, has_mapped};
use crate::model::needs::Needs;
use crate::model::ranking::{Source, ranking};
use crate::model::reading::{Activity, HeapOptions, RuntimeInfo};
use crate::model::snapshot::Snapshot;
use crate::model::spaces::Spaces;
use crate::model::status::Status;
use crate::model::threads::report::BusyThread;
use crate::model::threads::report::ThreadReport;
use crate::model::threads::waiting::VirtualThreads;
use crate::model::timeline::Progress;
use crate::problem::{Class, Reason};
use crate::text::Text;

/// What is fixed for one JVM's state.
#[derive(Clone, Default)]
pub struct Setup {
    pub identity: Arc<Identity>,
    pub jvm_started: Nanos,
    /// Whether the VM thread may collect while no worker runs, as in the full collections of CMS and of G1 on JDK 8.
    pub vm_thread_collects_alone: bool,
    pub warm_up_limit: Nanos,
    /// How long a thread's CPU may wait for its full name.
    pub longest_wait_for_names: Nanos,
    pub budget_cores: f64,
    /// What its options say. `None` if they are not all known.
    pub memory_limits: Option<MemoryLimits>,
    pub heap_options: HeapOptions,
    /// Topics that nothing would show, so that no source is asked for them.
    pub unwanted: Vec<Topic>,
}

pub struct JvmState {
    setup: Setup,
    facts: Facts,
    statuses: BTreeMap<Source, Status>,
    threads: ThreadTable,
    thread_report: Arc<ThreadReport>,
    cpu: CpuAccount,
    pauses: PauseArbiter,
    heap: HeapAccount,
    non_heap: NonHeapAccount,
    allocation: AllocationAccount,
    promotion: Promotion,
    deadlocks: Deadlocks,
    waiting: WaitingThreads,
    collections: merge::Collections,
    process_cpu: Nanos,
    activity: Activity,
    highest_activity: Activity,
    /// Kept once it is known, because it cannot change while the JVM lives.
    runtime: Option<RuntimeInfo>,
    /// What has come since [`Self::update_accounts`] last ran.
    arrived: Arrived,
    /// Whether facts about threads wait for a scan, which brings in the tasks that they name.
    awaits_scan: bool,
    /// What [`Self::take_progress`] will return, but for the pauses.
    progress: Progress,
}

#[derive(Default)]
struct Arrived {
    clocks: bool,
    scan: bool,
}

impl JvmState {
    pub fn new(setup: Setup, threads: ThreadTable, now: Nanos) -> Self {
        let warm_up = WarmUp::new(setup.jvm_started, setup.warm_up_limit, now);
        Self {
            cpu: CpuAccount::new(VmShare::new(setup.vm_thread_collects_alone), warm_up, setup.budget_cores),
            setup,
            facts: Facts::default(),
            statuses: BTreeMap::new(),
            threads,
            thread_report: Arc::default(),
            pauses: PauseArbiter::default(),
            heap: HeapAccount::default(),
            non_heap: NonHeapAccount::default(),
            allocation: AllocationAccount::default(),
            promotion: Promotion::default(),
            deadlocks: Deadlocks::default(),
            waiting: WaitingThreads::default(),
            collections: merge::Collections::default(),
            process_cpu: 0,
            highest_activity: Activity::default(),
            activity: Activity::default(),
            runtime: None,
            arrived: Arrived::default(),
            awaits_scan: false,
            progress: Progress::default(),
        }
    }

    /// Takes a source's report. Reports may come in any order.
    pub fn apply(&mut self, source: Source, report: Report, now: Nanos) {
        if let Some(status) = report.status {
            if !status.is_up() {
                self.facts.withdraw(source);
            }
            self.statuses.insert(source, status);
        }
        for effect in report.effects {
            self.cpu.note(effect, now);
        }
        for fact in report.facts {
            self.take_in(source, fact, report.expires_at, now);
        }
    }

    /// Everything that is known at `now`.
    pub fn snapshot(&mut self, now: Nanos) -> Snapshot {
        self.update_accounts(now);
        let facts = &self.facts;
        let is_current = |topic: Topic| facts.supplier(topic, now).is_some();
        let knows_roles = is_current(Topic::ThreadClocks) && self.threads.role_clocks().is_some();
        let stopped = best!(facts, Stopped, now).flatten();
        let heap = merge::heap(facts, now);
        let limits = best!(facts, MemoryLimits, now).or(self.setup.memory_limits);
        let (code_cache, metaspace) = (best!(facts, CodeCache, now), best!(facts, Metaspace, now));
        let by_jmx = best!(facts, NonHeap, now);
        let committed = best!(facts, CommittedMetaspace, now);
        let non_heap = self.non_heap.merge(
            code_cache.as_deref(),
            metaspace,
            committed,
            limits.unwrap_or_default(),
            by_jmx.as_deref(),
        );
        let process = best!(facts, Process, now).unwrap_or_default();
        let virtual_threads = VirtualThreads {
            has_scheduler: all!(facts, VirtualThreads, now).any(|counts| counts.has_scheduler),
            live: all!(facts, VirtualThreads, now).find_map(|counts| counts.live),
            queued: all!(facts, VirtualThreads, now).find_map(|counts| counts.queued),
        };
        Snapshot {
            identity: self.setup.identity.clone(),
            taken_at: now,
            sources: self.statuses_as_shown(stopped == Some(true), now),
            stopped,
            process_cpu: is_current(Topic::ProcessCpu).then_some(self.process_cpu),
            gc_cpu: self.cpu.gc(best!(facts, GcCpu, now).flatten().is_some(), knows_roles),
            components: self.cpu.components().filter(|_| knows_roles),
            gc_threads: knows_roles.then(|| self.threads.gc_threads()),
            pauses: self.pauses.histograms(),
            pauses_incomplete: self.pauses.is_incomplete(),
            collections: self.collections.merge(facts, now),
            safepoints: best!(facts, Safepoints, now),
            activity: if is_current(Topic::Activity) { self.activity } else { Activity::default() },
            runtime: self.runtime.clone(),
            process,
            resident: best!(facts, Resident, now),
            processors: best!(facts, Processors, now).flatten().or(self.processors_by_kernel(now)),
            cgroup: best!(facts, Cgroup, now).unwrap_or_default(),
            threads: if is_current(Topic::ThreadClocks) { self.thread_report.clone() } else { Arc::default() },
            deadlocked: self.deadlocks.judge(all!(facts, Deadlocks, now)),
            waiting: best!(facts, ThreadStacks, now)
                .map(|scan| self.waiting.sort(scan, virtual_threads.queued, || self.threads.pools_by_tid())),
            virtual_threads,
            spaces: best!(facts, Spaces, now),
            heap_options: self.setup.heap_options,
            live_readings: self.heap.live_readings(),
            live_bytes: self.heap.live().filter(|_| is_current(Topic::Spaces)),
            allocated_bytes: self
                .allocation
                .total(now)
                .filter(|_| is_current(Topic::Allocation) || is_current(Topic::Spaces)),
            allocation_lacks_ended_threads: self.allocation.lacks_ended_threads(),
            promoted_bytes: self.promotion.total().filter(|_| is_current(Topic::Spaces)),
            gc_causes: self.pauses.causes(),
            direct_memory_max_bytes: limits.and_then(|limits| limits.direct.or(heap.as_ref()?.usage.max)),
            heap,
            non_heap: non_heap.map(Arc::new),
            buffers: merge::buffers(facts, now),
            pending_finalization: best!(facts, PendingFinalization, now).flatten(),
            warm_up_work: best!(facts, WarmUpWork, now).unwrap_or_default(),
            warming_up: self.cpu.warming_up().filter(|_| knows_roles),
            mbeans: best!(facts, MBeans, now),
            polling: best!(facts, Polling, now).unwrap_or_default(),
            overhead: self.cpu.overhead(),
            advice: None,
            routes: None,
        }
    }

    /// What has happened since the last call, for the timeline.
    pub fn take_progress(&mut self, now: Nanos) -> Progress {
        self.update_accounts(now);
        let follows_interruptions = self.facts.supplier(Topic::Interruptions, now).is_some();
        Progress { pauses: self.pauses.take_new(), follows_interruptions, ..std::mem::take(&mut self.progress) }
    }

    /// The application's threads that used most CPU since the last call, each with that amount.
    pub fn take_busiest_threads(&mut self, limit: usize) -> Vec<BusyThread> {
        self.threads.take_busiest_since_last_call(limit)
    }

    /// What each source should supply: the topics for which no better one does.
    pub fn needs(&mut self, now: Nanos) -> Needs {
        self.update_accounts(now);
        let mut needs = Needs {
            pause_totals: self.pauses.needs_totals(),
            runtime_tasks: self.threads.runtime_tids(),
            named_tasks: self.threads.named_tids(),
            counted_collectors: match self.facts.best(Topic::Collections, now) {
                Some(Fact::Collections { collectors, .. })
                    if self.supplier(Topic::Collections, now) != Some(Source::Jmx) =>
                {
                    collectors.clone()
                }
                _ => Arc::default(),
            },
            known_pools: self.pools_from_memory(now),
            java_threads: self.threads.java_threads(),
            lock_waiters: all!(self.facts, Deadlocks, now).find_map(|scan| scan.waiters.clone()),
            trusts_allocation_total: self.runtime.as_ref().is_some_and(|runtime| !runtime.version.starts_with("1.8")),
            depends_on_jmx: self.depends_on_jmx(now),
            metaspace_stale_since: self.non_heap.stale_since(),
            last_unlogged_pause: self.pauses.last_unlogged_pause(),
            notification_cpu: self.cpu.overhead().notifications,
            ..Needs::default()
        };
        for topic in Topic::iter().filter(|&topic| self.is_wanted(topic, now)) {
            let supplier = self.facts.complete_supplier(topic, now);
            for &source in ranking(topic) {
                needs.topics.insert((source, topic));
                if Some(source) == supplier {
                    break;
                }
            }
        }
        // Attaching gives only the heap's total, which is not worth a command beside what the counters give.
        if self.supplier(Topic::Spaces, now).is_some() {
            needs.topics.remove(&(Source::Attach, Topic::Heap));
        }
        needs
    }

    /// The source that is believed about `topic`.
    pub fn supplier(&self, topic: Topic, now: Nanos) -> Option<Source> {
        self.facts.supplier(topic, now)
    }

    /// Whether facts have come that can be used only after a scan of all threads.
    pub fn needs_scan(&self) -> bool {
        self.awaits_scan
    }

    pub fn status_of(&self, source: Source) -> Option<&Status> {
        self.statuses.get(&source)
    }

    pub fn is_in_pause(&self) -> bool {
        self.pauses.is_in_pause()
    }

    fn is_wanted(&self, topic: Topic, now: Nanos) -> bool {
        match topic {
            Topic::Runtime => self.runtime.is_none(),
            Topic::ThreadNames => self.threads.role_clocks().is_none(),
            Topic::Processors => self.processors_by_kernel(now).is_none(),
            Topic::Allocation => self.allocation.needs_jvms_total(),
            // Asking the scheduler's bean would create the scheduler, and fix its settings. This thread comes with it.
            Topic::VirtualThreads => self.thread_report.pools.keys().any(|pool| pool.starts_with("VirtualThread-unb")),
            Topic::NonHeap => {
                [Topic::CodeCache, Topic::Metaspace].iter().any(|&part| self.supplier(part, now).is_none())
                    || !self.non_heap.is_fresh()
            }
            topic => !self.setup.unwanted.contains(&topic),
        }
    }

    fn depends_on_jmx(&self, now: Nanos) -> bool {
        let lacks =
            |topic: Topic| self.is_wanted(topic, now) && self.supplier(topic, now).is_none_or(|it| it == Source::Jmx);
        [Topic::Pauses, Topic::Activity, Topic::JavaThreads, Topic::Stacks].into_iter().any(lacks)
    }

    fn pools_from_memory(&self, now: Nanos) -> Vec<Text> {
        let code = all!(self.facts, CodeCache, now).flat_map(|pools| pools.iter().map(|pool| pool.name.clone()));
        let buffers = all!(self.facts, Buffers, now).filter(|pools| !has_mapped(pools));
        code.chain(buffers.flat_map(|pools| pools.iter().map(|pool| pool.name.clone()))).collect()
    }

    /// `None` for a JVM that counts its processors by rules of its own.
    fn processors_by_kernel(&self, now: Nanos) -> Option<u64> {
        self.runtime.as_ref().filter(|runtime| runtime.counts_processors_by_quota())?;
        best!(self.facts, Process, now)?.processors
    }

    /// Uses up a fact that tells of events, and keeps one that tells of a state.
    fn take_in(&mut self, source: Source, fact: Fact, expires_at: Nanos, now: Nanos) {
        let topic = Topic::from(&fact);
        self.facts.put(source, topic, None, expires_at);
        // A passive source is read right after the scan.
        self.awaits_scan |=
            source.needs_running_jvm() && matches!(topic, Topic::JavaThreads | Topic::ThreadNames | Topic::GcCpu);
        match fact {
            Fact::ThreadClocks(clocks) => {
                self.arrived.clocks = true;
                self.arrived.scan |= clocks.is_scan;
                self.awaits_scan &= !clocks.is_scan;
                self.threads.add_clocks(clocks.changed, &clocks.ended, clocks.unseen, now);
                if clocks.is_scan {
                    self.threads.note_scan();
                }
            }
            Fact::Pauses(pauses) => self.pauses.add(source, pauses, self.facts.supplier(topic, now)),
            Fact::Interruptions(interruptions) => self.progress.interruptions.push(interruptions),
            Fact::Cycles(cycles) => self.progress.cycles.extend(cycles),
            Fact::Stacks(samples) => self.progress.stacks.extend(samples),
            Fact::RequestThreads(readings) => self.progress.request_threads.extend(readings),
            state => self.facts.put(source, topic, Some(state), expires_at),
        }
    }

    /// Does the accounting that depends on several facts, in the one order that is right. Every output begins with it.
    fn update_accounts(&mut self, now: Nanos) {
        self.facts.set_jvm_stopped(best!(self.facts, Stopped, now).flatten() == Some(true));
        self.pauses.follow(self.facts.supplier(Topic::Pauses, now));
        self.cpu.set_subscribed(best!(self.facts, Polling, now).is_some_and(|polling| polling.subscribed));
        self.awaits_scan &= self.facts.supplier(Topic::ThreadClocks, now).is_some();
        if let Some(Fact::Activity(activity)) = self.facts.take_new(Topic::Activity, now) {
            self.activity = activity.no_lower_than(&mut self.highest_activity);
        }
        if let Some(Fact::Runtime(runtime)) = self.facts.take_new(Topic::Runtime, now) {
            self.runtime = Some(runtime.clone());
        }

        self.account_memory(now);

        let arrived = std::mem::take(&mut self.arrived);
        let names_changed = if self.awaits_scan { false } else { self.name_threads(now) };
        self.account_cpu(arrived.clocks, now);
        if !self.awaits_scan {
            self.correct_gc_cpu(now);
        }
        if arrived.scan || names_changed {
            let hold_after = self.expects_names().then(|| now.saturating_sub(self.setup.longest_wait_for_names));
            self.thread_report = Arc::new(self.threads.report(now, hold_after));
        }
    }

    /// For a JVM that has ended: its live data, and how many collections set that. The counters file outlives the JVM's
    /// memory, and has the collections that came after the last reading.
    pub fn take_final_heap(&mut self, now: Nanos) -> Option<(u64, u64)> {
        self.facts.withdraw(Source::Memory);
        self.account_memory(now);
        Some((self.heap.live()?, self.heap.live_readings()))
    }

    fn account_memory(&mut self, now: Nanos) {
        let (counter, ended_threads) = (self.supplier(Topic::Allocation, now), self.activity.threads_ended());
        if counter.is_none() {
            self.allocation.forget_count();
        }
        if let Some((source, expires_at, Fact::Spaces(spaces))) = self.facts.take_new_with_origin(Topic::Spaces, now) {
            self.allocation.add_spaces(spaces, ended_threads);
            self.promotion.add(spaces);
            let heap = Fact::Heap(Arc::new(self.heap.add(Spaces::clone(spaces))));
            self.facts.replace_derived(source, heap, expires_at);
        }
        if let (Some(source), Some(&Fact::Allocation(count))) = (counter, self.facts.take_new(Topic::Allocation, now)) {
            self.allocation.add_count(source, count, ended_threads);
        }
        if let Some(&Fact::Metaspace(metaspace)) = self.facts.take_new(Topic::Metaspace, now) {
            self.non_heap.add(metaspace, self.setup.jvm_started, now);
        }
    }

    /// Gives the kernel's tasks their Java names and states. Returns whether those have changed.
    fn name_threads(&mut self, now: Nanos) -> bool {
        if let Some(Fact::ThreadNames(names)) = self.facts.take_new(Topic::ThreadNames, now) {
            self.threads.name_from_dump(names);
        }
        self.threads.set_java_threads(all!(self.facts, JavaThreads, now).cloned().collect())
    }

    fn account_cpu(&mut self, has_new_clocks: bool, now: Nanos) {
        let process = match self.facts.take_new(Topic::ProcessCpu, now) {
            Some(&Fact::ProcessCpu(cpu)) => Some(cpu.max(self.process_cpu)),
            _ => None,
        };
        self.process_cpu = process.unwrap_or(self.process_cpu);
        if has_new_clocks {
            let operations = best!(self.facts, VmOperations, now);
            let safepoint_time = best!(self.facts, Safepoints, now).map(|safepoints| safepoints.time);
            let clocks = Clocks { roles: self.threads.role_clocks(), operations, safepoint_time, process };
            self.progress.cpu.extend(self.cpu.advance(clocks, now));
        }
    }

    /// Corrects the threads' GC CPU by what the JVM itself says.
    fn correct_gc_cpu(&mut self, now: Nanos) {
        if let Some(&Fact::GcCpu(Some(jvms_own))) = self.facts.take_new(Topic::GcCpu, now) {
            self.cpu.set_gc_baseline(jvms_own);
        }
        let lacks_operations = self.facts.supplier(Topic::VmOperations, now).is_none();
        let collections = self.facts.take_new(Topic::Collections, now);
        if let Some(Fact::Collections { collectors, as_of }) = collections
            && lacks_operations
            && !collectors.is_empty()
        {
            self.cpu.cap_vm_share(collectors.iter().map(|totals| totals.time).fold(0, Nanos::saturating_add), *as_of);
        }
    }

    /// Whether a source of full thread names works, or soon will.
    fn expects_names(&self) -> bool {
        let mut statuses = ranking(Topic::JavaThreads).iter().filter_map(|source| self.statuses.get(source));
        statuses.any(|status| status.is_up() || status.is_starting())
    }

    /// The sources' own statuses, overruled by what only the core knows.
    fn statuses_as_shown(&self, jvm_is_stopped: bool, now: Nanos) -> BTreeMap<Source, Status> {
        let mut statuses = self.statuses.clone();
        if let Some(source) = self.supplier(Topic::ThreadClocks, now).filter(|_| self.threads.role_clocks().is_none()) {
            statuses.insert(source, Status::Limited(Reason::ThreadsUnnamed.into()));
        }
        for (_, status) in statuses.iter_mut().filter(|(source, _)| jvm_is_stopped && source.needs_running_jvm()) {
            let class = status.problem().map(|problem| problem.reason.class());
            if !matches!(class, Some(Class::Chosen | Class::Deferred | Class::Lasting | Class::Final)) {
                *status = Status::Down(Reason::Stopped.into());
            }
        }
        statuses
    }
}
