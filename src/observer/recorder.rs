//! Keeps what spans need of one JVM: its timeline, cut into windows, and the account of its routes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::fleet::Observed;
use crate::clock;
use crate::model::profile::Profile;
use crate::model::snapshot::Snapshot;
use crate::model::threads::java_threads::JavaThreads;
use crate::model::threads::report::BusyThread;
use crate::model::timeline::Progress;
use crate::model::timeline::track::Period;
use crate::model::timeline::window::{Measured, Window};
use crate::model::{JavaId, Nanos, SECOND, Tid};
use crate::routes::RouteAccount;

const THREAD_SPANS: usize = 5;
const STACK_FRAMES: usize = 32;
/// How long a window waits for the timeline to reach its end.
const LONGEST_WAIT: Nanos = 5 * SECOND;

pub type WindowSink = Arc<dyn Fn(Arc<Snapshot>, Window) + Send + Sync>;

#[derive(Clone)]
pub struct Recording {
    pub retention: Nanos,
    /// `None` where jvmtap sends no spans of its own.
    pub windows: Option<WindowSink>,
}

/// The clocks at the edge of a window.
struct Edge {
    at: Nanos,
    process_cpu: Nanos,
    gc_cpu: Option<Nanos>,
}

pub struct Recorder {
    observed: Arc<Observed>,
    recording: Recording,
    /// Where the open window began.
    edge: Option<Edge>,
    /// Windows that have ended, and wait for the timeline.
    pending: VecDeque<Measured>,
    /// The open window's stack samples.
    profiles: HashMap<JavaId, Profile>,
    routes: RouteAccount,
}

impl Recorder {
    pub fn new(observed: Arc<Observed>, recording: Recording) -> Self {
        let (pending, profiles, routes) = Default::default();
        Self { observed, recording, edge: None, pending, profiles, routes }
    }

    pub fn record(&mut self, mut progress: Progress, now: Nanos) {
        for sample in progress.stacks.drain(..) {
            self.profiles.entry(sample.thread).or_default().add(sample);
        }
        self.routes.add_readings(&progress.request_threads);
        let mut timeline = self.observed.timeline.lock();
        timeline.wall.observe(now, clock::wall_offset());
        timeline.forget_until(now.saturating_sub(self.recording.retention));
        timeline.extend(progress);
    }

    pub fn request_threads(&self) -> Arc<[Vec<Tid>]> {
        self.routes.threads_to_read()
    }

    /// Takes the relay's requests, and puts what the routes cost in `snapshot`.
    pub fn account_routes(&mut self, snapshot: &mut Snapshot, threads: &JavaThreads) {
        let arrivals = self.observed.requests.lock().take();
        self.routes.receive(arrivals, snapshot, threads);
        self.routes.settle(snapshot, threads);
        snapshot.routes = self.routes.report();
    }

    /// Ends a window at `snapshot`, and begins the next. `busiest` gives up to so many threads, with their CPU since it
    /// was last asked.
    pub fn end_window(&mut self, snapshot: &Snapshot, busiest: impl FnOnce(usize) -> Vec<BusyThread>) {
        let (Some(process_cpu), Some(_)) = (snapshot.process_cpu, &self.recording.windows) else { return };
        let end = Edge { at: snapshot.taken_at, process_cpu, gc_cpu: snapshot.gc_cpu.map(|(total, _)| total) };
        let threads = busiest(THREAD_SPANS);
        let profiles = std::mem::take(&mut self.profiles);
        let top_stack = |id: JavaId| {
            let (_, frames, _) = *profiles.get(&id)?.ranked_stacks().first()?;
            Some((id, frames.iter().rev().take(STACK_FRAMES).map(|frame| format!("at {frame}\n")).collect()))
        };
        if let Some(start) = self.edge.as_ref().filter(|start| start.at < end.at) {
            self.pending.push_back(Measured {
                period: Period { start: start.at, end: end.at },
                process_cpu: end.process_cpu - start.process_cpu,
                gc_cpu: end.gc_cpu.zip(start.gc_cpu).map(|(end, start)| end - start),
                stacks: threads.iter().filter_map(|thread| top_stack(thread.id)).collect(),
                warming_up: snapshot.warming_up,
                threads,
            });
        }
        self.edge = Some(end);
    }

    /// Sends the windows whose end the timeline has reached, or that have waited long enough for it.
    pub fn send_ready_windows(&mut self, now: Nanos) {
        while let Some(end) = self.pending.front().map(|measured| measured.period.end) {
            if now < end + LONGEST_WAIT && self.observed.timeline.lock().will_reach(end) {
                return;
            }
            self.send_oldest_window();
        }
    }

    pub fn send_all_windows(&mut self) {
        while !self.pending.is_empty() {
            self.send_oldest_window();
        }
    }

    fn send_oldest_window(&mut self) {
        let Some(measured) = self.pending.pop_front() else { return };
        let window = self.observed.timeline.lock().window(measured);
        if let (Some(sink), Some(snapshot)) = (&self.recording.windows, self.observed.last_snapshot()) {
            sink(snapshot, window);
        }
    }
}
