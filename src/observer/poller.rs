//! The schedule of one JMX session: a poll every interval, and GC notifications in between where they are needed.

use std::sync::Arc;
use std::time::Duration;

use super::Options;
use super::link::{Event, Events};
use crate::clock;
use crate::discovery::target::Target;
use crate::model::pauses::kinds;
use crate::model::status::{Problem, Reason};
use crate::model::{Nanos, SECOND};
use crate::source::jmx::{BeanReader, Session, Subscription, ThreadReader, Wanted};
use crate::source::kernel::Tasks;
use crate::source::perfdata::CountersFile;
use crate::stop::Stop;

/// How long a fetch waits in the target, and so how long stopping may take.
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);
/// Lets notifications gather, so that a busy collector does not cost a round trip for each.
const FETCH_SPACING: Duration = Duration::from_millis(500);

/// Relayed spans wait for the answer to a fetch, so with a timeline it must come sooner.
const RECORDING_FETCH_TIMEOUT: Duration = Duration::from_millis(250);
const RECORDING_FETCH_SPACING: Duration = Duration::from_millis(50);

pub struct Poller<'a> {
    target: &'a Target,
    options: &'a Options,
    events: Events,
    stop: &'a Stop,
    threads: ThreadReader,
    pub polls: u64,
    last_poll: Nanos,
}

impl<'a> Poller<'a> {
    pub fn new(target: &'a Target, options: &'a Options, events: Events, stop: &'a Stop) -> Self {
        Self { target, options, events, stop, threads: ThreadReader::default(), polls: 0, last_poll: 0 }
    }

    pub fn was_idle(&self) -> bool {
        clock::now() - self.last_poll > 60 * SECOND
    }

    /// Returns `Ok` only when told to stop.
    pub fn run(&mut self, session: &Session) -> Result<(), Problem> {
        let outcome = self.keep_polling(session);
        self.events.send(Event::Subscribed(false));
        outcome
    }

    fn keep_polling(&mut self, session: &Session) -> Result<(), Problem> {
        let tasks = Tasks::open(&self.target.process).map_err(|error| Reason::Unreachable.because(error))?;
        let counters = CountersFile::open(self.target).and_then(|mut file| file.read()).ok();
        let needs_notifications = counters.as_ref().and_then(kinds::pause_counters).is_none();
        let mut wanted = Wanted { activity: counters.is_none(), runtime: counters.is_none() };
        let mut reader = BeanReader::default();
        reader.list(session)?;
        let wants_cycles = self.options.recording.as_ref().is_some_and(|recording| recording.windows.is_some());
        let beans = reader.collector_beans(|name| {
            (needs_notifications && kinds::pause_bean(name).is_some()) || (wants_cycles && kinds::is_cycle_bean(name))
        });
        let mut subscription = None;
        if !beans.is_empty() {
            self.catch_up(session, &reader, subscription.insert(Subscription::start(session, &beans)?))?;
            self.events.send(Event::Subscribed(true));
        }
        while !self.stop.is_set() {
            self.poll(session, &tasks, &mut reader, wanted)?;
            wanted.runtime = false;
            let next_poll = self.last_poll + clock::nanos(self.options.jmx_interval);
            match &mut subscription {
                Some(subscription) => self.follow(session, &reader, subscription, next_poll)?,
                None => _ = self.stop.sleep(clock::until(next_poll)),
            }
        }
        Ok(())
    }

    fn poll(
        &mut self,
        session: &Session,
        tasks: &Tasks,
        reader: &mut BeanReader,
        wanted: Wanted,
    ) -> Result<(), Problem> {
        if self.target.process.is_stopped() {
            return Err(Reason::Stopped.into());
        }
        let activity = self.threads.poll(session, tasks)?;
        let cost = self.threads.cost(session)?;
        let beans = reader.read(session, wanted, activity)?;
        self.events.send(Event::Polled { beans: Arc::new(beans), roster: Arc::new(self.threads.roster.clone()), cost });
        self.polls += 1;
        self.last_poll = clock::now();
        Ok(())
    }

    fn follow(
        &self,
        session: &Session,
        reader: &BeanReader,
        subscription: &mut Subscription,
        until: Nanos,
    ) -> Result<(), Problem> {
        let (timeout, spacing) = match self.options.recording {
            Some(_) => (RECORDING_FETCH_TIMEOUT, RECORDING_FETCH_SPACING),
            None => (FETCH_TIMEOUT, FETCH_SPACING),
        };
        loop {
            let fetched = subscription.fetch(session, clock::until(until).min(timeout))?;
            let rest = if fetched.more || fetched.collections.is_empty() { Duration::ZERO } else { spacing };
            self.events.send(Event::Collections(fetched.collections, fetched.complete_until));
            if fetched.lost {
                self.catch_up(session, reader, subscription)?;
            }
            if !self.stop.sleep(rest.min(clock::until(until))) || clock::now() >= until {
                return Ok(());
            }
        }
    }

    fn catch_up(&self, session: &Session, reader: &BeanReader, subscription: &mut Subscription) -> Result<(), Problem> {
        let (totals, read_at) = reader.read_collectors(session)?;
        subscription.caught_up_to(&totals);
        self.events.send(Event::CollectorTotals(totals, read_at));
        Ok(())
    }
}
