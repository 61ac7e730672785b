//! How much of a target's CPU jvmtap may still spend, and so when it next asks.

use crate::model::fact::Effect;
use crate::model::{MILLISECOND, Nanos, SECOND};

/// The part of the budget that polls aim at, since one can overshoot its allowance.
const POLLS_PART: f64 = 0.85;
/// What a poll costs the target, as a multiple of its thread's clock: the JIT also compiles the code that serves it.
/// Half as much again was measured on JDK 8 with 6,400 threads.
const POLL_SURCHARGE: f64 = 1.5;
/// What the first poll may cost. Listing the threads is part of the one-time cost of attaching.
const FIRST_POLL_ALLOWANCE: Nanos = SECOND;
/// The least time for which unspent credit is kept, so that a short interval can still save up for a poll.
const SHORTEST_SAVING: Nanos = 10 * SECOND;

/// The part of the budget that notifications may use. The rest is left to polls.
const NOTIFICATIONS_PART: f64 = 0.6;
/// The credit that a subscription begins with. The first notifications run in the interpreter, and say little of what
/// later ones cost.
const NOTIFICATIONS_GRACE: Nanos = 150 * MILLISECOND;
/// Time between readings of the notifications' cost. That is a round trip too, so it is longer while none comes.
const ACCOUNTING_PACE: Nanos = 2 * SECOND;
const IDLE_ACCOUNTING_PACE: Nanos = 10 * SECOND;
/// Over how long collections are counted, to see whether notifications would be cheap again.
const RECONSIDER_AFTER: Nanos = 120 * SECOND;

/// Credit that grows at a steady rate up to a cap. Spending more than there is makes a debt to wait out.
#[derive(Clone, Copy)]
struct Credit {
    cores: f64,
    cap: f64,
    balance: f64,
    at: Nanos,
}

impl Credit {
    fn balance_at(&self, now: Nanos) -> f64 {
        (self.balance + self.cores * now.saturating_sub(self.at) as f64).min(self.cap)
    }

    fn spend(&mut self, cost: f64, now: Nanos) {
        self.balance = self.balance_at(now) - cost;
        self.at = now;
    }

    /// When there will be `amount`, or as much as there can be.
    fn reaches_at(&self, amount: f64) -> Nanos {
        let lacking = amount.min(self.cap) - self.balance;
        self.at.saturating_add((lacking / self.cores) as Nanos)
    }
}

/// The schedule of polls. All else that is asked of the JVM is paid from it too.
pub struct PollBudget {
    credit: Credit,
    interval: Nanos,
    last_poll: Option<Nanos>,
    /// What the last two polls cost. The next is expected to cost the lesser.
    recent_costs: [Nanos; 2],
}

impl PollBudget {
    pub fn new(cores: f64, interval: Nanos, now: Nanos) -> Self {
        let cores = cores * POLLS_PART;
        let credit = Credit { cores, cap: cores * interval.max(SHORTEST_SAVING) as f64, balance: 0.0, at: now };
        Self { credit, interval, last_poll: None, recent_costs: [0; 2] }
    }

    pub fn has_polled(&self) -> bool {
        self.last_poll.is_some()
    }

    /// When there will be credit for a usual poll.
    pub fn affordable_at(&self) -> Nanos {
        let [last, before] = self.recent_costs;
        self.credit.reaches_at(last.min(before) as f64 * POLL_SURCHARGE)
    }

    pub fn next_poll(&self) -> Nanos {
        self.affordable_at().max(self.last_poll.map_or(0, |last| last + self.interval))
    }

    /// Whether the budget puts the next poll off past the interval.
    pub fn is_late(&self) -> bool {
        self.last_poll.is_some_and(|last| self.affordable_at() > last + self.interval)
    }

    /// What a poll that begins now may show on the serving thread's clock.
    pub fn allowance(&self, now: Nanos) -> Nanos {
        let saved = (self.credit.balance_at(now) / POLL_SURCHARGE) as Nanos;
        if self.has_polled() { saved } else { saved.max(FIRST_POLL_ALLOWANCE) }
    }

    /// Takes what a poll showed on the serving thread's clock, and says how that counts.
    pub fn pay_for_poll(&mut self, cost: Nanos, now: Nanos) -> Effect {
        let is_first = !self.has_polled();
        self.last_poll = Some(now);
        if is_first {
            // Credit begins now, since nothing was asked while the JVM was too young or out of reach.
            self.credit = Credit { balance: 0.0, at: now, ..self.credit };
            return Effect::SpentOnce(cost);
        }
        self.credit.spend(cost as f64 * POLL_SURCHARGE, now);
        self.recent_costs = [cost, self.recent_costs[0]];
        Effect::Spent(cost)
    }

    pub fn pay(&mut self, cost: Nanos, now: Nanos) {
        self.credit.spend(cost as f64, now);
    }

    pub fn forgive_debt(&mut self) {
        self.credit.balance = self.credit.balance.max(0.0);
    }
}

/// What is known while notifications are off for their cost.
struct NotificationBackoff {
    cost_of_one: f64,
    /// A time, and the number of collections until then.
    mark: Option<(Nanos, u64)>,
}

/// Whether GC notifications are affordable.
pub struct NotificationBudget {
    credit: Credit,
    spent: Nanos,
    received: u64,
    /// The CPU that the JVM had spent on building notifications at the last accounting, and when that was.
    building_cpu: Nanos,
    accounted_at: Nanos,
    backoff: Option<NotificationBackoff>,
}

impl NotificationBudget {
    pub fn new(cores: f64, now: Nanos) -> Self {
        let grace = NOTIFICATIONS_GRACE as f64;
        let credit = Credit { cores: cores * NOTIFICATIONS_PART, cap: grace, balance: grace, at: now };
        Self { credit, spent: 0, received: 0, building_cpu: 0, accounted_at: now, backoff: None }
    }

    /// Starts the account of a new subscription.
    pub fn begin(&mut self, building_cpu: Nanos, now: Nanos) {
        let credit = Credit { balance: self.credit.cap, at: now, ..self.credit };
        *self = Self { credit, spent: 0, received: 0, building_cpu, accounted_at: now, backoff: None };
    }

    pub fn is_backing_off(&self) -> bool {
        self.backoff.is_some()
    }

    /// Counts a fetch's notifications, and returns whether it is time to [`Self::pay`].
    pub fn note_fetch(&mut self, notifications: usize, now: Nanos) -> bool {
        self.received += notifications as u64;
        now >= self.accounted_at + if notifications == 0 { IDLE_ACCOUNTING_PACE } else { ACCOUNTING_PACE }
    }

    /// Pays for serving the fetches and for building the notifications, and returns the latter. `building_cpu` is the
    /// JVM's total for that.
    pub fn pay(&mut self, serving_cost: Nanos, building_cpu: Nanos, now: Nanos) -> Nanos {
        let building_cost = building_cpu.saturating_sub(self.building_cpu);
        self.building_cpu += building_cost;
        self.accounted_at = now;
        self.spent += serving_cost + building_cost;
        self.credit.spend((serving_cost + building_cost) as f64, now);
        if self.credit.balance < 0.0 {
            let cost_of_one = self.spent as f64 / self.received.max(1) as f64;
            self.backoff = Some(NotificationBackoff { cost_of_one, mark: None });
        }
        building_cost
    }

    /// Takes the JVM's count of collections. The back-off ends once notifications would use at most half their part.
    pub fn note_collections(&mut self, count: u64, now: Nanos) {
        let Some(backoff) = &mut self.backoff else { return };
        let (then, count_then) = *backoff.mark.get_or_insert((now, count));
        if now >= then + RECONSIDER_AFTER {
            backoff.mark = Some((now, count));
            let cost = count.saturating_sub(count_then) as f64 * backoff.cost_of_one;
            if cost <= self.credit.cores * (now - then) as f64 / 2.0 {
                self.backoff = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn waiting_for_credit_keeps_all_but_the_last_cost_within_the_budget(costs in prop::collection::vec(0..3 * SECOND, 1..40)) {
            let mut budget = PollBudget::new(0.005, SECOND, 0);
            budget.pay_for_poll(SECOND, 0);
            let mut spent = 0;
            for cost in costs {
                let now = budget.next_poll();
                prop_assert!(spent as f64 <= 0.005 * now as f64);
                budget.pay_for_poll(cost, now);
                spent += cost;
            }
        }
    }
}
