//! Which threads are read, and which lane each request and each reading belongs to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::lane::{BYTES, CPU, Lane, Segment, Usage};
use crate::model::routes::Request;
use crate::model::threads::java_threads::JavaThreads;
use crate::model::threads::pools::{executor, fold};
use crate::model::usage::ThreadUsage;
use crate::model::{JavaId, Nanos, SECOND, Tid, seconds};
use crate::text::Text;

/// Pools with a background rate of their own. Later ones share the last.
pub const MAX_POOLS: usize = 8;
/// An executor's threads are read until none has served a request for this long.
const IDLE_AFTER: Nanos = 3_600 * SECOND;
/// A lane that has had no reading for this long measures no more requests.
const UNREAD_AFTER: Nanos = 30 * SECOND;
/// The names of the default scheduler's threads. An application's own pool can have them too, and adds background work.
const CARRIERS: &str = "ForkJoinPool-*-worker-*";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Thread(JavaId),
    Carriers,
}

#[derive(Default)]
pub struct Lanes {
    lanes: BTreeMap<Key, Lane>,
    /// Each thread that is read: its lane, and its highest reading.
    tasks: HashMap<Tid, (Key, Option<ThreadUsage>)>,
    pools: Vec<Text>,
    groups: Arc<[Vec<Tid>]>,
    has_new_lanes: bool,
    /// Whether a thread that the JVM does not list is taken to be virtual. If not, it is short-lived or new.
    pub expects_virtual_threads: bool,
}

impl Lanes {
    pub fn groups(&self) -> Arc<[Vec<Tid>]> {
        self.groups.clone()
    }

    /// Begins to read the request's thread. Returns whether that serves several requests at once.
    pub fn note_request(&mut self, request: &Request, threads: &JavaThreads) -> bool {
        let Some(key) = self.key_of(request, threads) else { return false };
        self.has_new_lanes |= !self.lanes.contains_key(&key);
        let lane = self.open(key, threads);
        lane.newest_start = lane.newest_start.max(Some(request.period.start));
        lane.is_shared
    }

    /// Brings [`Self::groups`] up to date with [`Self::note_request`].
    pub fn find_new_threads(&mut self, threads: &JavaThreads, now: Nanos) {
        if self.has_new_lanes {
            self.find_threads(threads, now);
        }
    }

    pub fn add_readings(&mut self, readings: &[ThreadUsage]) {
        for reading in readings {
            let Some((key, highest)) = self.tasks.get_mut(&reading.tid) else { continue };
            let before = highest.unwrap_or(*reading);
            // A reading that falls between two of the thread's writes can be a buffer too high or too low.
            let after = highest.insert(ThreadUsage { allocated: reading.allocated.max(before.allocated), ..*reading });
            let used = [(after.allocated - before.allocated) as f64, seconds(after.cpu.saturating_sub(before.cpu))];
            self.lanes.entry(*key).and_modify(|lane| lane.add_usage(reading.read_at, used));
        }
    }

    /// Gives the request to its lane. Returns the part of it that will be measured.
    pub fn assign(&mut self, request: Request, threads: &JavaThreads, now: Nanos) -> f64 {
        let lane = self.key_of(&request, threads).and_then(|key| self.lanes.get_mut(&key));
        lane.filter(|lane| lane.last_read_at() >= Some(request.period.start)).map_or(0.0, |lane| {
            lane.newest_start = lane.newest_start.max(Some(request.period.start));
            lane.add_request(request, now)
        })
    }

    /// Takes the segments that end by `cutoff`, and the usage that is left over. See [`Lane::cut`].
    pub fn cut(
        &mut self,
        cutoff: Nanos,
        now: Nanos,
        is_unexplained: impl Fn(&Segment) -> bool,
    ) -> (Vec<Segment>, Usage) {
        let (mut segments, mut uncut) = (Vec::new(), Usage::default());
        self.lanes.retain(|_, lane| {
            let is_read = lane.last_read_at().is_none_or(|at| cutoff < at + UNREAD_AFTER);
            let left = lane.cut(cutoff, now, |segment| is_read && is_unexplained(segment), &mut segments);
            uncut = [uncut[BYTES] + left[BYTES], uncut[CPU] + left[CPU]];
            is_read
        });
        (segments, uncut)
    }

    /// Reads every thread of each executor that serves requests: in a large, quiet pool a thread's turn comes seldom.
    pub fn find_threads(&mut self, threads: &JavaThreads, now: Nanos) {
        let is_in_use = |lane: &Lane| lane.newest_start.is_some_and(|start| now < start + IDLE_AFTER);
        let in_use = threads.threads.iter().filter(|(id, _)| self.lanes.get(&Key::Thread(**id)).is_some_and(is_in_use));
        let executors: HashSet<&str> = in_use.map(|(_, thread)| executor(&thread.info.name)).collect();
        let wanted = threads.threads.iter().filter(|(_, thread)| executors.contains(executor(&thread.info.name)));
        let mut groups: BTreeMap<Key, Vec<Tid>> =
            wanted.map(|(&id, thread)| (Key::Thread(id), Vec::from_iter(thread.tid))).collect();
        groups.keys().for_each(|&key| _ = self.open(key, threads));
        if self.lanes.get(&Key::Carriers).is_some_and(is_in_use) {
            groups.insert(Key::Carriers, self.carriers(threads));
        }
        // A lane that has readings is kept until they have been cut.
        self.lanes.retain(|key, lane| groups.contains_key(key) || lane.last_read_at().is_some());

        let mut earlier = std::mem::take(&mut self.tasks);
        for (&key, tids) in &groups {
            let mut task = |tid: Tid| earlier.remove(&tid).filter(|task| task.0 == key).unwrap_or((key, None));
            self.tasks.extend(tids.iter().map(|&tid| (tid, task(tid))));
        }
        self.groups = groups.into_values().filter(|tids| !tids.is_empty()).collect();
        self.has_new_lanes = false;
    }

    fn key_of(&self, request: &Request, threads: &JavaThreads) -> Option<Key> {
        let id = request.thread?;
        let is_platform_thread = threads.threads.contains_key(&id) || self.lanes.contains_key(&Key::Thread(id));
        if is_platform_thread { Some(Key::Thread(id)) } else { self.expects_virtual_threads.then_some(Key::Carriers) }
    }

    fn open(&mut self, key: Key, threads: &JavaThreads) -> &mut Lane {
        self.lanes.entry(key).or_insert_with(|| {
            let pool = match key {
                Key::Thread(id) => fold(&threads.threads[&id].info.name, false),
                Key::Carriers => CARRIERS.into(),
            };
            if !self.pools.contains(&pool) && self.pools.len() < MAX_POOLS {
                self.pools.push(pool.clone());
            }
            Lane::new(self.pools.iter().position(|known| *known == pool).unwrap_or(MAX_POOLS - 1), key == Key::Carriers)
        })
    }

    fn carriers(&self, threads: &JavaThreads) -> Vec<Tid> {
        let is_carrier = |name: &str| name.starts_with("ForkJoinPool-") && &*fold(name, false) == CARRIERS;
        let without_lane = threads.threads.iter().filter(|&(&id, _)| !self.lanes.contains_key(&Key::Thread(id)));
        without_lane.filter(|(_, thread)| is_carrier(&thread.info.name)).filter_map(|(_, thread)| thread.tid).collect()
    }
}
