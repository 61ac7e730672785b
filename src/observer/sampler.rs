//! The thread that reads one JVM's free sources and publishes its snapshots. It never waits on the target,
//! except to switch off a GC log that it gives up.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use tracing::{info, warn};

use super::link::Update;
use super::recorder::Recorder;
use super::{Observed, Options};
use crate::clock;
use crate::discovery::target::Target;
use crate::discovery::tasks::Tasks;
use crate::model::ledger::Ledger;
use crate::model::reading::TaskReading;
use crate::model::status::{Problem, Reason, Source, Status};
use crate::model::threads::role;
use crate::model::threads::table::ThreadTable;
use crate::model::warm_up::WarmUp;
use crate::model::{MILLISECOND, Nanos, SECOND, Tid};
use crate::source::kernel::{self, Cgroup};
use crate::source::perfdata::CountersFile;

#[derive(Clone, Copy)]
struct Pace {
    /// It reads the process's clock, for which the kernel goes through every thread.
    snapshot: Nanos,
    gc_cpu: Nanos,
    /// The counters file holds only the last one.
    pauses: Nanos,
}

const METRICS_PACE: Pace = Pace { snapshot: 800 * MILLISECOND, gc_cpu: 800 * MILLISECOND, pauses: 100 * MILLISECOND };
const TIMELINE_PACE: Pace = Pace { gc_cpu: 200 * MILLISECOND, pauses: 20 * MILLISECOND, ..METRICS_PACE };
/// A thread's clock goes with the thread, so what it used after the last reading is lost.
const WHOLE_RUN_PACE: Pace = Pace { snapshot: 40 * MILLISECOND, gc_cpu: 40 * MILLISECOND, pauses: 40 * MILLISECOND };

const HURRY_FOR: Nanos = 20 * SECOND;
const COMPLETE_SCAN_PACE: Nanos = 300 * SECOND;

pub struct Sampler {
    target: Arc<Target>,
    options: Arc<Options>,
    observed: Arc<Observed>,
    recorder: Option<Recorder>,
    pace: Pace,
    tasks: Tasks,
    task_count: u64,
    counters: Result<CountersFile, Problem>,
    cgroup: Cgroup,
    ledger: Ledger,
    next_snapshot: Nanos,
    next_gc_cpu: Nanos,
    next_scan: Nanos,
    /// The process's clock at the last scan.
    cpu_at_scan: Nanos,
    next_complete_scan: Nanos,
    /// Until when the counters are read at the quick pace.
    hurry_until: Nanos,
}

impl Sampler {
    pub fn new(target: Arc<Target>, options: Arc<Options>, observed: Arc<Observed>) -> io::Result<Self> {
        let lookalikes = role::lookalikes(|flag| target.launch.has_flag(flag), target.is_jdk8());
        let threads = ThreadTable::new(&target.process_name, lookalikes, options.limits);
        let collects_alone = target.is_jdk8() || target.launch.has_flag("UseConcMarkSweepGC");
        let warm_up = WarmUp::new(target.jvm_started, clock::nanos(options.warm_up_limit), clock::now());
        let mut ledger = Ledger::new(observed.identity.clone(), threads, warm_up, collects_alone);
        ledger.current.overhead.budget_cores = options.overhead_budget;
        let counters = CountersFile::open(&target);
        Ok(Self {
            tasks: Tasks::open(&target.process)?,
            recorder: options.recording.as_ref().map(|recording| Recorder::new(observed.clone(), recording)),
            pace: if options.whole_run {
                WHOLE_RUN_PACE
            } else if options.recording.is_some() {
                TIMELINE_PACE
            } else {
                METRICS_PACE
            },
            observed,
            task_count: 0,
            cgroup: Cgroup::default(),
            next_snapshot: 0,
            next_gc_cpu: 0,
            next_scan: 0,
            cpu_at_scan: 0,
            next_complete_scan: 0,
            hurry_until: 0,
            counters,
            ledger,
            target,
            options,
        })
    }

    /// Returns when the JVM has exited or jvmtap is stopping.
    pub fn run(mut self, updates: &Receiver<Update>) {
        loop {
            let now = clock::now();
            if now >= self.next_snapshot.min(self.next_scan) {
                updates.try_iter().for_each(|update| self.handle(update));
                let last = self.observed.stop.is_set() || self.target.process.has_exited();
                self.take_snapshot(now >= self.next_scan || last);
                if last {
                    break;
                }
            } else if now >= self.next_gc_cpu {
                self.sample_gc();
            } else if !(self.counters.as_ref().is_ok_and(CountersFile::pauses_stand_still)
                && self.ledger.extend_quiet(now))
            {
                self.read_counters();
            }
            self.record(false);
            let is_hurried = self.recorder.is_some() || now < self.hurry_until || self.ledger.is_in_pause();
            let has_log = self.recorder.as_ref().is_some_and(|recorder| recorder.log.is_some());
            let follows_pauses = has_log || (is_hurried && self.ledger.counters_give_pauses());
            let next_pauses = if follows_pauses { now + self.pace.pauses } else { Nanos::MAX };
            let wake = next_pauses.min(self.next_gc_cpu).min(self.next_snapshot).min(self.next_scan);
            if let Ok(update) = updates.recv_timeout(clock::until(wake)) {
                self.handle(update);
            }
        }
        self.read_counters();
        self.record(true);
    }

    fn take_snapshot(&mut self, full_scan: bool) {
        let alive = self.sample(full_scan);
        if full_scan && alive {
            self.next_scan = clock::now() + clock::nanos(self.options.interval);
            self.report_threads();
        }
        let snapshot = self.ledger.snapshot();
        if let Some(recorder) = self.recorder.as_mut().filter(|_| full_scan) {
            recorder.cut_window(&mut self.ledger, &snapshot);
        }
        self.observed.publish(snapshot);
    }

    fn record(&mut self, last: bool) {
        let Some(recorder) = &mut self.recorder else {
            // Waking up is most of what a read costs, so the quick pace is kept for when pauses are being missed.
            if self.ledger.take_pauses().0.iter().any(|pause| !pause.exact) {
                self.hurry_until = clock::now() + HURRY_FOR;
            }
            return;
        };
        let outcome = recorder.record(&mut self.ledger);
        recorder.send_windows(last);
        if let Err(problem) = outcome {
            self.set_status(Source::GcLog, Status::Down(problem));
        }
    }

    fn handle(&mut self, update: Update) {
        match update {
            Update::Status(source, status) => {
                if source == Source::Jmx && !status.is_up() && self.ledger.current.beans.is_some() {
                    self.ledger.set_beans(None);
                    self.ledger.threads.set_roster(None);
                    self.next_scan = 0;
                }
                self.set_status(source, status);
            }
            Update::Attaching(attaching) => self.ledger.set_attaching(attaching),
            Update::LoadingAgent => self.ledger.excuse_agent(clock::now()),
            Update::Subscribed(subscribed) => self.ledger.set_subscribed(subscribed),
            Update::Spent { cost, once } => {
                let overhead = &mut self.ledger.current.overhead;
                let total = if once { &mut overhead.attaching } else { &mut overhead.polls };
                *total = total.saturating_add(cost);
            }
            Update::Limited(limited) => self.ledger.current.overhead.limited = limited,
            Update::Stacks(samples) => {
                if let Some(recorder) = &mut self.recorder {
                    recorder.add_stacks(samples);
                }
            }
            Update::DumpedNames(names) => {
                self.ledger.threads.name_from_dump(&names);
                self.next_snapshot = 0;
            }
            Update::Polled { beans, roster } => {
                // The scan brings in the tasks that the roster names, and the clocks that the bean's GC CPU replaces.
                self.sample(true);
                self.ledger.set_beans(Some(beans));
                self.ledger.threads.set_roster(Some(roster));
                self.ledger.current.jmx_polls += 1;
                self.set_status(Source::Jmx, Status::Up);
                self.report_threads();
                self.next_snapshot = 0;
            }
            Update::Collections(collections, complete_until) => {
                self.ledger.add_collections(&collections, complete_until);
                self.recorder.iter().for_each(|recorder| recorder.add_cycles(&collections));
            }
            Update::GcLog(log) => {
                if let Some(recorder) = &mut self.recorder {
                    recorder.log = Some(*log);
                    self.set_status(Source::GcLog, Status::Up);
                }
            }
            Update::CollectorTotals(totals, read_at) => self.ledger.add_collector_totals(&totals, read_at),
        }
    }

    /// Returns whether the JVM still lives. If not, the ledger keeps its last figures.
    fn sample(&mut self, full_scan: bool) -> bool {
        let now = clock::now();
        (self.next_snapshot, self.next_gc_cpu) = (now + self.pace.snapshot, now + self.pace.gc_cpu);
        let outcome = if full_scan { self.scan_all() } else { self.scan_runtime() };
        self.read_counters();
        let Ok(process_cpu) = kernel::process_cpu(&self.target.process) else { return false };
        self.ledger.account_cpu(process_cpu, clock::now());
        let status = match outcome {
            Err(error) => Status::Down(Reason::NoClocks.because(error)),
            Ok(()) if self.ledger.threads.role_clocks().is_none() => Status::Limited(Reason::ThreadsUnnamed.into()),
            Ok(()) => Status::Up,
        };
        self.set_status(Source::Kernel, status);
        true
    }

    /// A failure is left for the next snapshot to report.
    fn sample_gc(&mut self) {
        self.next_gc_cpu = clock::now() + self.pace.gc_cpu;
        if self.scan_runtime().is_ok() {
            self.read_counters();
            self.ledger.sample_gc(clock::now());
        }
    }

    /// Most of a server's threads sleep. They are passed over while the others explain all but 1% of the new CPU.
    fn scan_all(&mut self) -> io::Result<()> {
        let (target, now) = (self.target.clone(), clock::now());
        let cpu_before = kernel::process_cpu(&target.process)?;
        self.ledger.current.process = kernel::process_figures(&target.process);
        self.ledger.current.cgroup = self.cgroup.read(&target.process);
        self.tasks.clock(target.process.pid)?;
        self.task_count = self.tasks.count()?;
        let (warm, mut rest) = self.ledger.threads.warm_and_cold_tids(now);
        let same_count = self.task_count == (warm.len() + rest.len()) as u64;
        self.read_tasks(warm)?;

        let tolerance =
            MILLISECOND.max(cpu_before.saturating_sub(std::mem::replace(&mut self.cpu_at_scan, cpu_before)) / 100);
        let explained = self.ledger.threads.unexplained(kernel::process_cpu(&target.process)?) < tolerance;
        if !(same_count && explained && now < self.next_complete_scan) {
            self.next_complete_scan = now + COMPLETE_SCAN_PACE;
            // Known tasks are read even if the listing lacks them: only a failed read proves that one has ended.
            rest.extend(self.tasks.list()?.into_iter().filter(|&tid| !self.ledger.threads.knows(tid)));
            self.read_tasks(rest)?;
            self.ledger.threads.write_off(cpu_before);
        }
        Ok(())
    }

    /// Reads the JVM's own threads, and any new ones: GC workers and compilers start on demand.
    fn scan_runtime(&mut self) -> io::Result<()> {
        let mut tids = self.ledger.threads.runtime_tids();
        let count = self.tasks.count()?;
        if std::mem::replace(&mut self.task_count, count) != count {
            tids.extend(self.tasks.list()?.into_iter().filter(|&tid| !self.ledger.threads.knows(tid)));
        }
        self.tasks.clock(self.target.process.pid)?;
        self.read_tasks(tids)
    }

    fn read_tasks(&mut self, tids: Vec<Tid>) -> io::Result<()> {
        let now = clock::now();
        let threads = &mut self.ledger.threads;
        for tid in tids {
            let reading = self.tasks.clock(tid).and_then(|cpu| {
                let name = threads.wants_name(tid, cpu).then(|| self.tasks.name(tid)).transpose()?;
                Ok(TaskReading { tid, cpu, name })
            });
            match reading {
                Ok(reading) => threads.observe(reading, now),
                Err(error) if Tasks::has_ended(&error) => threads.retire(tid),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn report_threads(&mut self) {
        if !self.ledger.current.sources.get(&Source::Kernel).is_some_and(Status::is_up) {
            self.ledger.current.threads = Arc::default();
            return;
        }
        let names_expected = self
            .ledger
            .current
            .sources
            .get(&Source::Jmx)
            .is_none_or(|status| status.problem().is_none_or(|problem| problem.reason.is_passing()));
        let longest_hold = 2 * clock::nanos(self.options.jmx_interval) + 15 * SECOND;
        let hold_after = names_expected.then(|| clock::now().saturating_sub(longest_hold));
        self.ledger.current.threads = Arc::new(self.ledger.threads.report(self.ledger.current.taken_at, hold_after));
    }

    fn read_counters(&mut self) {
        let reading = self.counters.as_mut().map_err(|problem| problem.clone()).and_then(CountersFile::read);
        let status = reading.as_ref().map_or_else(|problem| Status::Down(problem.clone()), |_| Status::Up);
        if let Err(problem) = &reading {
            // A file that was damaged once is not believed again.
            self.counters = Err(problem.clone());
        }
        self.ledger.set_counters(reading.ok());
        // The JVM writes its properties late in its start, after any Java agent has run.
        if let (None, Ok(file)) = (&self.ledger.current.runtime, &self.counters) {
            self.ledger.current.runtime = file.runtime();
        }
        self.set_status(Source::Perfdata, status);
    }

    /// Logs each change once, and a cause that two sources share only for the first.
    fn set_status(&mut self, source: Source, status: Status) {
        let sources = &mut self.ledger.current.sources;
        let reason = |status: &Status| status.problem().map(|problem| problem.reason);
        let known = sources.values().any(|other| reason(other) == reason(&status));
        let recovered = sources.get(&source).and_then(reason).is_some();
        let source_name = source.name();
        match status.problem() {
            Some(_) if !known && self.target.process.has_exited() => {}
            None if recovered => info!(source = source_name, "the source is up"),
            None => {}
            Some(problem) if known || problem.reason.is_passing() => {}
            Some(problem) if problem.reason.is_expected() => {
                info!(source = source_name, reason = problem.reason.code(), "{problem}")
            }
            Some(problem) => warn!(source = source_name, reason = problem.reason.code(), "{problem}"),
        }
        sources.insert(source, status);
    }
}
