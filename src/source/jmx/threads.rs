//! `ThreadMXBean`, in bulk and only about the threads that may have changed. No call here requests a safepoint.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Figure, Session};
use crate::clock;
use crate::model::reading::{Activity, ThreadInfo, ThreadState};
use crate::model::status::Problem;
use crate::model::text::clean;
use crate::model::threads::matching::Bracket;
use crate::model::threads::roster::Roster;
use crate::model::{JavaId, Nanos, Tid};
use crate::source::kernel::Tasks;

const BEAN: &str = "java.lang:type=Threading";
/// Bounds the embedded JVM's memory, and the time for which JDK 8 holds its thread list locked.
const BATCH: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Attributes {
    thread_count: Figure,
    daemon_thread_count: Figure,
    peak_thread_count: Figure,
    total_started_thread_count: Figure,
    current_thread_cpu_time: Figure,
    total_thread_allocated_bytes: Figure,
    thread_cpu_time_enabled: bool,
    thread_allocated_memory_enabled: bool,
    all_thread_ids: Vec<JavaId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    thread_name: String,
    thread_state: ThreadState,
    lock_owner_id: JavaId,
}

#[derive(Default)]
pub struct ThreadReader {
    pub roster: Roster,
    /// Threads alive and ever started. While both stand still, the ids are the same.
    population: Option<(u64, u64)>,
    /// The clock of the target's thread that serves this connection.
    server_cpu: Nanos,
}

impl ThreadReader {
    /// Brings the roster up to date, and returns the thread counts.
    pub fn poll(&mut self, session: &Session, tasks: &Tasks) -> Result<Activity, Problem> {
        let read_at = clock::now();
        let names = "ThreadCount,DaemonThreadCount,PeakThreadCount,TotalStartedThreadCount,ThreadCpuTimeEnabled,ThreadAllocatedMemoryEnabled,TotalThreadAllocatedBytes";
        let bean: Attributes = session.attributes(BEAN, names)?;
        let activity = Activity {
            threads_live: bean.thread_count.0,
            threads_daemon: bean.daemon_thread_count.0,
            threads_peak: bean.peak_thread_count.0,
            threads_started: bean.total_started_thread_count.0,
            ..Activity::default()
        };

        let population = activity.threads_live.zip(activity.threads_started);
        let changed = population.is_none() || population != self.population.take();
        let live = changed.then(|| session.attributes::<Attributes>(BEAN, "AllThreadIds")).transpose()?;
        let tids = tasks.list().unwrap_or_default();
        let clocks: HashMap<Tid, Nanos> =
            tids.into_iter().filter_map(|tid| Some((tid, tasks.clock(tid).ok()?))).collect();
        let plan = self.roster.plan(live.as_ref().map(|live| live.all_thread_ids.as_slice()), &clocks);

        for (id, info) in ask::<Option<Info>>(session, "getThreadInfo", &plan.stale, "0")? {
            let convert = |info: Info| ThreadInfo {
                id,
                name: clean(&info.thread_name),
                state: info.thread_state,
                lock_owner: (info.lock_owner_id >= 0).then_some(info.lock_owner_id),
            };
            self.roster.update(id, info.map(convert), &clocks);
        }
        if bean.thread_allocated_memory_enabled {
            for (id, bytes) in figures(session, "getThreadAllocatedBytes", &plan.ran)? {
                self.roster.set_allocated(id, bytes);
            }
        }
        if bean.thread_cpu_time_enabled {
            self.join_new_threads(session, tasks, &clocks)?;
        }
        self.roster.read_at = read_at;
        self.roster.total_allocated = bean.total_thread_allocated_bytes.0;
        self.population = population;
        Ok(activity)
    }

    /// CPU that the target spent on this connection since the last call.
    pub fn cost(&mut self, session: &Session) -> Result<Nanos, Problem> {
        let now =
            session.attributes::<Attributes>(BEAN, "CurrentThreadCpuTime")?.current_thread_cpu_time.0.unwrap_or(0);
        // A clock that fell is that of a new thread, serving a new socket.
        Ok(now.checked_sub(std::mem::replace(&mut self.server_cpu, now)).unwrap_or(now))
    }

    fn join_new_threads(
        &mut self,
        session: &Session,
        tasks: &Tasks,
        clocks: &HashMap<Tid, Nanos>,
    ) -> Result<(), Problem> {
        let unmatched = self.roster.unmatched();
        if unmatched.is_empty() {
            return Ok(());
        }
        let matched = self.roster.matched_tids();
        let free = clocks.keys().filter(|tid| !matched.contains(tid));
        let before: Vec<(Tid, Nanos)> = free.filter_map(|&tid| Some((tid, tasks.clock(tid).ok()?))).collect();
        let jmx_clocks = figures(session, "getThreadCpuTime", &unmatched)?;
        let bracket = |(tid, before): (Tid, Nanos)| {
            Some(Bracket { tid, before, after: tasks.clock(tid).ok()?, name: tasks.name(tid).ok()? })
        };
        self.roster.join(&jmx_clocks, &before.into_iter().filter_map(bracket).collect::<Vec<_>>(), clocks);
        Ok(())
    }
}

fn figures(session: &Session, operation: &str, ids: &[JavaId]) -> Result<Vec<(JavaId, u64)>, Problem> {
    Ok(ask::<Figure>(session, operation, ids, "")?
        .into_iter()
        .filter_map(|(id, figure)| Some((id, figure.0?)))
        .collect())
}

fn ask<T: DeserializeOwned>(
    session: &Session,
    operation: &str,
    ids: &[JavaId],
    depth: &str,
) -> Result<Vec<(JavaId, T)>, Problem> {
    let mut answers = Vec::with_capacity(ids.len());
    for batch in ids.chunks(BATCH) {
        let list = batch.iter().map(JavaId::to_string).collect::<Vec<_>>().join(",");
        answers.extend(batch.iter().copied().zip(session.call::<Vec<T>>(&["threads", operation, &list, depth])?));
    }
    Ok(answers)
}
