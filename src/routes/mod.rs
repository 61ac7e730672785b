//! What each route costs a JVM. Like the core, it does no I/O and reads no clock.
//!
//! The relay gives each request's route, thread and time, and memory gives each thread's allocation. The time between two
//! readings of a thread is a *segment*, and one equation: its usage is the sum of its requests' costs, plus background
//! work. A fit of those equations gives each route's cost a request, and each segment's measured usage is then divided in
//! proportion. So a change shows before the fit has followed it.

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
use self::lane::{BYTES, CPU, LONGEST_WAIT, Segment, Usage};
use self::lanes::Lanes;
use self::ledger::Ledger;
use crate::model::routes::{Request, RouteReport};
use crate::model::snapshot::Snapshot;
use crate::model::threads::java_threads::JavaThreads;
use crate::model::usage::ThreadUsage;
use crate::model::{Nanos, SECOND, Tid, seconds};

/// The least time for which spans are waited for. The SDKs send a batch every 5 s by default.
const LEAST_DELAY: Nanos = 7 * SECOND;
/// The wait is this much longer than the latest span needed.
const DELAY_MARGIN: Nanos = 2 * SECOND;
/// A longer wait shrinks by a tenth of the time that passes.
const DELAY_DECAY: u64 = 10;
/// The readings that the first fit waits for, and the least time between fits.
const FIRST_FIT_AFTER: Nanos = 10 * SECOND;
const FIT_INTERVAL: Nanos = 4 * SECOND;
/// The age at which a segment's weight in the fit has fallen to 1/e.
const MEMORY_SECONDS: f64 = 60.0;
/// A segment is unexplained beyond this multiple of its expected usage, plus what a server does between requests.
const UNEXPLAINED_FACTOR: f64 = 3.0;
const NEGLIGIBLE: Usage = [64e3, 0.002];
/// Unlisted threads are taken to be short-lived, and not virtual, if a platform thread ends for this many of their requests.
const REQUESTS_PER_ENDED_THREAD: usize = 10;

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
    /// The JVM's count of platform threads that have ended, at the last settlement.
    threads_ended: Option<u64>,
    has_short_lived_threads: bool,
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
        self.lanes.expects_virtual_threads = jvm.virtual_threads.has_scheduler && !self.has_short_lived_threads;
        for request in arrivals.requests {
            if self.next_cutoff.is_none() {
                (self.next_cutoff, self.settled_until) = (Some(now + FIRST_FIT_AFTER), now);
                self.ledger.include(now);
                self.threads_ended = jvm.activity.threads_ended();
            }
            // A thread of its own shows that a long request is under way. A shared one does not, so all must wait.
            let is_shared = self.lanes.note_request(&request, threads);
            let lateness = now.saturating_sub(if is_shared { request.period.start } else { request.period.end });
            if now < request.period.start + LONGEST_WAIT {
                self.delay = self.delay.max(lateness + DELAY_MARGIN);
                self.ledger.include(request.period.start);
            }
            if self.waiting.len() < MAX_WAITING {
                self.waiting.push(request);
            } else {
                self.ledger.count_unread(request.route, 1);
            }
        }
        self.lanes.find_new_threads(threads, now);
        if has_new_names {
            self.report = Some(Arc::new(self.ledger.report()));
        }
    }

    /// Charges the time whose spans have all come. That is done only after a scan, which has listed the threads that
    /// served them.
    pub fn settle(&mut self, jvm: &Snapshot, threads: &JavaThreads) {
        let (now, scan) = (jvm.taken_at, jvm.threads.recent.scanned_at);
        let is_after_scan = scan.is_none() || self.last_scan != scan;
        self.last_scan = scan;
        let cutoff = now.saturating_sub(self.delay.max(LEAST_DELAY));
        if !is_after_scan || self.next_cutoff.is_none_or(|next| cutoff < next) {
            return;
        }
        let elapsed = cutoff - std::mem::replace(&mut self.settled_until, cutoff);
        self.next_cutoff = Some(cutoff + FIT_INTERVAL);
        self.delay = self.delay.saturating_sub(elapsed / DELAY_DECAY);

        self.look_for_short_lived_threads(jvm, threads, cutoff);
        for request in self.waiting.extract_if(.., |request| request.period.start <= cutoff) {
            let measured_part = self.lanes.assign(request, threads, now);
            self.ledger.count(&request, measured_part);
        }
        self.waiting.shrink_to(2 * self.waiting.len());
        let (segments, uncut) = self.lanes.cut(cutoff, now, |segment| is_unexplained(segment, &self.fits));
        self.lanes.find_threads(threads, now);
        let decay = (-seconds(elapsed) / MEMORY_SECONDS).exp();
        for (resource, fit) in self.fits.iter_mut().enumerate() {
            fit.update(&segments, resource, decay);
        }
        self.ledger.charge(&segments, uncut, &self.fits, cutoff, decay);
        self.report = Some(Arc::new(self.ledger.report()));
    }

    fn look_for_short_lived_threads(&mut self, jvm: &Snapshot, threads: &JavaThreads, cutoff: Nanos) {
        let is_unlisted = |request: &&Request| request.thread.is_some_and(|id| !threads.threads.contains_key(&id));
        let unlisted = self.waiting.iter().filter(|request| request.period.start <= cutoff).filter(is_unlisted).count();
        let before = std::mem::replace(&mut self.threads_ended, jvm.activity.threads_ended());
        let ended = self.threads_ended.zip(before).map_or(0, |(now, before)| now.saturating_sub(before) as usize);
        if unlisted > 0 {
            self.has_short_lived_threads = ended > unlisted / REQUESTS_PER_ENDED_THREAD;
        }
        self.lanes.expects_virtual_threads = jvm.virtual_threads.has_scheduler && !self.has_short_lived_threads;
    }
}

/// Nothing is expected of a route that has no fit yet, and its segments are needed to make one.
fn is_unexplained(segment: &Segment, fits: &[Fit; 2]) -> bool {
    let is_beyond = |resource: usize| {
        segment.used[resource] > UNEXPLAINED_FACTOR * fits[resource].expected(segment) + NEGLIGIBLE[resource]
    };
    segment.requests.iter().all(|&(route, _)| fits[BYTES].knows(route)) && (is_beyond(BYTES) || is_beyond(CPU))
}
