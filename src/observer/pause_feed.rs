//! Pauses and cycles over JMX: GC notifications while the overhead budget allows, else the collectors' totals.

use std::time::Duration;

use tracing::info;

use super::link::{Update, Updates};
use super::{Observed, Options};
use crate::clock;
use crate::model::budget::Budget;
use crate::model::pauses::kinds;
use crate::model::reading::CollectorTotals;
use crate::model::status::Problem;
use crate::model::{Nanos, SECOND};
use crate::source::jmx::{BeanReader, Session, Subscription};

#[derive(Clone, Copy)]
struct Pace {
    /// How long a fetch waits in the target.
    timeout: Duration,
    /// Lets notifications gather, so that a busy collector does not cost a round trip for each.
    spacing: Duration,
}

const METRICS_PACE: Pace = Pace { timeout: Duration::from_secs(2), spacing: Duration::from_millis(500) };
/// Relayed spans wait for the answer to a fetch.
const TIMELINE_PACE: Pace = Pace { timeout: Duration::from_millis(500), spacing: Duration::from_millis(50) };
const TIMELINE_TOTALS_PACE: Nanos = 3 * SECOND / 2;
const ACCOUNTING_PACE: Nanos = 2 * SECOND;
/// Reading the cost is a round trip too, so it is done less often while no notification comes.
const IDLE_ACCOUNTING_PACE: Nanos = 10 * SECOND;
const RECONSIDER_AFTER: Nanos = 120 * SECOND;

/// What is known while notifications are off for their cost.
pub struct Thrift {
    cost_of_one: f64,
    /// A time, and the number of collections until then.
    mark: Option<(Nanos, u64)>,
}

#[derive(Default)]
pub struct Followed {
    pub waited: bool,
    pub reconnect: bool,
    pub rmi_cost: Nanos,
    pub notifier_cost: Nanos,
}

pub struct PauseFeed<'a> {
    options: &'a Options,
    updates: Updates,
    observed: &'a Observed,
    needs_pauses: bool,
    subscription: Option<Subscription>,
    thrift: Option<Thrift>,
    resubscribe: bool,
    budget: Budget,
    spent: Nanos,
    received: u64,
    notifier_cost: Nanos,
    last_accounting: Nanos,
}

impl<'a> PauseFeed<'a> {
    pub fn new(
        options: &'a Options,
        updates: Updates,
        observed: &'a Observed,
        needs_pauses: bool,
        thrift: Option<Thrift>,
    ) -> Self {
        Self {
            options,
            updates,
            observed,
            needs_pauses,
            subscription: None,
            thrift,
            resubscribe: false,
            budget: Budget::for_notifications(options.overhead_budget, clock::now()),
            spent: 0,
            received: 0,
            notifier_cost: notifier_cost(observed),
            last_accounting: clock::now(),
        }
    }

    pub fn start(&mut self, session: &Session, reader: &BeanReader) -> Result<(), Problem> {
        let wants_cycles = self.options.recording.as_ref().is_some_and(|recording| recording.windows.is_some());
        let wanted = |name: &str| {
            (self.needs_pauses && kinds::pause_bean(name).is_some()) || (wants_cycles && kinds::is_cycle_bean(name))
        };
        let beans = reader.collector_beans(wanted);
        if self.thrift.is_none() && !beans.is_empty() {
            self.subscription = Some(Subscription::start(session, &beans)?);
            self.updates.send(Update::Subscribed(true));
            self.catch_up(session, reader)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Option<Thrift> {
        self.updates.send(Update::Subscribed(false));
        self.thrift.filter(|_| !self.resubscribe)
    }

    pub fn is_thrifty(&self) -> bool {
        self.thrift.is_some()
    }

    /// Takes the totals that a poll read anyway. They stand in for notifications, and tell when those would be cheap.
    pub fn note_totals(&mut self, totals: &[CollectorTotals], read_at: Nanos) {
        let Some(thrift) = &mut self.thrift else { return };
        self.updates.send(Update::CollectorTotals(totals.to_vec(), read_at));
        let count = totals.iter().fold(0, |sum: u64, totals| sum.saturating_add(totals.count));
        let (then, count_then) = *thrift.mark.get_or_insert((read_at, count));
        if read_at >= then + RECONSIDER_AFTER {
            thrift.mark = Some((read_at, count));
            self.resubscribe = self
                .budget
                .easily_affords(count.saturating_sub(count_then) as f64 * thrift.cost_of_one, read_at - then);
        }
    }

    /// Takes one step, which ends by `until`. Totals are read between polls only while there is `credit`.
    pub fn follow(
        &mut self,
        session: &Session,
        reader: &BeanReader,
        until: Nanos,
        credit: bool,
    ) -> Result<Followed, Problem> {
        let recording = self.options.recording.is_some();
        let Some(subscription) = &mut self.subscription else {
            let mut followed = Followed { reconnect: self.resubscribe, ..Followed::default() };
            if self.thrift.is_some() && self.needs_pauses && recording && !self.resubscribe {
                self.observed.stop.sleep(clock::until(until.min(clock::now() + TIMELINE_TOTALS_PACE)));
                if credit {
                    self.catch_up(session, reader)?;
                    followed.rmi_cost = session.take_cost()?;
                }
                followed.waited = true;
            }
            return Ok(followed);
        };
        let pace = if recording { TIMELINE_PACE } else { METRICS_PACE };
        let fetched = subscription.fetch(session, clock::until(until).min(pace.timeout))?;
        let rest = if fetched.more || fetched.collections.is_empty() { Duration::ZERO } else { pace.spacing };
        let accounting_pace = if fetched.collections.is_empty() { IDLE_ACCOUNTING_PACE } else { ACCOUNTING_PACE };
        self.received += fetched.collections.len() as u64;
        self.updates.send(Update::Collections(fetched.collections, fetched.complete_until));
        if fetched.lost {
            self.catch_up(session, reader)?;
        }
        self.observed.stop.sleep(rest.min(clock::until(until)));
        let is_due = clock::now() >= self.last_accounting + accounting_pace;
        if is_due { self.account(session) } else { Ok(Followed { waited: true, ..Followed::default() }) }
    }

    fn account(&mut self, session: &Session) -> Result<Followed, Problem> {
        let (rmi_cost, total) = (session.take_cost()?, notifier_cost(self.observed).max(self.notifier_cost));
        let notifier_cost = total - std::mem::replace(&mut self.notifier_cost, total);
        self.last_accounting = clock::now();
        self.budget.spend(rmi_cost + notifier_cost, self.last_accounting);
        self.spent += rmi_cost + notifier_cost;
        let reconnect = self.budget.is_in_debt();
        if reconnect {
            info!(
                "GC notifications cost the JVM more than --overhead-budget allows; pauses now come from totals, and are not exact"
            );
            self.thrift = Some(Thrift { cost_of_one: self.spent as f64 / self.received.max(1) as f64, mark: None });
        }
        Ok(Followed { waited: true, reconnect, rmi_cost, notifier_cost })
    }

    fn catch_up(&mut self, session: &Session, reader: &BeanReader) -> Result<(), Problem> {
        let (totals, read_at) = reader.read_collectors(session)?;
        self.subscription.iter_mut().for_each(|subscription| subscription.caught_up_to(&totals));
        self.updates.send(Update::CollectorTotals(totals, read_at));
        Ok(())
    }
}

/// The sampler measures this, from the clock of the target's thread that builds notifications.
fn notifier_cost(observed: &Observed) -> Nanos {
    observed.snapshot().map_or(0, |snapshot| snapshot.overhead.notifications)
}
