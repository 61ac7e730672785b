//! How much of a target's CPU jvmtap may still spend.

use super::{Nanos, SECOND};

/// A poll can overshoot its allowance, so less than all is spent.
const USABLE: f64 = 0.85;
/// Leaves the rest of the budget to polls.
const NOTIFICATIONS_PART: f64 = 0.6;
/// The first notifications run in the interpreter, and say little of what later ones cost.
const NOTIFICATIONS_GRACE: Nanos = SECOND * 15 / 100;
/// A poll costs the target more than its thread's clock shows, because the JIT compiles the code that serves it.
/// Half as much again was measured on JDK 8 with 6,400 threads.
const POLL_SURCHARGE: f64 = 1.5;

/// Credit that grows at a steady rate up to a cap. Spending more than there is makes a debt to wait out.
#[derive(Clone, Copy)]
pub struct Budget {
    cores: f64,
    cap: f64,
    credit: f64,
    at: Nanos,
}

impl Budget {
    /// Unspent credit is kept for `period` at most.
    pub fn for_polls(cores: f64, period: Nanos, now: Nanos) -> Self {
        let cores = cores * USABLE;
        Self { cores, cap: cores * period as f64, credit: 0.0, at: now }
    }

    pub fn for_notifications(cores: f64, now: Nanos) -> Self {
        let cap = NOTIFICATIONS_GRACE as f64;
        Self { cores: cores * NOTIFICATIONS_PART, cap, credit: cap, at: now }
    }

    pub fn spend(&mut self, cost: Nanos, now: Nanos) {
        self.credit = self.credit_at(now) - cost as f64;
        self.at = now;
    }

    /// `seen` is what the serving thread's clock showed.
    pub fn spend_on_poll(&mut self, seen: Nanos, now: Nanos) {
        self.spend((seen as f64 * POLL_SURCHARGE) as Nanos, now);
    }

    pub fn poll_allowance(&self, now: Nanos) -> Nanos {
        (self.credit_at(now) / POLL_SURCHARGE) as Nanos
    }

    /// When there will be credit for such a poll, or as much as there can be.
    pub fn affords_poll_at(&self, seen: Nanos) -> Nanos {
        self.at.saturating_add((((seen as f64 * POLL_SURCHARGE).min(self.cap) - self.credit) / self.cores) as Nanos)
    }

    pub fn forgive_debt(&mut self) {
        self.credit = self.credit.max(0.0);
    }

    pub fn is_in_debt(&self) -> bool {
        self.credit < 0.0
    }

    /// Whether spending `cost` in every `period` would use at most half of the rate.
    pub fn easily_affords(&self, cost: f64, period: Nanos) -> bool {
        cost <= self.cores * period as f64 / 2.0
    }

    fn credit_at(&self, now: Nanos) -> f64 {
        (self.credit + self.cores * now.saturating_sub(self.at) as f64).min(self.cap)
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
            let mut budget = Budget::for_polls(0.005, 30 * SECOND, 0);
            let (mut now, mut spent) = (0, 0);
            for cost in costs {
                now = budget.affords_poll_at(0).max(now + SECOND);
                prop_assert!(spent as f64 <= 0.005 * now as f64);
                budget.spend(cost, now);
                spent += cost;
            }
        }
    }
}
