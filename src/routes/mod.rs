//! What each route costs a JVM. Like the core, it does no I/O and reads no clock.
//!
//! The relay gives each request's route, thread and time, and memory gives each thread's allocation. The time between two
//! readings of a thread is a *segment*, and one equation: its usage is the sum of its requests' costs, plus background
//! work. A fit of those equations gives each route's cost a request, and each segment's measured usage is then divided in
//! proportion. So the routes never get more than their threads used, and a change shows before the fit has followed it.

mod fit;
pub mod inbox;
mod lane;
mod lanes;
mod ledger;
mod nnls;
mod route;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::fit::Fit;
use self::inbox::{Arrivals, MAX_WAITING};
use self::lanes::Lanes;
use self::ledger::Ledger;
use crate::model::routes::{Request, RouteReport, ThreadUsage};
use crate::model::snapshot::Snapshot;
use crate::model::threads::java_threads::JavaThreads;
use crate::model::{Nanos, SECOND, Tid, seconds};

/// How long spans are waited for, from their start. The SDKs send a batch every 5 s by default.
const LEAST_DELAY: Nanos = 7 * SECOND;
const MOST_DELAY: Nanos = 90 * SECOND;
/// The wait is this much longer than the latest span needed.
const DELAY_MARGIN: Nanos = 2 * SECOND;
/// A longer wait shrinks by a tenth of the time that passes.
const DELAY_DECAY: u64 = 10;
/// The readings that the first fit waits for, and the least time between fits.
const FIRST_FIT_AFTER: Nanos = 10 * SECOND;
const FIT_INTERVAL: Nanos = 4 * SECOND;
/// The age at which a segment's weight in the fit has fallen to 1/e.
const MEMORY_SECONDS: f64 = 60.0;

#[derive(Default)]
pub struct RouteAccount {
    /// Requests that began after `settled_until`, and late ones.
    waiting: Vec<Request>,
    lanes: Lanes,
    /// Of bytes, and of CPU.
    fits: [Fit; 2],
    ledger: Ledger,
    delay: Nanos,
    /// `None` until the first span.
    next_cutoff: Option<Nanos>,
    settled_until: Nanos,
    last_scan: Option<Nanos>,
    report: Option<Arc<RouteReport>>,
}

impl RouteAccount {
    /// The threads to read, in groups that must be read together.
    pub fn threads_to_read(&self) -> Arc<[Vec<Tid>]> {
        self.lanes.groups()
    }

    pub fn add_readings(&mut self, readings: &[ThreadUsage]) {
        self.lanes.add_readings(readings);
    }

    /// `None` until a span has come.
    pub fn report(&self) -> Option<Arc<RouteReport>> {
        self.report.clone()
    }

    /// Takes what has come to the inbox, and the JVM's totals.
    pub fn receive(&mut self, arrivals: Arrivals, jvm: &Snapshot, threads: &JavaThreads) {
        let now = jvm.taken_at;
        self.ledger.note_totals(jvm);
        let has_new_names = !arrivals.names.is_empty();
        for (route, name) in arrivals.names {
            self.fits.iter_mut().for_each(|fit| fit.forget(route));
            self.ledger.add_route(route, name);
        }
        arrivals.overflow.into_iter().for_each(|(route, requests)| self.ledger.count_unread(route, requests));
        for request in arrivals.requests {
            if self.next_cutoff.is_none() {
                (self.next_cutoff, self.settled_until) = (Some(now + FIRST_FIT_AFTER), now);
                self.ledger.include(now);
            }
            let lateness = now.saturating_sub(request.period.start) + DELAY_MARGIN;
            if lateness <= MOST_DELAY {
                self.delay = self.delay.max(lateness);
                self.ledger.include(request.period.start);
            }
            self.lanes.note_request(&request, threads, jvm.virtual_threads.live.is_some(), now);
            if self.waiting.len() < MAX_WAITING {
                self.waiting.push(request);
            } else {
                self.ledger.count_unread(request.route, 1);
            }
        }
        self.lanes.find_new_threads(threads);
        if has_new_names {
            self.report = Some(Arc::new(self.ledger.report()));
        }
    }

    /// Charges the time whose spans have all come. That is done only after a scan, which has listed the threads that
    /// served them.
    pub fn settle(&mut self, jvm: &Snapshot, threads: &JavaThreads) {
        let (now, scan) = (jvm.taken_at, jvm.threads.recent.scanned_at);
        let is_after_scan = scan.is_none() || std::mem::replace(&mut self.last_scan, scan) != scan;
        let cutoff = now.saturating_sub(self.delay.max(LEAST_DELAY));
        if !is_after_scan || self.next_cutoff.is_none_or(|next| cutoff < next) {
            return;
        }
        let elapsed = cutoff - std::mem::replace(&mut self.settled_until, cutoff);
        self.next_cutoff = Some(cutoff + FIT_INTERVAL);
        self.delay = self.delay.saturating_sub(elapsed / DELAY_DECAY);

        for request in self.waiting.extract_if(.., |request| request.period.start <= cutoff) {
            let measured_part = self.lanes.assign(request, threads);
            self.ledger.count(&request, measured_part);
        }
        self.waiting.shrink_to(2 * self.waiting.len());
        let segments = self.lanes.cut(cutoff, threads, now);
        let kept = (-seconds(elapsed) / MEMORY_SECONDS).exp();
        for (resource, fit) in self.fits.iter_mut().enumerate() {
            fit.update(&segments, resource, kept);
        }
        self.ledger.charge(&segments, &self.fits, cutoff, kept);
        self.report = Some(Arc::new(self.ledger.report()));
    }
}
