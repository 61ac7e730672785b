//! Reads one JVM's passive sources, feeds the core with every source's reports, and publishes its snapshots.
//! It never waits on the target.

use std::sync::Arc;

use super::deadlock_log::DeadlockLog;
use super::fleet::Observed;
use super::handover::Handover;
use super::pacing::{Pace, Pacing, PauseState};
use super::recorder::Recorder;
use super::status_log::StatusLog;
use super::supervised::Supervised;
use crate::advice::advise;
use crate::clock::SharedClock;
use crate::model::Nanos;
use crate::model::advice::Advice;
use crate::model::fact::{Report, Topic};
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::snapshot::Snapshot;
use crate::model::status::Status;
use crate::source::Passive;
use crate::source::interface::{Depth, PassiveSource};
use crate::state::JvmState;

pub struct Sampler {
    clock: SharedClock,
    sources: Vec<Supervised<dyn PassiveSource>>,
    /// Says whether the JVM has gone.
    has_ended: Box<dyn Fn() -> bool + Send>,
    state: JvmState,
    advice: Option<Arc<Advice>>,
    needs: Needs,
    pacing: Pacing,
    /// A round that reports have made due out of turn.
    demanded: Option<Depth>,
    status_log: StatusLog,
    deadlock_log: DeadlockLog,
    recorder: Option<Recorder>,
    handover: Option<Handover>,
    observed: Arc<Observed>,
}

/// What a sampler is made of.
pub struct Parts {
    pub clock: SharedClock,
    pub sources: Passive,
    pub has_ended: Box<dyn Fn() -> bool + Send>,
    pub state: JvmState,
    pub pace: Pace,
    pub recorder: Option<Recorder>,
    pub handover: Option<Handover>,
    pub observed: Arc<Observed>,
}

impl Sampler {
    pub fn new(Parts { clock, sources, has_ended, state, pace, recorder, handover, observed }: Parts) -> Self {
        Self {
            pacing: Pacing::new(pace, clock.now()),
            clock,
            sources: sources.into_iter().map(Supervised::new).collect(),
            has_ended,
            state,
            advice: None,
            needs: Needs::default(),
            demanded: None,
            status_log: StatusLog::default(),
            deadlock_log: DeadlockLog::default(),
            recorder,
            handover,
            observed,
        }
    }

    /// Takes a report from an active source.
    pub fn receive(&mut self, source: Source, report: Report) {
        let changes_status = report.status.is_some() && report.status.as_ref() != self.state.status_of(source);
        // A source that fails because its JVM has just gone has no problem worth showing.
        if changes_status && (self.has_ended)() {
            return;
        }
        self.state.apply(source, report, self.clock.now());
        if self.state.needs_scan() {
            self.demanded = Some(Depth::Scan);
        } else if changes_status {
            self.demanded = self.demanded.max(Some(Depth::Snapshot));
        }
    }

    /// Makes the next round a scan that reads the account of resident memory.
    pub fn demand_account(&mut self) {
        (self.demanded, self.needs.fresh_account) = (Some(Depth::Scan), true);
    }

    /// Does the round that is due, if any. Returns when the next one is, or `None` after the JVM's last.
    pub fn step(&mut self) -> Option<Nanos> {
        let now = self.clock.now();
        let scheduled = self.pacing.due(now);
        let depth = scheduled.max(self.demanded.take());
        if depth >= Some(Depth::Snapshot) && (!self.observed.is_watched() || (self.has_ended)()) {
            self.finish();
            return None;
        }
        match depth {
            Some(depth) => {
                let pauses = self.round(depth, scheduled == Some(Depth::Scan));
                self.pacing.finish(depth, now, pauses);
            }
            None => _ = self.record(),
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.send_ready_windows(self.clock.now());
        }
        Some(self.pacing.next_round())
    }

    /// What the sources should supply, as of the last round.
    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    fn round(&mut self, depth: Depth, ends_window: bool) -> PauseState {
        self.read_sources(depth);
        let now = self.clock.now();
        let were_missed = self.record();
        if depth >= Depth::GcCpu {
            self.needs = self.state.needs(now);
        }
        if depth >= Depth::Snapshot {
            let mut snapshot = self.state.snapshot(now);
            // A scan that the JVM's end cut short has only part of its memory and threads.
            if depth == Depth::Scan && (self.has_ended)() {
                self.observed.history.lock().lead_up.note_end();
            }
            if let Some(recorder) = &mut self.recorder {
                recorder.account_routes(&mut snapshot, &self.needs.java_threads.clone().unwrap_or_default());
            }
            self.add_to_history(&snapshot);
            snapshot.advice = self.advice.clone();
            self.status_log.note(&snapshot.sources);
            snapshot.deadlocked.iter().for_each(|found| self.deadlock_log.note(found));
            if ends_window && let Some(recorder) = &mut self.recorder {
                recorder.end_window(&snapshot, |limit| self.state.take_busiest_threads(limit));
            }
            self.observed.publish(snapshot);
        }
        if let Some(recorder) = &self.recorder {
            self.needs.request_threads = recorder.request_threads();
        }
        let supplier = self.state.supplier(Topic::Pauses, now);
        let are_read = self.sources.iter().any(|source| Some(source.id) == supplier);
        PauseState { are_read, is_under_way: self.state.is_in_pause(), were_missed }
    }

    fn add_to_history(&mut self, snapshot: &Snapshot) {
        let mut history = self.observed.history.lock();
        let is_advice_outdated = history.add(snapshot);
        if is_advice_outdated {
            let advice = self.advice.insert(advise(&history.gc.observation, &[]).into());
            history.lead_up.add_advice(advice, snapshot.taken_at);
        }
        if let Some(handover) = &mut self.handover {
            handover.answer(&history.gc.observation);
        }
    }

    fn read_sources(&mut self, depth: Depth) {
        for source in &mut self.sources {
            let now = self.clock.now();
            let report = match source.attempt(|| now, |source| source.read(depth, &self.needs, now)) {
                Some(outcome) => outcome.unwrap_or_else(Report::down),
                None => continue,
            };
            // What a JVM that has gone last showed is its final account, and must not be withdrawn.
            let is_failure = |status: &Status| {
                !status.is_up() || (status.problem().is_some() && Some(status) != self.state.status_of(source.id))
            };
            if !(report.status.as_ref().is_some_and(is_failure) && (self.has_ended)()) {
                self.state.apply(source.id, report, now);
            }
        }
    }

    /// Moves what is new to the timeline. Returns whether any pause's place was missed.
    fn record(&mut self) -> bool {
        let now = self.clock.now();
        let progress = self.state.take_progress(now);
        let were_missed = progress.pauses.iter().flat_map(|pauses| &pauses.events).any(|pause| !pause.exact);
        if let Some(recorder) = &mut self.recorder {
            recorder.record(progress, now);
        }
        were_missed
    }

    /// Takes a last, full reading, and sends every window.
    fn finish(&mut self) {
        self.round(Depth::Scan, true);
        // The window has ended a moment after the pauses were read, and they must reach its end.
        self.round(Depth::Pauses, false);
        if let Some(recorder) = &mut self.recorder {
            recorder.send_all_windows();
        }
        if let Some((live_bytes, live_readings)) = self.state.take_final_heap(self.clock.now()) {
            self.observed.history.lock().lead_up.add_final_heap(live_bytes, live_readings);
        }
    }
}
