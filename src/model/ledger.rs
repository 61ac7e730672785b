//! One JVM's running account: every reading goes in here, and the snapshot is kept current.

use std::sync::Arc;

use super::Nanos;
use super::cpu::gc_total::{GcCpuSource, GcTotal};
use super::cpu::vm_share::{Operations, VmShare};
use super::pauses::{PauseLedger, kinds};
use super::reading::{Activity, Beans, Collection, CollectorTotals, Counters};
use super::snapshot::{Identity, Snapshot};
use super::status::{Source, Status};
use super::threads::role::Role;
use super::threads::table::{RoleClocks, ThreadTable};
use super::timeline::CpuSample;
use super::timeline::track::Event;
use super::warm_up::WarmUp;

/// Adds up a clock's increase during the times when it runs on jvmtap's behalf.
#[derive(Default)]
struct Meter {
    running: bool,
    /// Keeps the meter on for the reading that follows its being switched off.
    ran: bool,
    last: Option<Nanos>,
}

impl Meter {
    fn switch(&mut self, on: bool) {
        self.running = on;
        self.ran |= on;
    }

    fn read(&mut self, clock: Nanos) -> Nanos {
        let increase = clock.saturating_sub(self.last.replace(clock).unwrap_or(clock));
        if std::mem::replace(&mut self.ran, self.running) { increase } else { 0 }
    }
}

/// GC CPU by the threads' clocks.
struct GcByThreads {
    total: Nanos,
    on_vm_thread: Nanos,
}

pub struct Ledger {
    pub threads: ThreadTable,
    /// Figures that need no accounting are written here directly.
    pub current: Snapshot,
    gc_total: GcTotal,
    warm_up: WarmUp,
    vm_share: VmShare,
    pauses: PauseLedger,
    new_pauses: Vec<Event>,
    /// Until when JMX has told of every pause.
    notified_until: Option<Nanos>,
    cpu_sample: Option<CpuSample>,
    counters: Option<Counters>,
    counters_give_pauses: bool,
    attach_cost: Meter,
    notification_cost: Meter,
}

impl Ledger {
    pub fn new(identity: Arc<Identity>, threads: ThreadTable, warm_up: WarmUp, vm_thread_collects_alone: bool) -> Self {
        Self {
            threads,
            current: Snapshot { identity, ..Snapshot::default() },
            gc_total: GcTotal::default(),
            warm_up,
            vm_share: VmShare::new(vm_thread_collects_alone),
            pauses: PauseLedger::default(),
            new_pauses: Vec::new(),
            notified_until: None,
            cpu_sample: None,
            counters: None,
            counters_give_pauses: false,
            attach_cost: Meter::default(),
            notification_cost: Meter::default(),
        }
    }

    /// Whether the counters file tells pauses from cycles, which makes GC notifications needless.
    pub fn counters_give_pauses(&self) -> bool {
        self.counters_give_pauses
    }

    pub fn is_in_pause(&self) -> bool {
        self.pauses.is_in_pause()
    }

    /// See [`PauseLedger::extend_quiet`].
    pub fn extend_quiet(&mut self, read_at: Nanos) -> bool {
        self.counters_give_pauses && self.pauses.extend_quiet(read_at)
    }

    pub fn set_counters(&mut self, counters: Option<Counters>) {
        self.current.safepoints = counters.as_ref().and_then(|counters| counters.safepoints);
        self.current.warm_up_work = counters.as_ref().map(|counters| counters.warm_up_work).unwrap_or_default();
        self.counters_give_pauses = false;
        if let Some(counters) = &counters {
            self.set_activity(counters.activity);
            if let Some(collectors) = kinds::pause_counters(counters) {
                self.counters_give_pauses = true;
                for (gc, collector) in &collectors {
                    self.new_pauses.extend(self.pauses.add_counters(gc, collector, counters.read_at));
                }
                self.current.pauses_incomplete =
                    kinds::misses_pauses(&collectors.iter().map(|c| c.0).collect::<Vec<_>>());
            }
        }
        self.counters = counters;
    }

    /// Takes a sample for the timeline, and leaves the snapshot as it is. Call after the runtime threads' clocks and
    /// then the counters have been read.
    pub fn sample_gc(&mut self, now: Nanos) {
        if let Some(clocks) = self.threads.role_clocks() {
            self.advance_gc(&clocks, now);
        }
    }

    fn advance_gc(&mut self, clocks: &RoleClocks, now: Nanos) -> GcByThreads {
        let operations = self.counters.as_ref().and_then(Operations::from_counters);
        let (pause_workers, concurrent_workers) = (clocks.of(Role::PauseWorker), clocks.of(Role::ConcurrentWorker));
        let vm_gc =
            self.vm_share.advance(now, clocks.of(Role::VmThread), pause_workers + concurrent_workers, operations);
        let (in_pauses, concurrent) = (pause_workers + vm_gc, concurrent_workers + clocks.of(Role::GcService));
        self.cpu_sample = Some(CpuSample { at: now, in_pauses, concurrent });
        GcByThreads { total: in_pauses + concurrent, on_vm_thread: vm_gc }
    }

    /// Call after the runtime threads' clocks, the counters and then the process's clock have been read.
    pub fn account_cpu(&mut self, process_cpu: Nanos, now: Nanos) {
        self.current.taken_at = now;
        let process_cpu = process_cpu.max(self.current.process_cpu.unwrap_or(0));
        self.current.process_cpu = Some(process_cpu);
        let Some(clocks) = self.threads.role_clocks() else {
            self.attach_cost.last = Some(0);
            return;
        };
        let by_threads = self.advance_gc(&clocks, now);
        self.gc_total.set_threads(by_threads.total);
        let vm_roles = [Role::VmThread, Role::VmService, Role::AttachListener, Role::Notifier];
        let vm = vm_roles.iter().map(|&role| clocks.of(role)).sum::<Nanos>().saturating_sub(by_threads.on_vm_thread);
        let gc = self.gc_total.get().map_or(0, |(total, _)| total);
        self.current.components.get_or_insert_default().advance(process_cpu, gc, clocks.of(Role::Jit), vm);
        self.current.warming_up = self.warm_up.observe(now, clocks.of(Role::Jit));
        self.current.overhead.attaching += self.attach_cost.read(clocks.of(Role::AttachListener));
        self.current.overhead.notifications += self.notification_cost.read(clocks.of(Role::Notifier));
    }

    /// Call right after [`Self::account_cpu`]. `None` means that JMX is lost, and its figures with it.
    pub fn set_beans(&mut self, beans: Option<Arc<Beans>>) {
        self.gc_total.set_bean(beans.as_ref().and_then(|beans| beans.gc_cpu));
        if let Some(beans) = &beans {
            self.current.runtime = beans.runtime.clone().or(self.current.runtime.take());
            if self.counters.is_none() {
                self.set_activity(beans.activity);
            }
            if !self.counters_give_pauses() && !beans.collectors.is_empty() {
                let times = beans.collectors.iter().map(|totals| totals.time);
                self.vm_share.cap(times.fold(0, Nanos::saturating_add), beans.asked_at);
            }
        }
        self.notified_until = self.notified_until.filter(|_| beans.is_some());
        self.current.beans = beans;
    }

    /// `complete_until` is a time before which no further notification can have begun.
    pub fn add_collections(&mut self, collections: &[Collection], complete_until: Option<Nanos>) {
        if !self.counters_give_pauses() {
            self.new_pauses
                .extend(collections.iter().filter_map(|collection| self.pauses.add_notification(collection)));
            self.notified_until = self.notified_until.max(complete_until);
        }
    }

    /// Takes collectors' totals whose notifications, if any, have all arrived.
    pub fn add_collector_totals(&mut self, collectors: &[CollectorTotals], read_at: Nanos) {
        if !self.counters_give_pauses() {
            self.new_pauses.extend(collectors.iter().filter_map(|totals| self.pauses.add_totals(totals, read_at)));
            self.notified_until = self.pauses.counted_until().and(Some(read_at));
            self.current.pauses_incomplete =
                kinds::misses_pauses(&collectors.iter().map(|c| &*c.name).collect::<Vec<_>>());
        }
    }

    /// The pauses counted since the last call, and until when all are known, if a source tells of pauses at all.
    pub fn take_pauses(&mut self) -> (Vec<Event>, Option<Nanos>) {
        let counted_until = self.pauses.counted_until();
        let known_until =
            if self.counters_give_pauses() { counted_until } else { counted_until.and(self.notified_until) };
        (std::mem::take(&mut self.new_pauses), known_until)
    }

    pub fn take_cpu_sample(&mut self) -> Option<CpuSample> {
        self.cpu_sample.take()
    }

    pub fn set_attaching(&mut self, attaching: bool) {
        self.attach_cost.switch(attaching);
    }

    pub fn excuse_agent(&mut self, now: Nanos) {
        self.warm_up.excuse_attaching(now);
    }

    pub fn set_subscribed(&mut self, subscribed: bool) {
        self.notification_cost.switch(subscribed);
        self.current.overhead.subscribed = subscribed;
    }

    pub fn snapshot(&self) -> Snapshot {
        let fed = self.counters.is_some() || self.current.beans.is_some();
        let pauses_fed = self.counters_give_pauses() || self.current.beans.is_some();
        let clocks_fed = self.current.sources.get(&Source::Kernel).is_some_and(Status::is_up);
        Snapshot {
            gc_cpu: self.gc_total.get().filter(|&(_, source)| clocks_fed || source == GcCpuSource::MxBean),
            components: self.current.components.filter(|_| clocks_fed),
            pauses: if pauses_fed { self.pauses.histograms() } else { Vec::new() },
            activity: if fed { self.current.activity } else { Activity::default() },
            ..self.current.clone()
        }
    }

    /// The two sources round differently, so counters keep their highest value.
    fn set_activity(&mut self, new: Activity) {
        let old = self.current.activity;
        self.current.activity = Activity {
            threads_started: new.threads_started.max(old.threads_started),
            classes_loaded: new.classes_loaded.max(old.classes_loaded),
            classes_unloaded: new.classes_unloaded.max(old.classes_unloaded),
            compilation_time: new.compilation_time.max(old.compilation_time),
            ..new
        };
    }
}
