//! Reads as few of a process's thread clocks as will account for its CPU.

use std::collections::{HashMap, HashSet};
use std::io;

use crate::model::fact::ThreadClocks;
use crate::model::needs::Needs;
use crate::model::reading::TaskReading;
use crate::model::{MILLISECOND, Nanos, SECOND, Tid};
use crate::target::Target;
use crate::target::process::{Process, means_ended};
use crate::target::tasks::Tasks;

/// A task that has not run for this long is cold: it is read only when the others do not explain the process's CPU.
const COLD_AFTER: Nanos = 60 * SECOND;
/// The longest time between reads of any task.
const COMPLETE_SCAN_PACE: Nanos = 300 * SECOND;
/// Cold tasks are passed over while less than this part of the new CPU is unexplained, or less than a millisecond.
const TOLERATED_PERCENT: u64 = 1;

struct Known {
    cpu: Nanos,
    last_ran: Option<Nanos>,
    /// Whether it has been read only once. It may then still have had its creator's name.
    is_new: bool,
}

/// What the last scans found.
#[derive(Clone, Copy)]
struct LastScan {
    process_cpu: Nanos,
    complete_at: Nanos,
}

pub struct TaskScanner {
    tasks: Tasks,
    known: HashMap<Tid, Known>,
    /// The tasks that were there before jvmtap, until their first reading.
    older: HashSet<Tid>,
    count: u64,
    /// The CPU of every task ever seen, and of those that never were.
    explained: Nanos,
    last_scan: Option<LastScan>,
    /// Readings not yet handed over. They outlast a scan that fails halfway.
    pending: ThreadClocks,
}

impl TaskScanner {
    pub fn new(target: &Target) -> io::Result<Self> {
        let tasks = Tasks::open(&target.process)?;
        let own_start = Process::open(std::process::id() as i32)?.stat()?.starttime;
        // The list is oldest first, so only the newer tasks need be looked at.
        let is_newer = |tid: &Tid| tasks.stat(*tid).ok().is_none_or(|stat| stat.starttime >= own_start);
        let jvm_is_older = target.anchor.started < own_start;
        let listed = if jvm_is_older { tasks.list()? } else { Vec::new() };
        let older = listed.into_iter().rev().skip_while(is_newer).collect();
        Ok(Self {
            tasks,
            known: HashMap::new(),
            older,
            count: 0,
            explained: 0,
            last_scan: None,
            pending: ThreadClocks::default(),
        })
    }

    pub fn clock(&self, tid: Tid) -> io::Result<Nanos> {
        self.tasks.clock(tid)
    }

    /// Reads the JVM's own threads, and any new ones: GC workers and compilers start on demand.
    pub fn read_runtime_tasks(&mut self, needs: &Needs, now: Nanos) -> io::Result<ThreadClocks> {
        let mut tids = needs.runtime_tasks.clone();
        let count = self.tasks.count()?;
        if count != self.count {
            tids.extend(self.unknown_tasks()?);
        }
        self.read(tids, needs, now)?;
        self.count = count;
        Ok(std::mem::take(&mut self.pending))
    }

    /// Reads all tasks, but for the cold ones while the others explain the process's CPU. Most of a server's sleep.
    pub fn scan(
        &mut self,
        needs: &Needs,
        process_cpu: impl Fn() -> io::Result<Nanos>,
        now: Nanos,
    ) -> io::Result<ThreadClocks> {
        let cpu_before = process_cpu()?;
        let count = self.tasks.count()?;
        let knows_all = count == self.known.len() as u64;
        let is_warm = |task: &Known| task.is_new || task.last_ran.is_some_and(|at| now < at + COLD_AFTER);
        let (warm, mut cold): (Vec<Tid>, Vec<Tid>) = self.known.keys().partition(|tid| is_warm(&self.known[tid]));
        self.read(warm, needs, now)?;

        let unexplained = process_cpu()?.saturating_sub(self.explained);
        let suffices = |last: &LastScan| {
            let tolerance = MILLISECOND.max(cpu_before.saturating_sub(last.process_cpu) * TOLERATED_PERCENT / 100);
            knows_all && unexplained < tolerance && now < last.complete_at + COMPLETE_SCAN_PACE
        };
        let complete_at = match self.last_scan.filter(suffices) {
            Some(last) => last.complete_at,
            None => {
                // Known tasks are read even if the listing lacks them: only a failed read proves that one has ended.
                cold.extend(self.unknown_tasks()?);
                self.read(cold, needs, now)?;
                self.attribute_to_unseen_threads(cpu_before);
                now
            }
        };
        self.last_scan = Some(LastScan { process_cpu: cpu_before, complete_at });
        self.count = count;
        Ok(ThreadClocks { is_scan: true, ..std::mem::take(&mut self.pending) })
    }

    /// Puts down to unseen threads what the process had used, before every task was read, beyond those tasks.
    fn attribute_to_unseen_threads(&mut self, process_cpu: Nanos) {
        let unseen = process_cpu.saturating_sub(self.explained);
        self.explained += unseen;
        // What the first scan finds is from before jvmtap's time.
        if self.last_scan.is_some() {
            self.pending.unseen += unseen;
        }
    }

    fn unknown_tasks(&self) -> io::Result<Vec<Tid>> {
        Ok(self.tasks.list()?.into_iter().filter(|tid| !self.known.contains_key(tid)).collect())
    }

    fn read(&mut self, tids: Vec<Tid>, needs: &Needs, now: Nanos) -> io::Result<()> {
        for tid in tids {
            match self.read_task(tid, needs, now) {
                Err(error) if means_ended(&error) => {
                    self.known.remove(&tid);
                    self.pending.ended.push(tid);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn read_task(&mut self, tid: Tid, needs: &Needs, now: Nanos) -> io::Result<()> {
        let cpu = self.tasks.clock(tid)?;
        // A clock that fell is that of another thread with the same id.
        let earlier = self.known.get(&tid).filter(|earlier| earlier.cpu <= cpu);
        let ran = cpu - earlier.map_or(0, |earlier| earlier.cpu);
        let is_named = || needs.named_tasks.contains(&tid) || needs.runtime_tasks.binary_search(&tid).is_ok();
        let needs_name = earlier.is_none_or(|earlier| earlier.is_new) || (ran > 0 && !is_named());
        let name = if needs_name { Some(self.tasks.name(tid)?) } else { None };

        let last_ran = earlier.and_then(|earlier| if ran > 0 { Some(now) } else { earlier.last_ran });
        self.known.insert(tid, Known { cpu, last_ran, is_new: earlier.is_none() });
        self.explained += ran;
        if ran > 0 || name.is_some() {
            let predates_jvmtap = self.older.remove(&tid);
            self.pending.changed.push(TaskReading { tid, cpu, name, predates_jvmtap });
        }
        Ok(())
    }
}
