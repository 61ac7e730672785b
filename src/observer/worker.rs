//! Active sources on a thread of their own. Only this thread can be held up by the target.

use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use parking_lot::{Condvar, Mutex};
use tracing::Span;

use super::supervised::Supervised;
use crate::clock::{self, SharedClock};
use crate::model::fact::Report;
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::{Nanos, SECOND};
use crate::problem::{Problem, Reason, spawn_error};
use crate::source::interface::ActiveSource;
use crate::source::{Active, Outbox};

/// A step that takes longer is stuck. Attaching may wait a minute for the socket, and another for the agent.
pub const LONGEST_STEP: Nanos = 180 * SECOND;

/// Some active sources, which take turns.
pub struct Worker {
    sources: Vec<Supervised<dyn ActiveSource>>,
    clock: SharedClock,
    outbox: Outbox,
}

impl Worker {
    pub fn new(sources: Active, clock: SharedClock, outbox: Outbox) -> Self {
        Self { sources: sources.into_iter().map(Supervised::new).collect(), clock, outbox }
    }

    /// Gives each source a turn. Returns when the next is due, if any ever is.
    pub fn step(&mut self, needs: &Needs) -> Option<Nanos> {
        let mut due = Vec::new();
        for source in &mut self.sources {
            let id = source.id;
            // The sampler goes first when the JVM ends, and then nobody needs the report.
            let report = |report: Report| _ = self.outbox.send((id, report));
            match source.attempt(|| self.clock.now(), |source| source.step(needs, &report)) {
                Some(Ok(next)) => due.push(next),
                Some(Err(problem)) => report(Report::down(problem)),
                None => {}
            }
            due.extend(source.retry_at());
        }
        due.into_iter().min()
    }
}

/// What a worker's thread and its supervisor share.
#[derive(Default)]
struct Mailbox {
    needs: Needs,
    needs_changed: bool,
    is_stopping: bool,
    busy_since: Option<Nanos>,
}

/// A worker, and the thread that runs it.
pub struct WorkerThread {
    sources: Vec<Source>,
    /// Shared, so that the sources outlive a thread that fails to start or dies.
    worker: Arc<Mutex<Worker>>,
    mailbox: Arc<(Mutex<Mailbox>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl WorkerThread {
    pub fn new(worker: Worker) -> Self {
        let sources = worker.sources.iter().map(|source| source.id).collect();
        Self { sources, worker: Arc::new(Mutex::new(worker)), mailbox: Arc::default(), thread: None }
    }

    /// Hands the worker the `needs`, and starts its thread if it has none. Returns a report for each of its sources if
    /// they cannot run, or are stuck.
    pub fn supervise(&mut self, needs: &Needs, now: Nanos) -> Vec<(Source, Report)> {
        let problem = self.keep_running(needs, now).err();
        problem.iter().flat_map(|problem| self.sources.iter().map(|&id| (id, Report::down(problem.clone())))).collect()
    }

    /// Tells the thread to close its sources and end.
    pub fn stop(&self) {
        let (mailbox, wake) = &*self.mailbox;
        mailbox.lock().is_stopping = true;
        wake.notify_one();
    }

    pub fn join(mut self) {
        self.stop();
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }

    fn keep_running(&mut self, needs: &Needs, now: Nanos) -> Result<(), Problem> {
        let (mailbox, wake) = &*self.mailbox;
        let mut mailbox = mailbox.lock();
        if needs.differs_from(&mailbox.needs) {
            mailbox.needs_changed = true;
            wake.notify_one();
        }
        mailbox.needs = needs.clone();
        if self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            mailbox.busy_since = None;
            let (worker, shared, span) = (self.worker.clone(), self.mailbox.clone(), Span::current());
            let thread = Builder::new().name("worker".into()).spawn(move || span.in_scope(|| run(&worker, &shared)));
            self.thread = Some(thread.map_err(spawn_error)?);
        }
        match mailbox.busy_since {
            Some(since) if now > since + LONGEST_STEP => Err(Reason::Stalled.into()),
            _ => Ok(()),
        }
    }
}

fn run(worker: &Mutex<Worker>, (mailbox, wake): &(Mutex<Mailbox>, Condvar)) {
    let mut worker = worker.lock();
    let mut mail = mailbox.lock();
    while !mail.is_stopping {
        let needs = mail.needs.clone();
        mail.needs_changed = false;
        mail.busy_since = Some(worker.clock.now());
        drop(mail);
        let due = worker.step(&needs);
        mail = mailbox.lock();
        mail.busy_since = None;
        let has_no_news = |mail: &mut Mailbox| !mail.needs_changed && !mail.is_stopping;
        match due {
            Some(due) => _ = wake.wait_while_for(&mut mail, has_no_news, clock::until(due)),
            None => wake.wait_while(&mut mail, has_no_news),
        }
    }
    drop(mail);
    // Closing a source may wait on the target too, so it is done here.
    worker.sources.clear();
}
