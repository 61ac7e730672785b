//! Suspects deadlocks from the lock owners that a poll has anyway, so that a healthy JVM never pays a safepoint.

use std::collections::HashMap;

use super::java_threads::{Cycle, JavaThreads};
use crate::model::JavaId;
use crate::model::reading::{ThreadInfo, ThreadState};

/// The cycles among the lock waits. Threads are read one after another, so a cycle found once may never have existed.
/// One found again unchanged has, because each lock wait carries the thread's count of waits.
pub fn cycles(java: &JavaThreads) -> Vec<Cycle> {
    // A wait with a timeout ends by itself.
    let stuck = |id: JavaId| {
        Some(&java.threads.get(&id)?.info)
            .filter(|info| matches!(info.state, ThreadState::Blocked | ThreadState::Waiting))
    };
    let mut reached_from: HashMap<JavaId, JavaId> = HashMap::new();
    let mut cycles = Vec::new();
    for &start in java.threads.keys() {
        let (mut path, mut id): (Vec<&ThreadInfo>, _) = (Vec::new(), start);
        while let Some((info, lock)) = stuck(id).and_then(|info| Some((info, info.lock.as_ref()?))) {
            if let Some(&origin) = reached_from.get(&id) {
                let mut cycle: Vec<_> =
                    path.iter().skip_while(|thread| thread.id != id).map(|&thread| thread.clone()).collect();
                if origin == start && cycle.len() > 1 {
                    let lowest = (0..cycle.len()).min_by_key(|&place| cycle[place].id).unwrap_or(0);
                    cycle.rotate_left(lowest);
                    cycles.push(Cycle(cycle));
                }
                break;
            }
            reached_from.insert(id, start);
            path.push(info);
            id = lock.owner;
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::reading::LockWait;

    fn found(waits: &[(JavaId, JavaId, ThreadState)]) -> Vec<Vec<JavaId>> {
        let mut java = JavaThreads::default();
        for &(id, owner, state) in waits {
            let lock = Some(LockWait { name: "lock".into(), owner, count: 1 });
            java.update(id, Some(ThreadInfo { id, name: "t".into(), state, is_daemon: None, lock }), &HashMap::new());
        }
        cycles(&java).iter().map(|cycle| cycle.ids().collect()).collect()
    }

    #[test]
    fn finds_each_cycle_once_without_the_threads_queued_behind_it() {
        use ThreadState::{Blocked, TimedWaiting, Waiting};
        let waits =
            [(1, 4, Blocked), (2, 3, Blocked), (3, 4, Waiting), (4, 3, Blocked), (5, 6, Blocked), (6, 5, Blocked)];
        assert_eq!(found(&waits), [[3, 4], [5, 6]]);
        assert!(found(&[(1, 2, Blocked), (2, 9, Blocked)]).is_empty());
        assert!(found(&[(1, 2, Blocked), (2, 1, TimedWaiting)]).is_empty());
    }
}
