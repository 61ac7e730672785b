//! Joins Java threads to kernel tasks by name, for a JVM whose application has switched thread CPU timing off.

use std::collections::{HashMap, HashSet};

use super::kernel_name;
use super::matching::Matches;
use super::pools::fold;
use crate::model::{JavaId, Tid};
use crate::text::Text;

/// What the kernel calls the launcher's first thread, and the second, which runs `main`.
const LAUNCHER: &str = "java";

#[derive(Default)]
pub struct NameMatches {
    pub matches: Matches,
    /// Threads of several pools that the kernel's names do not tell apart, each with the one pool that they share.
    pub merged: HashMap<JavaId, Text>,
}

/// `tasks` are oldest first.
pub fn join(threads: &[(JavaId, Text)], tasks: &[(Tid, String)]) -> NameMatches {
    let mut tids_by_name: HashMap<&str, Vec<Tid>> = HashMap::new();
    for (tid, name) in tasks {
        tids_by_name.entry(name).or_default().push(*tid);
    }
    let mut found = NameMatches::default();
    let mut threads_by_name: HashMap<String, Vec<&(JavaId, Text)>> = HashMap::new();
    for thread @ (id, name) in threads {
        if let Some(short) = kernel_name::forms_of(name).into_iter().find(|it| tids_by_name.contains_key(it.as_str())) {
            threads_by_name.entry(short).or_default().push(thread);
        } else if let ("main" | "DestroyJavaVM", [(_, first), (tid, second), ..]) = (&**name, tasks)
            && [first, second] == [LAUNCHER; 2]
        {
            found.matches.tids.insert(*id, *tid);
        }
    }
    for (short, threads) in threads_by_name {
        let tids = &tids_by_name[short.as_str()];
        if let ([(id, _)], [tid]) = (&threads[..], &tids[..]) {
            found.matches.tids.insert(*id, *tid);
            continue;
        }
        let mut pools = threads.iter().map(|(_, name)| fold(name, false)).collect::<HashSet<_>>().into_iter();
        let pool = match (pools.next(), pools.next()) {
            (Some(only), None) => only,
            _ => {
                let shared = fold(&short, true);
                found.merged.extend(threads.iter().map(|(id, _)| (*id, shared.clone())));
                shared
            }
        };
        found.matches.pools.extend(tids.iter().map(|&tid| (tid, pool.clone())));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(threads: &[&str], tasks: &[&str]) -> NameMatches {
        let threads: Vec<_> = (1..).zip(threads.iter().map(|&name| name.into())).collect();
        join(&threads, &(11..).zip(tasks.iter().map(|&name| name.into())).collect::<Vec<_>>())
    }

    #[test]
    fn a_name_that_only_one_thread_has_gives_its_task() {
        let threads = ["main", "query-worker-with-long-name-1", "http-nio-8080-exec-12", "renamed-by-another"];
        let found = joined(&threads, &["java", "java", "query-worker-wi", "http-ni..xec-12", "Thread-4"]);
        assert_eq!(found.matches.tids, HashMap::from([(1, 12), (2, 13), (3, 14)]));
    }

    #[test]
    fn names_that_are_cut_alike_give_one_pool_and_no_task() {
        let threads = ["kafka-producer-net-1", "kafka-producer-net-2", "order-processing-in", "order-processing-out"];
        let found = joined(&threads, &["kafka-producer-", "kafka-producer-", "order-processin", "order-processin"]);
        assert!(found.matches.tids.is_empty());
        assert_eq!([11, 14].map(|tid| &*found.matches.pools[&tid]), ["kafka-producer-net-*", "order-processin*"]);
        assert_eq!(found.merged, HashMap::from([3, 4].map(|id| (id, "order-processin*".into()))));
    }
}
