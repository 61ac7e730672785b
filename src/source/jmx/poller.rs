//! What JMX is asked and when, within the overhead budget: a poll every interval, and between polls GC notifications
//! and stack samples where they are needed.

use std::io;
use std::sync::Arc;

use tracing::info;

use super::beans::BeanReader;
use super::budget::{NotificationBudget, PollBudget};
use super::local::LocalPeer;
use super::notifications::Subscription;
use super::peer::{JmxOptions, Peer};
use super::session::{LONGEST_IDLE, Session};
use super::stacks::StackSampler;
use super::threads::{self, ThreadReader};
use crate::clock::{self, SharedClock};
use crate::model::fact::{Effect, Fact, Polling, Report, Topic};
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::reading::{Activity, ThreadAllocation};
use crate::model::{MILLISECOND, Nanos, SECOND, collectors};
use crate::problem::{Problem, Reason};
use crate::source::interface::{ActiveSource, Reporter};
use crate::target::tasks::Tasks;

/// How long a poll's facts outlast the time of the next poll, which may be slow or be put off.
const GRACE: Nanos = 60 * SECOND;
const STACK_PACE: Nanos = SECOND;
/// The least time between reads of the collectors' totals outside polls.
const TOTALS_PACE: Nanos = 1500 * MILLISECOND;
/// Time between looks at a heap that is nearly full.
const HOLD_PACE: Nanos = 500 * MILLISECOND;
/// A heap that stays nearly full for longer is sick, and not just about to be collected.
const LONGEST_QUIET_HOLD: Nanos = 3 * SECOND;
/// The topics for which a poll is brought forward, when JMX has to stand in for another source.
const STAND_IN_TOPICS: [Topic; 4] = [Topic::Activity, Topic::Heap, Topic::Collections, Topic::JavaThreads];

/// What belongs to one session, and goes with it.
struct Connection {
    session: Session,
    beans: BeanReader,
    /// The collectors' beans that `subscription` is to.
    subscribed: Vec<String>,
    subscription: Option<Subscription>,
    stacks: Option<StackSampler>,
    next_stacks: Nanos,
    next_totals: Nanos,
    /// Those of [`STAND_IN_TOPICS`] that the last poll read.
    stood_in_for: Vec<Topic>,
    has_polled: bool,
    /// Whether the source has been reported as down, or been interrupted by a full heap, since the last poll.
    has_lost_its_facts: bool,
}

pub struct JmxSource {
    peer: Box<dyn Peer>,
    clock: SharedClock,
    tasks: Tasks,
    feeds_timeline: bool,
    polls: PollBudget,
    notifications: NotificationBudget,
    threads: ThreadReader,
    connection: Option<Connection>,
    facts_expire_at: Nanos,
    /// Since when the heap has been nearly full.
    held_since: Option<Nanos>,
}

impl JmxSource {
    pub fn local(peer: Arc<LocalPeer>, options: &JmxOptions) -> io::Result<Self> {
        let tasks = Tasks::open(&peer.target().process)?;
        Ok(Self::new(Box::new(peer), tasks, clock::monotonic(), options))
    }

    pub fn new(peer: Box<dyn Peer>, tasks: Tasks, clock: SharedClock, options: &JmxOptions) -> Self {
        let now = clock.now();
        Self {
            peer,
            clock,
            tasks,
            feeds_timeline: options.feeds_timeline,
            polls: PollBudget::new(options.overhead_budget, options.interval, now),
            notifications: NotificationBudget::new(options.overhead_budget, now),
            threads: ThreadReader::default(),
            connection: None,
            facts_expire_at: now,
            held_since: None,
        }
    }

    /// The connection that is open if it will still do, or else a new one.
    fn take_connection(&mut self, needs: &Needs) -> Result<Connection, Problem> {
        match self.connection.take() {
            Some(outdated) if self.is_outdated(&outdated, needs) => {
                let address = outdated.session.address.clone();
                drop(outdated);
                self.connect(Some(address), needs)
            }
            Some(connection) => Ok(connection),
            None => self.connect(None, needs),
        }
    }

    /// Opens a session, and subscribes if need be. The source counts as down until a poll has finished.
    fn connect(&mut self, address: Option<String>, needs: &Needs) -> Result<Connection, Problem> {
        let session = self.peer.connect(address)?;
        if self.polls.has_polled() {
            // The target may serve this session with a thread whose clock has been paid for already.
            session.take_cost()?;
        }
        let beans = BeanReader::list(&session)?;
        let subscribed = self.beans_to_subscribe_to(&beans, needs);
        let now = self.clock.now();
        let connection = Connection {
            subscription: if subscribed.is_empty() { None } else { Some(Subscription::start(&session, &subscribed)?) },
            stacks: needs.wants(Source::Jmx, Topic::Stacks).then(|| self.peer.stack_sampler()),
            session,
            beans,
            subscribed,
            next_stacks: now,
            next_totals: now,
            stood_in_for: Vec::new(),
            has_polled: false,
            has_lost_its_facts: false,
        };
        if connection.subscription.is_some() {
            self.notifications.begin(needs.notification_cpu, now);
        }
        Ok(connection)
    }

    fn beans_to_subscribe_to(&self, beans: &BeanReader, needs: &Needs) -> Vec<String> {
        let is_needed = |name: &str| {
            (needs.wants(Source::Jmx, Topic::Pauses) && collectors::pause_bean(name).is_some())
                || (needs.wants(Source::Jmx, Topic::Cycles) && collectors::is_cycle_bean(name))
        };
        if self.notifications.is_backing_off() { Vec::new() } else { beans.collector_beans(is_needed) }
    }

    /// Whether the session must make way for a new one. Only closing it makes the target stop building notifications.
    fn is_outdated(&self, connection: &Connection, needs: &Needs) -> bool {
        let now = self.clock.now();
        let is_over_budget = connection.subscription.is_some() && self.notifications.is_backing_off();
        let needs_other_beans = connection.subscribed != self.beans_to_subscribe_to(&connection.beans, needs);
        let has_timed_out = connection.session.idle_for() > LONGEST_IDLE && now >= self.next_poll(connection, needs);
        is_over_budget || has_timed_out || (needs_other_beans && now >= self.polls.affordable_at())
    }

    /// A session's first poll is due at once. Others are brought forward when JMX has to stand in for another source.
    fn next_poll(&self, connection: &Connection, needs: &Needs) -> Nanos {
        if !connection.has_polled {
            return 0;
        }
        let lacks_topic = stand_in_topics(needs).any(|topic| !connection.stood_in_for.contains(&topic));
        let needs_other_beans = connection.subscribed != self.beans_to_subscribe_to(&connection.beans, needs);
        if connection.has_lost_its_facts || lacks_topic || needs_other_beans {
            self.polls.affordable_at()
        } else {
            self.polls.next_poll()
        }
    }

    /// Makes the requests that are due, and returns when the next are.
    fn ask(&mut self, connection: &mut Connection, needs: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem> {
        if self.clock.now() >= self.next_poll(connection, needs) {
            self.poll(connection, needs, report)?;
        }
        let next_stacks = self.sample_stacks(connection, needs, report)?;
        let next_totals = self.read_totals(connection, needs, report)?;
        let next_work =
            [next_stacks, next_totals].into_iter().flatten().fold(self.next_poll(connection, needs), Nanos::min);
        let next_fetch = self.fetch_notifications(connection, next_work, needs, report)?;
        Ok(next_fetch.map_or(next_work, |next_fetch| next_fetch.min(next_work)))
    }

    fn poll(&mut self, connection: &mut Connection, needs: &Needs, report: Reporter<'_>) -> Result<(), Problem> {
        if self.peer.is_stopped() {
            return Err(Reason::Stopped.into());
        }
        let session = &connection.session;
        if !connection.has_polled || connection.has_lost_its_facts {
            self.threads.forget_allocation_total();
        }
        let mut facts = Vec::new();
        let thread_counts = self.poll_threads(session, needs, &mut facts)?;
        let counts_pauses = needs.wants(Source::Jmx, Topic::Pauses) || needs.pause_totals;
        if counts_pauses || connection.subscription.is_some() || self.notifications.is_backing_off() {
            let collections = connection.beans.read_collectors(session)?;
            self.notifications.note_collections(collections.count(), collections.read_at);
            facts.push(collections.as_totals());
            // Totals would take the exact places from pauses whose notifications are still on their way, but a new
            // subscription needs a count to begin from.
            if !connection.has_polled || !connection.is_subscribed_to_pauses() {
                facts.extend(collections.as_pauses());
            }
        } else {
            facts.push(connection.beans.read_collectors_but(session, &needs.counted_collectors)?.as_totals());
        }
        facts.extend(connection.beans.read(session, needs, thread_counts)?);
        // Last, so that the threads' own counts can be read at nearly the same moment.
        if !needs.wants(Source::Jmx, Topic::JavaThreads) {
            facts.extend(self.threads.allocation_total(session, needs.ended_threads)?);
        }
        let cost = self.polls.pay_for_poll(session.take_cost()?, self.clock.now());
        connection.stood_in_for = stand_in_topics(needs).collect();
        connection.has_polled = true;
        connection.has_lost_its_facts = false;

        let limited = self.threads.cut_short || self.notifications.is_backing_off() || self.polls.is_late();
        facts.push(Fact::Polling(Polling { limited, subscribed: connection.subscription.is_some() }));
        self.facts_expire_at = self.polls.next_poll() + GRACE;
        report(Report { effects: vec![cost, Effect::PollFinished], ..Report::up(facts, self.facts_expire_at) });
        Ok(())
    }

    /// Asks about all threads, or only about those that may be deadlocked where another source has the rest. Returns the
    /// thread counts, if they are needed.
    fn poll_threads(&mut self, session: &Session, needs: &Needs, facts: &mut Vec<Fact>) -> Result<Activity, Problem> {
        let allowance = self.polls.allowance(self.clock.now());
        let counts = match needs.java_threads.as_ref().filter(|_| !needs.wants(Source::Jmx, Topic::JavaThreads)) {
            Some(known) => {
                self.threads.poll_lock_waiters(session, &known.lock_waiters, allowance)?;
                let needs_counts = needs.wants(Source::Jmx, Topic::Activity);
                if needs_counts { threads::read_counts(session)? } else { Activity::default() }
            }
            None => {
                let counts = self.threads.poll(session, &self.tasks, allowance)?;
                let total = self.threads.java.total_allocated.filter(|_| needs.wants(Source::Jmx, Topic::Allocation));
                facts.extend(total.map(|bytes| Fact::Allocation(ThreadAllocation { bytes, is_scan: false })));
                facts.push(Fact::JavaThreads(Arc::new(self.threads.java.clone())));
                counts
            }
        };
        facts.push(Fact::Deadlocks(self.threads.deadlocked.clone()));
        Ok(counts)
    }

    /// Holds back while the heap is nearly full, and returns when to look again. A class that fails to initialise for
    /// want of memory stays broken for the application too. The session stays open, since closing it runs Java code.
    fn hold(&mut self, needs: &Needs, report: Reporter<'_>) -> Option<Nanos> {
        let now = self.clock.now();
        let is_poll_due = self.connection.as_ref().is_none_or(|connection| now >= self.next_poll(connection, needs));
        if !self.peer.is_heap_nearly_full(is_poll_due || self.held_since.is_some()) {
            self.held_since = None;
            return None;
        }
        let held_since = *self.held_since.get_or_insert(now);
        if now >= held_since + LONGEST_QUIET_HOLD {
            report(Report::down(Reason::HeapFull));
            match &mut self.connection {
                Some(connection) => connection.has_lost_its_facts = true,
                None => self.peer.explain_unused(&Reason::HeapFull.into()),
            }
        }
        Some(now + HOLD_PACE)
    }

    /// Samples stacks with what the polls leave of the budget. Returns when to try again.
    fn sample_stacks(
        &mut self,
        connection: &mut Connection,
        needs: &Needs,
        report: Reporter<'_>,
    ) -> Result<Option<Nanos>, Problem> {
        let Some(stacks) = &mut connection.stacks else { return Ok(None) };
        if self.clock.now() >= connection.next_stacks.max(self.polls.affordable_at()) && !self.peer.is_stopped() {
            let java = needs.java_threads.as_deref().unwrap_or(&self.threads.java);
            let samples = stacks.sample(&connection.session, &self.tasks, java)?;
            connection.next_stacks = stacks.earliest().max(self.clock.now() + STACK_PACE);
            self.report_and_pay(vec![Fact::Stacks(samples)], connection.session.take_cost()?, report);
        }
        Ok(Some(self.clock.now() + STACK_PACE))
    }

    /// Reads the collectors' totals where they make up for missed notifications, or stand in for them on a timeline.
    /// Returns when to do so again.
    fn read_totals(
        &mut self,
        connection: &mut Connection,
        needs: &Needs,
        report: Reporter<'_>,
    ) -> Result<Option<Nanos>, Problem> {
        let stands_in =
            self.feeds_timeline && self.notifications.is_backing_off() && needs.wants(Source::Jmx, Topic::Pauses);
        if !stands_in && !needs.pause_totals {
            return Ok(None);
        }
        let due = |source: &Self, connection: &Connection| connection.next_totals.max(source.polls.affordable_at());
        if self.clock.now() >= due(self, connection) {
            let totals = connection.beans.read_collectors(&connection.session)?;
            self.report_and_pay(Vec::from_iter(totals.as_pauses()), connection.session.take_cost()?, report);
            connection.next_totals = self.clock.now() + TOTALS_PACE;
        }
        Ok(Some(due(self, connection)))
    }

    /// Waits for notifications, at most until `until`. Returns when to wait for more.
    fn fetch_notifications(
        &mut self,
        connection: &mut Connection,
        until: Nanos,
        needs: &Needs,
        report: Reporter<'_>,
    ) -> Result<Option<Nanos>, Problem> {
        let labels = connection.pause_labels();
        let Some(subscription) = &mut connection.subscription else { return Ok(None) };
        let session = &connection.session;
        let fetched = subscription.fetch(session, until, self.feeds_timeline)?;
        let (count, next_fetch, some_were_lost) = (fetched.collections.len(), fetched.next_fetch, fetched.lost);
        let mut facts = fetched.into_facts(labels);
        if some_were_lost {
            facts.extend(connection.beans.read_collectors(session)?.as_pauses());
        }
        report(Report::facts(facts, self.facts_expire_at));

        if self.notifications.note_fetch(count, self.clock.now()) {
            let serving_cost = session.take_cost()?;
            let building_cost = self.notifications.pay(serving_cost, needs.notification_cpu, self.clock.now());
            self.report_and_pay(Vec::new(), serving_cost, report);
            self.polls.pay(building_cost, self.clock.now());
        }
        if self.notifications.is_backing_off() {
            info!(
                "GC notifications cost the JVM more than --overhead-budget allows; pauses now come from totals, and are not exact"
            );
            // Their grace was a one-time cost, and polls must now stand in for them.
            self.polls.forgive_debt();
            return Ok(Some(self.clock.now()));
        }
        Ok(Some(next_fetch))
    }

    /// Reports facts from between polls, and pays what they cost.
    fn report_and_pay(&mut self, facts: Vec<Fact>, cost: Nanos, report: Reporter<'_>) {
        self.polls.pay(cost, self.clock.now());
        report(Report { effects: vec![Effect::Spent(cost)], ..Report::facts(facts, self.facts_expire_at) });
    }
}

impl ActiveSource for JmxSource {
    fn step(&mut self, needs: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem> {
        if let Some(next_look) = self.hold(needs, report) {
            return Ok(next_look);
        }
        // The connection is put back only at the end, so that a failure or a panic closes it and forgets its address.
        let mut connection = match self.take_connection(needs) {
            Err(problem) if problem.reason == Reason::HeapFull => return Ok(self.clock.now() + HOLD_PACE),
            connection => connection?,
        };
        let next_step = match self.ask(&mut connection, needs, report) {
            // The heap has filled meanwhile. Closing the session would run more Java code in it.
            Err(problem) if problem.reason == Reason::HeapFull || self.peer.is_heap_nearly_full(false) => {
                connection.has_lost_its_facts = true;
                self.clock.now() + HOLD_PACE
            }
            next_step => next_step?,
        };
        self.connection = Some(connection);
        Ok(next_step)
    }
}

fn stand_in_topics(needs: &Needs) -> impl Iterator<Item = Topic> {
    STAND_IN_TOPICS.into_iter().filter(|&topic| needs.wants(Source::Jmx, topic))
}

impl Connection {
    /// The labels of the pauses that come as notifications.
    fn pause_labels(&self) -> Vec<&'static str> {
        self.beans.pause_labels_among(&self.subscribed)
    }

    fn is_subscribed_to_pauses(&self) -> bool {
        !self.pause_labels().is_empty()
    }
}
