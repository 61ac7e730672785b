//! The running account of every task's CPU. Each nanosecond is credited to one pool, once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::busiest::{Busiest, BusyThread, ThreadKey};
use super::deadlock::Deadlocked;
use super::kernel_name::{self, Restorer};
use super::naming::Renames;
use super::pools::{PoolTotals, Pools, UNATTRIBUTED, fold};
use super::recent::{Recent, RecentRates};
use super::role::Role;
use super::roster::Roster;
use crate::model::reading::{TaskReading, ThreadState};
use crate::model::text::{Text, clean};
use crate::model::{JavaId, Nanos, SECOND, Tid};

/// A task that has not run for this long is read only when the process's clock shows that others are not enough.
const COLD_AFTER: Nanos = 60 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct ThreadLimits {
    pub top_threads: usize,
    pub max_pools: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadReport {
    pub pools: BTreeMap<Text, PoolTotals>,
    pub pool_states: BTreeMap<(Text, ThreadState), u64>,
    /// Absent without JMX.
    pub states: Option<BTreeMap<ThreadState, u64>>,
    pub busiest: Vec<BusyThread>,
    pub recent: Arc<RecentRates>,
    pub deadlocked: Option<Deadlocked>,
}

/// CPU of all tasks ever seen, by role.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoleClocks([Nanos; Role::COUNT]);

impl RoleClocks {
    pub fn of(&self, role: Role) -> Nanos {
        self.0[role as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Naming {
    /// A kernel name seen once: the thread may still carry its creator's.
    Fresh,
    Kernel,
    Dump,
    Java(JavaId),
}

struct Task {
    name: Text,
    pool: Text,
    naming: Naming,
    renames: Renames,
    /// Whether the name is one that JMX could improve on.
    vague: bool,
    role: Role,
    cpu: Nanos,
    credited: Nanos,
    /// The clock when the busiest threads of a window were last taken.
    at_window: Nanos,
    first_seen: Nanos,
    last_ran: Option<Nanos>,
}

pub struct ThreadTable {
    /// What a thread is called until it names itself.
    process_name: String,
    /// See [`super::role::lookalikes`].
    lookalikes: Vec<&'static str>,
    restorer: Restorer,
    tasks: HashMap<Tid, Task>,
    /// A superset of [`Self::runtime_tids`], which spares going through thousands of tasks.
    candidates: BTreeSet<Tid>,
    vm_thread: Option<Tid>,
    clocks: RoleClocks,
    pools: Pools,
    busiest: Busiest,
    recent: Recent,
    unattributed: PoolTotals,
    roster: Option<Arc<Roster>>,
    allocated: HashMap<JavaId, u64>,
}

impl ThreadTable {
    pub fn new(process_name: &str, lookalikes: Vec<&'static str>, limits: ThreadLimits) -> Self {
        Self {
            process_name: process_name.to_owned(),
            lookalikes,
            restorer: Restorer::default(),
            tasks: HashMap::new(),
            candidates: BTreeSet::new(),
            vm_thread: None,
            clocks: RoleClocks::default(),
            pools: Pools::new(limits.max_pools),
            busiest: Busiest::new(limits.top_threads),
            recent: Recent::default(),
            unattributed: PoolTotals::default(),
            roster: None,
            allocated: HashMap::new(),
        }
    }

    /// `None` while the JVM's own threads cannot be told from the application's.
    pub fn role_clocks(&self) -> Option<RoleClocks> {
        self.vm_thread.map(|_| self.clocks)
    }

    pub fn knows(&self, tid: Tid) -> bool {
        self.tasks.contains_key(&tid)
    }

    /// The tasks that ran lately, and the others.
    pub fn warm_and_cold_tids(&self, now: Nanos) -> (Vec<Tid>, Vec<Tid>) {
        let is_warm =
            |task: &Task| task.naming == Naming::Fresh || task.last_ran.is_some_and(|at| now < at + COLD_AFTER);
        self.tasks.keys().partition(|tid| is_warm(&self.tasks[tid]))
    }

    /// The process's CPU that no reading accounts for yet.
    pub fn unexplained(&self, process_cpu: Nanos) -> Nanos {
        process_cpu.saturating_sub(self.clocks.0.iter().sum::<Nanos>() + self.unattributed.cpu.unwrap_or(0))
    }

    /// Call after reading every task. `process_cpu` was read before that, so what it has beyond them is of threads
    /// that ended unseen.
    pub fn write_off(&mut self, process_cpu: Nanos) {
        let unseen = self.unexplained(process_cpu);
        *self.unattributed.cpu.get_or_insert(0) += unseen;
        self.recent.add_to_pool(&UNATTRIBUTED.into(), unseen);
    }

    /// The tasks to read between full scans: the JVM's own, and those that may turn out to be.
    pub fn runtime_tids(&mut self) -> Vec<Tid> {
        let watched = |task: &Task| task.role != Role::Application || task.naming == Naming::Fresh;
        self.candidates.retain(|tid| self.tasks.get(tid).is_some_and(watched));
        self.candidates.iter().copied().collect()
    }

    pub fn wants_name(&self, tid: Tid, cpu: Nanos) -> bool {
        self.tasks.get(&tid).is_none_or(|task| match task.naming {
            _ if cpu < task.cpu => true,
            Naming::Fresh => true,
            Naming::Kernel => cpu > task.cpu && task.role == Role::Application,
            Naming::Dump | Naming::Java(_) => false,
        })
    }

    pub fn observe(&mut self, reading: TaskReading, now: Nanos) {
        let TaskReading { tid, cpu, name } = reading;
        if self.tasks.get(&tid).is_some_and(|task| cpu < task.cpu) {
            self.retire(tid); // The id now belongs to another thread.
        }
        let naming = if self.knows(tid) { Naming::Kernel } else { Naming::Fresh };
        self.candidates.extend((naming == Naming::Fresh).then_some(tid));
        let task = self.tasks.entry(tid).or_insert_with(|| Task {
            name: Text::default(),
            pool: "*".into(),
            naming,
            renames: Renames::default(),
            vague: true,
            role: Role::Application,
            cpu: 0,
            credited: 0,
            at_window: 0,
            first_seen: now,
            last_ran: None,
        });
        if cpu > task.cpu && naming != Naming::Fresh {
            task.last_ran = Some(now);
        }
        self.clocks.0[task.role as usize] += cpu - task.cpu;
        self.recent.add(tid, cpu - task.cpu);
        task.cpu = cpu;
        if let Some(name) = name {
            self.rename(tid, &name, naming);
        }
    }

    pub fn name_from_dump(&mut self, names: &[(Tid, Text)]) {
        for (tid, name) in names.iter().filter(|(_, name)| Role::of(name) != Role::Application) {
            self.rename(*tid, name, Naming::Dump);
        }
    }

    /// Takes names, states and allocation from JMX. With `None`, states become unknown and names stay.
    pub fn set_roster(&mut self, roster: Option<Arc<Roster>>) {
        self.roster = roster.clone();
        let Some(roster) = roster else { return };
        self.allocated.retain(|id, _| roster.threads.contains_key(id));
        for (&id, thread) in &roster.threads {
            if let Some(tid) = thread.tid {
                self.rename(tid, &thread.info.name, Naming::Java(id));
            }
            if let Some(bytes) = thread.allocated {
                let counted = self.allocated.entry(id).or_default();
                self.pools.add_allocated(&thread.pool, bytes.saturating_sub(*counted));
                *counted = bytes.max(*counted);
            }
        }
        let in_pools = self.pools.totals().values().filter_map(|pool| pool.allocated).fold(0, u64::saturating_add);
        self.unattributed.allocated =
            self.unattributed.allocated.max(roster.total_allocated.map(|total| total.saturating_sub(in_pools)));
        for (tid, pool) in &roster.unmatched_pools {
            if let Some(task) = self.tasks.get_mut(tid).filter(|task| task.vague) {
                task.pool = pool.clone();
            }
        }
    }

    /// Credits the pools after a scan.
    /// Tasks with vague names that were first seen after `hold_after` wait for JMX to name them.
    pub fn report(&mut self, now: Nanos, hold_after: Option<Nanos>) -> ThreadReport {
        let named_until = self.roster.as_ref().map_or(0, |roster| roster.read_at);
        let held = |task: &Task| task.vague && hold_after.is_some_and(|after| task.first_seen > after.max(named_until));
        let mut ready: Vec<_> = self.tasks.iter_mut().filter(|(_, task)| !held(task)).collect();
        // Where places run out, the busiest pools get them.
        ready.sort_unstable_by_key(|(_, task)| std::cmp::Reverse(task.cpu));

        let mut report = ThreadReport::default();
        let mut clocks = Vec::with_capacity(ready.len());
        for (&tid, task) in ready {
            self.pools.add_cpu(&task.pool, task.cpu - task.credited);
            task.credited = task.cpu;
            match task.naming {
                Naming::Java(id) => clocks.push((ThreadKey::Java(id), task.name.clone(), task.cpu)),
                // With JMX, this task is either no Java thread or is listed below with JMX's clock.
                _ if self.roster.is_some() && !task.role.is_hidden_from_java() => {}
                _ => clocks.push((ThreadKey::Kernel(tid), task.name.clone(), task.cpu)),
            }
            if self.roster.is_none() {
                *report.pool_states.entry((self.pools.admit(&task.pool), ThreadState::Unknown)).or_default() += 1;
            }
        }
        if let Some(roster) = &self.roster {
            let states = report.states.insert(ThreadState::ALL.map(|state| (state, 0)).into());
            report.deadlocked = roster.deadlocked;
            if let unasked @ 1.. = roster.unasked() as u64 {
                states.insert(ThreadState::Unknown, unasked);
                report.pool_states.insert((UNATTRIBUTED.into(), ThreadState::Unknown), unasked);
            }
            for thread in roster.threads.values() {
                *states.entry(thread.info.state).or_default() += 1;
                *report.pool_states.entry((self.pools.admit(&thread.pool), thread.info.state)).or_default() += 1;
                if let (None, Some(cpu)) = (thread.tid, thread.cpu) {
                    clocks.push((ThreadKey::Java(thread.info.id), thread.info.name.clone(), cpu));
                }
            }
        }
        report.pools = self.pools.totals().clone();
        report.pools.insert(UNATTRIBUTED.into(), self.unattributed);
        report.busiest = self.busiest.rank(clocks.into_iter());
        report.recent =
            self.recent.rates(now, |tid| self.tasks.get(&tid).map(|task| (task.name.clone(), task.pool.clone())));
        report
    }

    /// The application's threads that used most CPU since the last call, each with that amount.
    pub fn take_busiest_since_last_call(&mut self, limit: usize) -> Vec<BusyThread> {
        let ran = |(&tid, task): (&Tid, &mut Task)| {
            let cpu = task.cpu - std::mem::replace(&mut task.at_window, task.cpu);
            let id = if let Naming::Java(id) = task.naming { id } else { tid.into() };
            (cpu > 0 && task.role == Role::Application).then(|| BusyThread { name: task.name.clone(), id, cpu })
        };
        let mut threads: Vec<_> = self.tasks.iter_mut().filter_map(ran).collect();
        threads.sort_unstable_by_key(|thread| std::cmp::Reverse(thread.cpu));
        threads.truncate(limit);
        threads.shrink_to_fit();
        threads
    }

    fn rename(&mut self, tid: Tid, name: &str, naming: Naming) {
        let Some(task) = self.tasks.get_mut(&tid) else { return };
        let is_lookalike = self.lookalikes.iter().any(|start| name.starts_with(start));
        let restored = if is_lookalike { None } else { self.restorer.restore(tid, name) };
        let name = restored.as_deref().unwrap_or(name);
        let from_kernel = |naming: Naming| matches!(naming, Naming::Fresh | Naming::Kernel);
        let unchanged =
            *task.name == *name && (task.naming == naming || from_kernel(task.naming) && from_kernel(naming));
        let renamed_itself = std::mem::replace(&mut task.naming, naming) == Naming::Kernel && naming == Naming::Kernel;
        if unchanged {
            return;
        }
        let role = match Role::of(name) {
            _ if is_lookalike => Role::Application,
            role if role.is_hidden_from_java() && matches!(naming, Naming::Java(_)) => Role::Application,
            // A worker that the VM thread has just started still has its name.
            Role::VmThread if *self.vm_thread.get_or_insert(tid) != tid => Role::Application,
            role => role,
        };
        let cut = from_kernel(naming) && name.len() >= kernel_name::BYTES;
        task.vague = from_kernel(naming) && !role.is_hidden_from_java() && (cut || name == self.process_name);
        task.name = if renamed_itself { task.renames.steady(&task.name, clean(name)) } else { clean(name) };
        task.pool = fold(&task.name, cut);
        self.clocks.0[task.role as usize] -= task.cpu;
        self.clocks.0[role as usize] += task.cpu;
        task.role = role;
        self.candidates.extend((role != Role::Application).then_some(tid));
    }

    /// Ends the account of a task that has gone. Its CPU stays counted.
    pub fn retire(&mut self, tid: Tid) {
        self.candidates.remove(&tid);
        if let Some(task) = self.tasks.remove(&tid) {
            self.pools.add_cpu(&task.pool, task.cpu - task.credited);
            self.recent.retire(tid, &task.pool);
        }
    }
}

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
