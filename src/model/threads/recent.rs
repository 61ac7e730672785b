//! The busiest pools and threads of late, for people to look at. The exported counters cannot tell: they take a
//! thread's CPU late and all at once where it waits for its full name.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::{Nanos, SECOND, Tid};
use crate::text::Text;

const SHORTEST_WINDOW: Nanos = SECOND * 9 / 10;
const LISTED: usize = 50;
/// The least that is listed. Less would be shown as 0.000.
const IDLE_CORES: f64 = 0.0005;

/// In cores, busiest first.
#[derive(Debug, Default)]
pub struct RecentRates {
    pub pools: Vec<(Text, f64)>,
    pub threads: Vec<(Text, f64)>,
}

/// The CPU used since a window began.
#[derive(Default)]
pub struct Recent {
    /// `None` during the first scan, which finds the CPU of the JVM's whole life.
    since: Option<Nanos>,
    live: HashMap<Tid, Nanos>,
    ended: HashMap<Text, Nanos>,
    rates: Arc<RecentRates>,
}

impl Recent {
    pub fn add(&mut self, tid: Tid, cpu: Nanos) {
        if cpu > 0 {
            *self.live.entry(tid).or_default() += cpu;
        }
    }

    /// Adds the CPU of threads that have gone.
    pub fn add_to_pool(&mut self, pool: &Text, cpu: Nanos) {
        *self.ended.entry(pool.clone()).or_default() += cpu;
    }

    pub fn retire(&mut self, tid: Tid, pool: &Text) {
        if let Some(cpu) = self.live.remove(&tid) {
            self.add_to_pool(pool, cpu);
        }
    }

    /// The rates of the last window, which ends now if it is long enough. `names` gives a live task's name and pool.
    pub fn rates(&mut self, now: Nanos, names: impl Fn(Tid) -> Option<(Text, Text)>) -> Arc<RecentRates> {
        if self.since.is_none_or(|since| now >= since + SHORTEST_WINDOW) {
            let (live, mut pools) = (std::mem::take(&mut self.live), std::mem::take(&mut self.ended));
            let mut threads = Vec::new();
            for ((name, pool), cpu) in live.into_iter().filter_map(|(tid, cpu)| Some((names(tid)?, cpu))) {
                *pools.entry(pool).or_default() += cpu;
                threads.push((name, cpu));
            }
            if let Some(length) = self.since.map(|since| now - since) {
                self.rates = Arc::new(RecentRates { pools: rank(pools, length), threads: rank(threads, length) });
            }
            self.since = Some(now);
        }
        self.rates.clone()
    }
}

fn rank(used: impl IntoIterator<Item = (Text, Nanos)>, length: Nanos) -> Vec<(Text, f64)> {
    let rates = used.into_iter().map(|(name, cpu)| (name, cpu as f64 / length as f64));
    let mut rates: Vec<_> = rates.filter(|&(_, cores)| cores >= IDLE_CORES).collect();
    rates.sort_by(|a, b| b.1.total_cmp(&a.1));
    rates.truncate(LISTED);
    rates
}
