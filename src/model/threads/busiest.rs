//! Which threads get a series of their own.

use std::collections::HashMap;

use crate::model::Nanos;
use crate::model::text::Text;

/// A thread's name, and its Java id or else its kernel id.
pub type ThreadKey = (Text, i64);

/// A newcomer must be this much busier than a listed thread to take its place.
const INCUMBENT_ADVANTAGE: f64 = 2.0;
/// The weight of earlier scans in a thread's load.
const MEMORY: f64 = 0.7;
/// Differences below this much CPU a scan displace nobody.
const NOISE: f64 = 1e6;

#[derive(Clone, Debug)]
pub struct BusyThread {
    pub name: Text,
    pub id: i64,
    pub cpu: Nanos,
}

struct Entry {
    cpu: Nanos,
    load: f64,
    listed: bool,
}

pub struct Busiest {
    limit: usize,
    entries: HashMap<ThreadKey, Entry>,
}

impl Busiest {
    pub fn new(limit: usize) -> Self {
        Self { limit, entries: HashMap::new() }
    }

    /// Takes every live thread with its clock, and returns those to list, busiest first.
    pub fn rank(&mut self, threads: impl Iterator<Item = (ThreadKey, Nanos)>) -> Vec<BusyThread> {
        let before = std::mem::take(&mut self.entries);
        self.entries.reserve(before.len());
        for (key, cpu) in threads {
            let old = before.get(&key).unwrap_or(&Entry { cpu: 0, load: 0.0, listed: false });
            let load = old.load * MEMORY + cpu.saturating_sub(old.cpu) as f64 * (1.0 - MEMORY);
            self.entries.insert(key, Entry { cpu: cpu.max(old.cpu), load, listed: old.listed });
        }

        let score = |entry: &Entry| if entry.listed { entry.load * INCUMBENT_ADVANTAGE + NOISE } else { entry.load };
        let mut ranked: Vec<_> = self.entries.iter_mut().collect();
        ranked.sort_unstable_by(|a, b| score(b.1).total_cmp(&score(a.1)));
        for (place, (_, entry)) in ranked.iter_mut().enumerate() {
            entry.listed = place < self.limit;
        }
        let listed = ranked.into_iter().take(self.limit);
        listed.map(|((name, id), entry)| BusyThread { name: name.clone(), id: *id, cpu: entry.cpu }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    #[test]
    fn only_a_much_busier_thread_displaces_a_listed_one() {
        let mut busiest = Busiest::new(1);
        let mut top =
            |a, b| busiest.rank([(("a".into(), 1), a * SECOND), (("b".into(), 2), b * SECOND)].into_iter())[0].id;
        assert_eq!(top(10, 9), 1);
        assert_eq!(top(20, 22), 1);
        assert_eq!(top(21, 80), 2);
    }
}
