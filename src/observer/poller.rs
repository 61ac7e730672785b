//! The schedule of one JMX session, within the overhead budget: a poll every interval, and between polls GC
//! notifications and stack samples where they are wanted.

use std::sync::Arc;
use std::time::Duration;

use super::link::{Update, Updates};
use super::pause_feed::{PauseFeed, Thrift};
use super::{Observed, Options};
use crate::clock;
use crate::discovery::target::Target;
use crate::discovery::tasks::Tasks;
use crate::model::budget::Budget;
use crate::model::pauses::kinds;
use crate::model::status::{Problem, Reason};
use crate::model::{Nanos, SECOND};
use crate::source::jmx::{BeanReader, Session, StackSampler, ThreadReader, Wanted};
use crate::source::perfdata::CountersFile;

/// Meeting the threads for the first time is part of the one-time cost of attaching, up to this much.
const FIRST_POLL_ALLOWANCE: Nanos = SECOND;
const STACK_PACE: Nanos = SECOND;
/// Credit is kept at least this long, so that a short interval can still save up for a poll.
const SHORTEST_SAVING: Nanos = 10 * SECOND;

pub enum Ending {
    Stopped,
    /// Only closing the connection makes the target stop building notifications.
    Reconnect,
}

pub struct Poller<'a> {
    target: &'a Target,
    options: &'a Options,
    updates: Updates,
    observed: &'a Observed,
    threads: ThreadReader,
    budget: Budget,
    thrift: Option<Thrift>,
    pub polls: u64,
    last_poll: Nanos,
    /// What the last poll cost, or the one before it if that was less.
    usual_cost: Nanos,
    last_cost: Nanos,
}

/// What belongs to one connection.
struct Connected<'a> {
    session: &'a Session,
    tasks: Tasks,
    beans: BeanReader,
    wanted: Wanted,
    feed: PauseFeed<'a>,
    stacks: Option<StackSampler>,
}

impl<'a> Poller<'a> {
    pub fn new(target: &'a Target, options: &'a Options, updates: Updates, observed: &'a Observed) -> Self {
        let saving = clock::nanos(options.jmx_interval).max(SHORTEST_SAVING);
        let budget = Budget::for_polls(options.overhead_budget, saving, clock::now());
        let threads = ThreadReader::default();
        Self {
            target,
            options,
            updates,
            observed,
            threads,
            budget,
            thrift: None,
            polls: 0,
            last_poll: 0,
            usual_cost: 0,
            last_cost: 0,
        }
    }

    pub fn was_idle(&self) -> bool {
        clock::now() - self.last_poll > 100 * SECOND
    }

    pub fn run(&mut self, session: &Session) -> Result<Ending, Problem> {
        if self.polls > 0 {
            // The target may serve this connection with a thread whose clock has been paid for already.
            session.take_cost()?;
        }
        let tasks = Tasks::open(&self.target.process).map_err(|error| Reason::Unreachable.because(error))?;
        let counters = CountersFile::open(self.target).and_then(|mut file| file.read()).ok();
        let needs_pauses = counters.as_ref().and_then(kinds::pause_counters).is_none();
        let wanted = Wanted { activity: counters.is_none(), runtime: counters.is_none() };
        let mut beans = BeanReader::default();
        beans.list(session)?;
        let mut feed =
            PauseFeed::new(self.options, self.updates.clone(), self.observed, needs_pauses, self.thrift.take());
        feed.start(session, &beans)?;
        let stacks = self.options.span_stacks.then(|| StackSampler::new(self.target));
        let mut connected = Connected { session, tasks, beans, wanted, feed, stacks };
        let outcome = self.keep_polling(&mut connected);
        self.thrift = connected.feed.finish();
        outcome
    }

    fn keep_polling(&mut self, connected: &mut Connected<'_>) -> Result<Ending, Problem> {
        // A new session polls at once where it can, because the source counts as down until it has.
        let mut due = 0;
        let mut next_stack = 0;
        while !self.observed.stop.is_set() {
            let next_poll = |poller: &Self, due: Nanos| {
                if poller.polls == 0 { 0 } else { due.max(poller.budget.affords_poll_at(poller.usual_cost)) }
            };
            if clock::now() >= next_poll(self, due) {
                self.poll(connected)?;
                due = self.last_poll + clock::nanos(self.options.jmx_interval);
                let limited = self.threads.cut_short || connected.feed.is_thrifty() || next_poll(self, due) > due;
                self.updates.send(Update::Limited(limited));
            }
            let mut wake = next_poll(self, due);
            if let Some(stacks) = &mut connected.stacks {
                // Stacks get what a poll leaves over.
                if clock::now() >= next_stack.max(self.budget.affords_poll_at(self.usual_cost)) && clock::now() < due {
                    self.updates.send(Update::Stacks(stacks.sample(
                        connected.session,
                        &connected.tasks,
                        &self.threads.roster,
                    )?));
                    self.pay(connected.session.take_cost()?);
                    next_stack = stacks.earliest().max(clock::now() + STACK_PACE);
                }
                wake = wake.min(clock::now() + STACK_PACE);
            }
            let credit = clock::now() >= self.budget.affords_poll_at(self.usual_cost);
            let followed = connected.feed.follow(connected.session, &connected.beans, wake, credit)?;
            self.pay(followed.rmi_cost);
            self.budget.spend(followed.notifier_cost, clock::now());
            if followed.reconnect {
                // The notifications' grace was a one-time cost, and polls must now stand in for them.
                self.budget.forgive_debt();
                return Ok(Ending::Reconnect);
            }
            if !followed.waited {
                self.observed.stop.sleep(clock::until(wake).max(Duration::from_millis(1)));
            }
        }
        Ok(Ending::Stopped)
    }

    fn poll(&mut self, connected: &mut Connected<'_>) -> Result<(), Problem> {
        if self.target.process.is_stopped() {
            return Err(Reason::Stopped.into());
        }
        let Connected { session, tasks, beans, wanted, feed, .. } = connected;
        let is_first = self.polls == 0;
        let allowance = self.budget.poll_allowance(clock::now()).max(if is_first { FIRST_POLL_ALLOWANCE } else { 0 });
        let activity = self.threads.poll(session, tasks, allowance)?;
        let read = Arc::new(beans.read(session, *wanted, activity)?);
        wanted.runtime = false;
        feed.note_totals(&read.collectors, read.read_at);
        self.updates.send(Update::Polled { beans: read, roster: Arc::new(self.threads.roster.clone()) });

        let cost = session.take_cost()?;
        self.updates.send(Update::Spent { cost, once: is_first });
        if !is_first {
            self.budget.spend_on_poll(cost, clock::now());
            self.usual_cost = cost.min(std::mem::replace(&mut self.last_cost, cost));
        }
        self.polls += 1;
        self.last_poll = clock::now();
        Ok(())
    }

    fn pay(&mut self, cost: Nanos) {
        if cost > 0 {
            self.budget.spend(cost, clock::now());
            self.updates.send(Update::Spent { cost, once: false });
        }
    }
}
