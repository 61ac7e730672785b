//! Keeps one JVM's timeline fed from the best source of pauses, and cuts it into windows.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Observed;
use crate::clock;
use crate::model::ledger::Ledger;
use crate::model::pauses::kinds;
use crate::model::profile::{Profile, StackSample};
use crate::model::reading::Collection;
use crate::model::snapshot::Snapshot;
use crate::model::status::Problem;
use crate::model::timeline::track::{Event, Period};
use crate::model::timeline::window::{Measured, Window};
use crate::model::{JavaId, Nanos, SECOND};
use crate::source::gclog::GcLog;

const THREAD_SPANS: usize = 5;
const STACK_FRAMES: usize = 32;
/// How long a window waits for the timeline to reach its end.
const PATIENCE: Nanos = 5 * SECOND;

pub type WindowSink = Arc<dyn Fn(Arc<Snapshot>, Window) + Send + Sync>;

pub struct Recording {
    pub retention: Duration,
    /// `None` where jvmtap sends no spans of its own.
    pub windows: Option<WindowSink>,
}

/// The clocks at the edge of a window.
struct Mark {
    at: Nanos,
    process_cpu: Nanos,
    gc_cpu: Option<Nanos>,
}

pub struct Recorder {
    observed: Arc<Observed>,
    retention: Nanos,
    sink: Option<WindowSink>,
    pub log: Option<GcLog>,
    /// Since when the counters or the notifications have been followed without a break.
    following_since: Option<Nanos>,
    mark: Option<Mark>,
    pending: VecDeque<Measured>,
    profiles: HashMap<JavaId, Profile>,
}

impl Recorder {
    pub fn new(observed: Arc<Observed>, recording: &Recording) -> Self {
        let (retention, sink) = (clock::nanos(recording.retention), recording.windows.clone());
        Self {
            observed,
            retention,
            sink,
            log: None,
            following_since: None,
            mark: None,
            pending: VecDeque::new(),
            profiles: HashMap::new(),
        }
    }

    /// Moves what is new in the ledger and the log to the timeline. An error is the log's, which is then given up.
    pub fn record(&mut self, ledger: &mut Ledger) -> Result<(), Problem> {
        let logged = self.log.as_mut().map(GcLog::read).transpose();
        let (pauses, known_until) = ledger.take_pauses();
        let now = clock::now();
        let mut timeline = self.observed.timeline.lock();
        timeline.wall.observe(now, clock::wall_offset());
        timeline.forget_until(now.saturating_sub(self.retention));
        if let Some(sample) = ledger.take_cpu_sample() {
            timeline.add_cpu(sample);
        }
        match (logged, known_until) {
            (Ok(Some((logged, covered))), _) => {
                self.following_since = None;
                timeline.add_logged(logged, covered);
            }
            (Ok(None), Some(end)) => {
                let start = *self.following_since.get_or_insert(end);
                timeline.add_pauses(pauses, Period { start, end }, !ledger.current.pauses_incomplete);
            }
            (logged, _) => {
                self.following_since = None;
                timeline.interrupt();
                drop(timeline);
                logged.inspect_err(|_| self.log = None)?;
            }
        }
        Ok(())
    }

    pub fn add_cycles(&self, collections: &[Collection]) {
        let mut timeline = self.observed.timeline.lock();
        for cycle in collections.iter().filter(|collection| kinds::is_cycle_bean(&collection.collector)) {
            timeline.add_cycle(Event::at(cycle.collector.clone(), cycle.start, cycle.end));
        }
    }

    pub fn add_stacks(&mut self, samples: Vec<StackSample>) {
        samples.into_iter().for_each(|sample| self.profiles.entry(sample.thread).or_default().add(sample));
    }

    /// Ends a window and begins the next. Call after a full scan.
    pub fn cut_window(&mut self, ledger: &mut Ledger, snapshot: &Snapshot) {
        let (Some(process_cpu), Some(_)) = (snapshot.process_cpu, &self.sink) else { return };
        let end = Mark { at: snapshot.taken_at, process_cpu, gc_cpu: snapshot.gc_cpu.map(|(total, _)| total) };
        let threads = ledger.threads.take_busiest_since_last_call(THREAD_SPANS);
        let profiles = std::mem::take(&mut self.profiles);
        let top_stack = |id: JavaId| {
            let (_, frames, _) = *profiles.get(&id)?.ranked_stacks().first()?;
            Some((id, frames.iter().rev().take(STACK_FRAMES).map(|frame| format!("at {frame}\n")).collect()))
        };
        if let Some(start) = self.mark.as_ref().filter(|start| start.at < end.at) {
            self.pending.push_back(Measured {
                period: Period { start: start.at, end: end.at },
                process_cpu: end.process_cpu - start.process_cpu,
                gc_cpu: end.gc_cpu.zip(start.gc_cpu).map(|(end, start)| end - start),
                stacks: threads.iter().filter_map(|thread| top_stack(thread.id)).collect(),
                warming_up: snapshot.warming_up,
                threads,
            });
        }
        self.mark = Some(end);
    }

    /// Sends the windows that the timeline has reached, or `all`.
    pub fn send_windows(&mut self, all: bool) {
        let (Some(sink), Some(snapshot)) = (&self.sink, self.observed.snapshot()) else { return };
        while let Some(end) = self.pending.front().map(|measured| measured.period.end) {
            let mut timeline = self.observed.timeline.lock();
            if !all && timeline.will_reach(end) && clock::now() < end + PATIENCE {
                return;
            }
            let window = self.pending.pop_front().map(|measured| timeline.window(measured));
            drop(timeline);
            window.into_iter().for_each(|window| sink(snapshot.clone(), window));
        }
    }
}
