//! One route's counters, and the decision to show or withhold them.

use std::collections::VecDeque;

use super::fit::Fit;
use super::lane::{BYTES, CPU, Usage};
use crate::model::routes::{Cost, Request, RouteCost, RouteId, Withheld};
use crate::model::{Nanos, seconds};
use crate::text::Text;

/// Requests that were not measured, as on a new thread, are charged the fitted cost while this part of all was.
const LEAST_MEASURED: f64 = 0.2;
/// A cost that is shown is withheld only at this multiple of the limits, so that its series does not come and go.
const HYSTERESIS: f64 = 1.5;
/// A request's CPU cannot be much more than its span's length. If the fit says so, it has been given the work of untraced
/// requests that come in bursts, as a consumer's do. The seconds allow for the server's work around a span.
const MAX_CPU_PER_DURATION: f64 = 2.0;
const CPU_AROUND_SPAN: f64 = 0.001;

const ZERO: Cost = Cost { bytes: Some(0.0), cpu: Some(0.0), gc_cpu: Some(0.0) };

/// Bytes, seconds of CPU and seconds of GC CPU.
type Amounts = [f64; 3];

/// Sums over requests.
#[derive(Clone, Copy, Default)]
struct Counts {
    all: f64,
    measured: f64,
    without_thread: f64,
    /// The seconds that the measured ones took.
    duration: f64,
}

/// What one settlement added.
struct Charge {
    requests: f64,
    amounts: [Option<f64>; 3],
}

pub struct Route {
    name: Text,
    /// Since the last settlement.
    new: Counts,
    /// With the weights of the fit.
    recent: Counts,
    requests: u64,
    totals: Amounts,
    /// Why bytes, and CPU, are withheld.
    withheld: [Option<Withheld>; 2],
    /// The latest settlements, newest first.
    charges: VecDeque<Charge>,
}

impl Route {
    pub fn new(name: Text) -> Self {
        let (new, recent, requests, totals, charges) = Default::default();
        Self { name, new, recent, requests, totals, withheld: [Some(Withheld::Starting); 2], charges }
    }

    pub fn count(&mut self, request: &Request, measured_part: f64) {
        self.new.all += 1.0;
        self.new.measured += measured_part;
        self.new.without_thread += f64::from(request.thread.is_none());
        self.new.duration += measured_part * seconds(request.period.length());
    }

    pub fn count_unread(&mut self, requests: u64) {
        self.new.all += requests as f64;
    }

    /// Decides what holds, and returns what to charge of it. `measured` is the route's part of the new segments.
    pub fn judge(&mut self, id: RouteId, measured: Usage, fits: &[Fit; 2], decay: f64) -> [Option<f64>; 2] {
        let (old, new) = (self.recent, self.new);
        self.recent = Counts {
            all: decay * old.all + new.all,
            measured: decay * old.measured + new.measured,
            without_thread: decay * old.without_thread + new.without_thread,
            duration: decay * old.duration + new.duration,
        };
        [BYTES, CPU].map(|resource| {
            let fit = &fits[resource];
            if new.all > 0.0 || measured[resource] > 0.0 {
                let leniency = if self.withheld[resource].is_none() { HYSTERESIS } else { 1.0 };
                self.withheld[resource] = self.check(fits[CPU].cost(id)).and_then(|()| fit.check(id, leniency)).err();
            }
            self.withheld[resource].is_none().then(|| measured[resource] + (new.all - new.measured) * fit.cost(id))
        })
    }

    /// Ends a settlement. `kept_charges` is how many the recent rates are over.
    pub fn charge(&mut self, amounts: [Option<f64>; 3], kept_charges: usize) {
        let requests = std::mem::take(&mut self.new).all;
        self.requests += requests as u64;
        self.totals.iter_mut().zip(amounts).for_each(|(total, amount)| *total += amount.unwrap_or(0.0));
        self.charges.push_front(Charge { requests, amounts });
        self.charges.truncate(kept_charges);
    }

    /// `length` is the time that the kept charges cover.
    pub fn report(&self, length: Nanos) -> RouteCost {
        let requests: f64 = self.charges.iter().map(|charge| charge.requests).sum();
        let is_shown = |index: usize| self.charges.front().is_some_and(|last| last.amounts[index].is_some());
        let is_starting = self.withheld[BYTES] == Some(Withheld::Starting) && self.totals == Amounts::default();
        let rate = |index: usize| {
            // Requests from a time when the figure was withheld cost the same as the others.
            let known = self.charges.iter().filter_map(|charge| Some((charge.requests, charge.amounts[index]?)));
            let (count, sum) = known.fold((0.0, 0.0), |(count, sum), (more, amount)| (count + more, sum + amount));
            sum * if count > 0.0 { requests / count } else { 1.0 } / seconds(length)
        };
        let cost = |figure: &dyn Fn(usize) -> f64| {
            let [bytes, cpu, gc_cpu] = [0, 1, 2].map(|index| is_shown(index).then(|| figure(index)));
            Cost { bytes, cpu, gc_cpu }
        };
        RouteCost {
            route: self.name.clone(),
            requests: Some(self.requests),
            // Counters that begin at zero together give the right ratio from their first sample.
            total: if is_starting { ZERO } else { cost(&|index| self.totals[index]) },
            requests_per_second: (!self.charges.is_empty()).then(|| requests / seconds(length)),
            per_second: cost(&rate),
            withheld: self.withheld[BYTES].or(self.withheld[CPU]),
        }
    }

    fn check(&self, cpu: f64) -> Result<(), Withheld> {
        let Counts { all, measured, without_thread, duration } = self.recent;
        if measured < LEAST_MEASURED * all {
            return Err(if without_thread > all / 2.0 { Withheld::NoThreadId } else { Withheld::ThreadsUnread });
        }
        let is_possible = cpu <= MAX_CPU_PER_DURATION * duration / measured + CPU_AROUND_SPAN;
        if is_possible { Ok(()) } else { Err(Withheld::UntracedWork) }
    }
}
