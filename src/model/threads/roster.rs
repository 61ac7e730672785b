//! What JMX last said about each Java thread, and which of them are worth asking about again.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::matching::{self, Bracket, JavaClock};
use super::naming::Renames;
use super::pools::fold;
use crate::model::reading::{ThreadInfo, ThreadState};
use crate::model::text::Text;
use crate::model::{JavaId, Nanos, Tid};

/// Idle threads refreshed in each poll, in turn: `notify` and `setName` change a thread whose clock stands still.
const ROTATING_SLICE: usize = 32;

#[derive(Clone, Debug)]
pub struct JavaThread {
    pub info: ThreadInfo,
    pub pool: Text,
    pub tid: Option<Tid>,
    /// The clock when `info` was read: the kernel's if `tid` is known, else JMX's.
    pub cpu: Option<Nanos>,
    pub allocated: Option<u64>,
    renames: Renames,
}

#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub read_at: Nanos,
    /// By all threads ever, where the JVM offers that. Read before the threads' own figures.
    pub total_allocated: Option<u64>,
    pub threads: BTreeMap<JavaId, JavaThread>,
    /// The pools of tasks that could not be told from their siblings.
    pub unmatched_pools: HashMap<Tid, Text>,
    rotated_to: JavaId,
}

/// The threads to ask about in one poll.
#[derive(Debug, Default)]
pub struct Plan {
    /// New threads and those that ran: only they can have allocated.
    pub ran: Vec<JavaId>,
    /// Those, and others whose state may have changed.
    pub stale: Vec<JavaId>,
}

impl Roster {
    /// Drops the threads that ended, and picks those to refresh. `live` is `None` if none started or ended.
    pub fn plan(&mut self, live: Option<&[JavaId]>, clocks: &HashMap<Tid, Nanos>) -> Plan {
        let mut plan = Plan::default();
        if let Some(live) = live {
            let live: HashSet<JavaId> = live.iter().copied().collect();
            self.threads.retain(|id, _| live.contains(id));
            plan.ran.extend(live.iter().filter(|id| !self.threads.contains_key(id)));
        }
        let mut idle = Vec::new();
        for (&id, thread) in &self.threads {
            let clock = thread.tid.and_then(|tid| clocks.get(&tid).copied());
            if clock.is_none() || clock != thread.cpu {
                plan.ran.push(id);
            } else if thread.info.lock_owner.is_some() || thread.info.state == ThreadState::Blocked {
                plan.stale.push(id);
            } else {
                idle.push(id);
            }
        }
        let next = idle.partition_point(|&id| id <= self.rotated_to);
        idle.rotate_left(next);
        idle.truncate(ROTATING_SLICE);
        self.rotated_to = idle.last().copied().unwrap_or_default();
        plan.stale.extend(idle.iter().chain(&plan.ran));
        plan
    }

    /// Records an answer about `id`; `None` means that it has ended. `clocks` were read before the question.
    pub fn update(&mut self, id: JavaId, info: Option<ThreadInfo>, clocks: &HashMap<Tid, Nanos>) {
        let old = self.threads.remove(&id);
        let Some(mut info) = info else { return };
        let mut renames = Renames::default();
        if let Some(old) = &old {
            renames = old.renames;
            info.name = renames.steady(&old.info.name, info.name);
        }
        let (tid, allocated) = old.as_ref().map_or((None, None), |old| (old.tid, old.allocated));
        let pool = old.filter(|old| old.info.name == info.name).map_or_else(|| fold(&info.name, false), |old| old.pool);
        let cpu = tid.and_then(|tid| clocks.get(&tid).copied());
        self.threads.insert(id, JavaThread { info, pool, tid, cpu, allocated, renames });
    }

    pub fn set_allocated(&mut self, id: JavaId, bytes: u64) {
        if let Some(thread) = self.threads.get_mut(&id) {
            thread.allocated = Some(bytes);
        }
    }

    pub fn unmatched(&self) -> Vec<JavaId> {
        self.threads.values().filter(|thread| thread.tid.is_none()).map(|thread| thread.info.id).collect()
    }

    pub fn matched_tids(&self) -> HashSet<Tid> {
        self.threads.values().filter_map(|thread| thread.tid).collect()
    }

    /// Joins the threads whose JMX clocks are given to `tasks`. Those left over keep JMX's value.
    pub fn join(&mut self, jmx_clocks: &[(JavaId, Nanos)], tasks: &[Bracket], clocks: &HashMap<Tid, Nanos>) {
        let named = |&(id, cpu): &(JavaId, Nanos)| {
            self.threads.get(&id).map(|thread| JavaClock { id, name: thread.info.name.clone(), cpu })
        };
        let matches = matching::join(jmx_clocks.iter().filter_map(named).collect(), tasks);
        for &(id, cpu) in jmx_clocks {
            if let Some(thread) = self.threads.get_mut(&id) {
                thread.tid = matches.tids.get(&id).copied();
                thread.cpu = thread.tid.map_or(Some(cpu), |tid| clocks.get(&tid).copied());
            }
        }
        self.unmatched_pools = matches.pools;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roster_of(count: i64) -> (Roster, HashMap<Tid, Nanos>) {
        let clocks: HashMap<Tid, Nanos> = (1..=count).map(|id| (id as Tid, id as Nanos)).collect();
        let mut roster = Roster::default();
        for id in 1..=count {
            let info =
                ThreadInfo { id, name: "w".into(), state: ThreadState::Waiting, lock_owner: (id == 90).then_some(1) };
            roster.update(id, Some(info), &clocks);
        }
        let tasks: Vec<_> =
            clocks.iter().map(|(&tid, &at)| Bracket { tid, name: "w".into(), before: at, after: at }).collect();
        roster.join(&(1..=count).map(|id| (id, id as Nanos)).collect::<Vec<_>>(), &tasks, &clocks);
        (roster, clocks)
    }

    #[test]
    fn only_threads_that_may_have_changed_are_asked_about() {
        let (mut roster, mut clocks) = roster_of(1_000);
        clocks.insert(500, 9_999);
        let mut plan = roster.plan(Some(&(2..=1_001).collect::<Vec<_>>()), &clocks);
        plan.ran.sort_unstable();
        assert_eq!(plan.ran, [500, 1_001]);
        assert!(plan.stale.contains(&90), "a lock's owner can change while its waiter sleeps");
        assert_eq!(plan.stale.len(), 3 + ROTATING_SLICE);
        assert!(!roster.threads.contains_key(&1));
    }

    #[test]
    fn every_idle_thread_has_its_turn() {
        let (mut roster, clocks) = roster_of(100);
        let asked: HashSet<_> = (0..4).flat_map(|_| roster.plan(None, &clocks).stale).collect();
        assert_eq!(asked.len(), 100);
    }
}
