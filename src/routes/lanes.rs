//! Which threads are read, and which lane each request and each reading belongs to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::lane::{Lane, Segment};
use crate::model::routes::{Request, ThreadUsage};
use crate::model::threads::java_threads::JavaThreads;
use crate::model::threads::pools::fold;
use crate::model::{JavaId, Nanos, SECOND, Tid, seconds};
use crate::text::Text;

/// Pools with a background rate of their own. Later ones share the last.
pub const MAX_POOLS: usize = 8;
/// A thread is read until it has served no request for this long.
const IDLE_AFTER: Nanos = 300 * SECOND;
/// A lane that has had no reading for this long measures no more requests.
const UNREAD_AFTER: Nanos = 30 * SECOND;
/// The names of the default scheduler's threads. Another pool with such names only adds background work.
const CARRIERS: &str = "ForkJoinPool-*-worker-*";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Thread(JavaId),
    Carriers,
}

struct Entry {
    lane: Lane,
    tids: Vec<Tid>,
    last_request: Nanos,
}

#[derive(Default)]
pub struct Lanes {
    lanes: BTreeMap<Key, Entry>,
    /// Each thread that is read: its lane, and its highest reading.
    tasks: HashMap<Tid, (Key, Option<ThreadUsage>)>,
    pools: Vec<Text>,
    groups: Arc<[Vec<Tid>]>,
    has_new_lanes: bool,
}

impl Lanes {
    pub fn groups(&self) -> Arc<[Vec<Tid>]> {
        self.groups.clone()
    }

    /// Begins to read the request's thread. One that the JVM does not list is virtual, short-lived, or new.
    pub fn note_request(&mut self, request: &Request, threads: &JavaThreads, has_virtual_threads: bool, now: Nanos) {
        let Some(id) = request.thread else { return };
        let thread = threads.threads.get(&id);
        let key = if thread.is_some() { Key::Thread(id) } else { Key::Carriers };
        if let Some(entry) = self.lanes.get_mut(&key) {
            entry.last_request = now;
        } else if thread.is_some() || has_virtual_threads {
            let pool = self.pool_index(thread.map_or(CARRIERS.into(), |thread| fold(&thread.info.name, false)));
            let lane = Lane::new(pool, key == Key::Carriers);
            self.lanes.insert(key, Entry { lane, tids: Vec::new(), last_request: now });
            self.has_new_lanes = true;
        }
    }

    /// Brings [`Self::groups`] up to date with [`Self::note_request`].
    pub fn find_new_threads(&mut self, threads: &JavaThreads) {
        if std::mem::take(&mut self.has_new_lanes) {
            self.find_threads(threads);
        }
    }

    pub fn add_readings(&mut self, readings: &[ThreadUsage]) {
        for reading in readings {
            let Some((key, highest)) = self.tasks.get_mut(&reading.tid) else { continue };
            let before = highest.unwrap_or(*reading);
            // A reading that falls between two of the thread's writes can be a buffer too high or too low.
            let after = highest.insert(ThreadUsage { allocated: reading.allocated.max(before.allocated), ..*reading });
            let used = [(after.allocated - before.allocated) as f64, seconds(after.cpu.saturating_sub(before.cpu))];
            self.lanes.entry(*key).and_modify(|entry| entry.lane.add_usage(reading.read_at, used));
        }
    }

    /// Gives the request to its lane. Returns the part of it that will be measured.
    pub fn assign(&mut self, request: Request, threads: &JavaThreads) -> f64 {
        let Some(id) = request.thread else { return 0.0 };
        let is_platform_thread = threads.threads.contains_key(&id) || self.lanes.contains_key(&Key::Thread(id));
        let key = if is_platform_thread { Key::Thread(id) } else { Key::Carriers };
        let is_read = |entry: &&mut Entry| entry.lane.last_read_at() >= Some(request.period.start);
        self.lanes.get_mut(&key).filter(is_read).map_or(0.0, |entry| entry.lane.add_request(request))
    }

    /// Takes the segments that end by `cutoff`, and stops reading idle threads.
    pub fn cut(&mut self, cutoff: Nanos, threads: &JavaThreads, now: Nanos) -> Vec<Segment> {
        let mut segments = Vec::new();
        self.lanes.retain(|_, entry| {
            entry.lane.cut(cutoff, &mut segments);
            now < entry.last_request + IDLE_AFTER
                && entry.lane.last_read_at().is_none_or(|at| cutoff < at + UNREAD_AFTER)
        });
        self.find_threads(threads);
        segments
    }

    fn find_threads(&mut self, threads: &JavaThreads) {
        let carriers = self.lanes.contains_key(&Key::Carriers).then(|| self.carriers(threads)).unwrap_or_default();
        let mut earlier = std::mem::take(&mut self.tasks);
        for (&key, entry) in &mut self.lanes {
            entry.tids = match key {
                Key::Thread(id) => Vec::from_iter(threads.threads.get(&id).and_then(|thread| thread.tid)),
                Key::Carriers => carriers.clone(),
            };
            let mut task = |tid: Tid| earlier.remove(&tid).filter(|task| task.0 == key).unwrap_or((key, None));
            self.tasks.extend(entry.tids.iter().map(|&tid| (tid, task(tid))));
        }
        self.groups = self.lanes.values().map(|entry| entry.tids.clone()).filter(|tids| !tids.is_empty()).collect();
    }

    fn carriers(&self, threads: &JavaThreads) -> Vec<Tid> {
        let is_carrier = |name: &str| name.starts_with("ForkJoinPool-") && &*fold(name, false) == CARRIERS;
        let without_lane = threads.threads.iter().filter(|&(&id, _)| !self.lanes.contains_key(&Key::Thread(id)));
        without_lane.filter(|(_, thread)| is_carrier(&thread.info.name)).filter_map(|(_, thread)| thread.tid).collect()
    }

    fn pool_index(&mut self, pool: Text) -> usize {
        if !self.pools.contains(&pool) && self.pools.len() < MAX_POOLS {
            self.pools.push(pool.clone());
        }
        self.pools.iter().position(|known| *known == pool).unwrap_or(MAX_POOLS - 1)
    }
}
