//! Reads the allocation and CPU of the threads that serve requests, in turn.

use super::tids::Tids;
use crate::clock;
use crate::hotspot::memory::Address;
use crate::hotspot::threads::NativeThread;
use crate::hotspot::vm::Vm;
use crate::model::usage::ThreadUsage;
use crate::model::{MILLISECOND, Nanos, Tid};

/// Rounds come every 20 ms, so this is every fifth.
const TURN_INTERVAL: Nanos = 90 * MILLISECOND;
const MAX_TURN_LENGTH: Nanos = 10 * MILLISECOND;
/// This bounds the cost. A larger pool's threads are read less often, and give the fit as many equations.
const THREADS_IN_A_TURN: usize = 24;

#[derive(Default)]
pub struct RequestThreadReader {
    next_turn: Nanos,
    next_group: usize,
}

impl RequestThreadReader {
    pub fn is_due(&self, groups: &[Vec<Tid>], now: Nanos) -> bool {
        !groups.is_empty() && now >= self.next_turn
    }

    /// Reads the next of `groups`. `known` gives each task's thread as of the last scan.
    pub fn read(
        &mut self,
        groups: &[Vec<Tid>],
        known: impl Fn(Tid) -> Option<NativeThread>,
        vm: &Vm,
        tids: &Tids,
    ) -> Vec<ThreadUsage> {
        let read_at = clock::now();
        self.next_turn = read_at + TURN_INTERVAL;
        let mut wanted: Vec<(Tid, NativeThread)> = Vec::new();
        for _ in groups {
            self.next_group = (self.next_group + 1) % groups.len();
            wanted.extend(groups[self.next_group].iter().filter_map(|&tid| Some((tid, known(tid)?))));
            if wanted.len() >= THREADS_IN_A_TURN {
                break;
            }
        }
        let addresses: Vec<Address> = wanted.iter().map(|(_, thread)| thread.address).collect();
        let usage = |thread: NativeThread| {
            let is_same =
                |earlier: &NativeThread| earlier.address == thread.address && thread.is_later_reading_of(earlier);
            let &(tid, _) = wanted.iter().find(|(_, earlier)| is_same(earlier))?;
            Some(ThreadUsage { tid, read_at, allocated: thread.allocated?, cpu: tids.clock(tid)? })
        };
        let readings = vm.threads_at(&addresses).into_iter().filter_map(usage).collect();
        // If jvmtap was preempted meanwhile, the readings are not of their time.
        if clock::now() < read_at + MAX_TURN_LENGTH { readings } else { Vec::new() }
    }
}
