//! A *lane* is one request thread, or all carriers of virtual threads together. Its readings cut its time into segments.

use std::collections::VecDeque;

use crate::model::routes::{Request, RouteId};
use crate::model::timeline::track::Period;
use crate::model::{MILLISECOND, Nanos, SECOND, seconds};

/// A server reads a request just before its span, and answers just after. JDK 8 also rounds a span's start to this.
const SPAN_MARGIN: Nanos = 2 * MILLISECOND;
/// A reading in the middle of a request splits its cost at an unknown point. So it ends a segment only once that has
/// this many requests, or this length.
const ENOUGH_REQUESTS: usize = 6;
const LONGEST_SEGMENT: Nanos = 20 * SECOND;
/// The longest that a span is waited for, from its start.
pub const LONGEST_WAIT: Nanos = 90 * SECOND;
/// Over three minutes, at ten a second.
const MAX_READINGS: usize = 2_000;

/// Bytes, and seconds of CPU.
pub type Usage = [f64; 2];
pub const BYTES: usize = 0;
pub const CPU: usize = 1;

#[derive(Debug)]
pub struct Segment {
    pub used: Usage,
    /// Its requests by route. One that lies partly outside counts in proportion.
    pub requests: Vec<(RouteId, f64)>,
    /// The seconds in which the lane was free to do work that has no span, and whose background rate applies.
    pub free_time: f64,
    pub pool: usize,
    pub is_shared: bool,
}

pub struct Lane {
    pool: usize,
    /// Whether it serves several requests at once, as an event loop does. Other work then goes on during a request.
    pub is_shared: bool,
    /// The latest start of a request whose span has come. `None` if it has served none, and is read only because its
    /// siblings have.
    pub newest_start: Option<Nanos>,
    first_read_at: Option<Nanos>,
    /// Running totals, oldest first. The first begins the next segment.
    readings: VecDeque<(Nanos, Usage)>,
    requests: Vec<Request>,
}

impl Lane {
    pub fn new(pool: usize, is_shared: bool) -> Self {
        Self {
            pool,
            is_shared,
            newest_start: None,
            first_read_at: None,
            readings: VecDeque::new(),
            requests: Vec::new(),
        }
    }

    pub fn last_read_at(&self) -> Option<Nanos> {
        self.readings.back().map(|&(at, _)| at)
    }

    /// Adds what one of its threads has used since that thread's last reading.
    pub fn add_usage(&mut self, at: Nanos, [bytes, cpu]: Usage) {
        self.first_read_at.get_or_insert(at);
        let (last_at, total) = self.readings.back().copied().unwrap_or_default();
        if last_at == at || self.readings.len() == MAX_READINGS {
            self.readings.pop_back();
        }
        self.readings.push_back((at, [total[BYTES] + bytes, total[CPU] + cpu]));
    }

    /// Returns the part of the request that its segments will hold.
    pub fn add_request(&mut self, mut request: Request, now: Nanos) -> f64 {
        let Some(&(uncut_from, _)) = self.readings.front() else { return 0.0 };
        let Period { start, end } = request.period;
        if !self.is_shared && start < uncut_from && uncut_from < end {
            if self.first_read_at > Some(start) || start + LONGEST_WAIT < now {
                // Its first part is lost, and the rest would say nothing about its cost.
                self.readings.drain(..self.readings.partition_point(|&(at, _)| at < end).min(self.readings.len() - 1));
                return 0.0;
            }
            // Its first part used next to nothing, or `cut` would have waited.
            request.period.start = uncut_from;
        }
        let part = part_inside(request.period, Period { start: uncut_from, end: Nanos::MAX });
        self.requests.extend((part > 0.0).then_some(request));
        part
    }

    /// Appends the segments that end by `cutoff`, and returns the usage up to then that is in no segment yet.
    ///
    /// It stops at a segment that `is_unexplained` and has no request after it. That is likely to be the work of a
    /// request that is still under way, or whose span the collector has put off.
    pub fn cut(
        &mut self,
        cutoff: Nanos,
        now: Nanos,
        is_unexplained: impl Fn(&Segment) -> bool,
        segments: &mut Vec<Segment>,
    ) -> Usage {
        self.requests.sort_unstable_by_key(|request| request.period.start);
        let overlap = |pair: &[Request]| pair[1].period.start + SPAN_MARGIN < pair[0].period.end;
        self.is_shared |= self.requests.windows(2).filter(|pair| overlap(pair)).count() > 1 + self.requests.len() / 10;

        let due = self.readings.partition_point(|&(at, _)| at <= cutoff);
        let mut later = std::mem::take(&mut self.requests).into_iter().peekable();
        let (mut open, mut first) = (Vec::new(), if self.newest_start.is_some() { 0 } else { due.saturating_sub(1) });
        for index in first + 1..due {
            let period = Period { start: self.readings[first].0, end: self.readings[index].0 };
            open.extend(std::iter::from_fn(|| {
                later.next_if(|request| request.period.start < period.end + SPAN_MARGIN)
            }));
            let is_mid_request = open.iter().any(|request| period.end < request.period.end + SPAN_MARGIN);
            if is_mid_request && open.len() < ENOUGH_REQUESTS && period.end < period.start + LONGEST_SEGMENT {
                continue;
            }
            let segment = self.segment(period, self.used_between(first, index), &open);
            if self.newest_start < Some(period.end) && now < period.end + LONGEST_WAIT && is_unexplained(&segment) {
                break;
            }
            segments.push(segment);
            open.retain(|request| request.period.end > period.end);
            first = index;
        }
        let uncut = if due > 0 { self.used_between(first, due - 1) } else { Usage::default() };
        self.readings.drain(..first);
        self.requests = open.into_iter().chain(later).collect();
        uncut
    }

    fn used_between(&self, first: usize, last: usize) -> Usage {
        [BYTES, CPU].map(|resource| self.readings[last].1[resource] - self.readings[first].1[resource])
    }

    fn segment(&self, period: Period, used: Usage, open: &[Request]) -> Segment {
        let (mut requests, mut busy_time) = (Vec::<(RouteId, f64)>::new(), 0);
        for request in open {
            let part = part_inside(request.period, period);
            busy_time += request.period.shared_with(period);
            match requests.iter_mut().find(|(route, _)| *route == request.route) {
                Some((_, count)) => *count += part,
                None => requests.extend((part > 0.0).then_some((request.route, part))),
            }
        }
        let length = period.length();
        let free_time = seconds(if self.is_shared { length } else { length.saturating_sub(busy_time) });
        Segment { used, requests, free_time, pool: self.pool, is_shared: self.is_shared }
    }
}

/// A request is never empty.
fn part_inside(request: Period, segment: Period) -> f64 {
    request.shared_with(segment) as f64 / request.length() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Read each second from 1 to 5, with 10 bytes in between.
    fn lane() -> Lane {
        let mut lane = Lane { newest_start: Some(0), ..Lane::new(0, false) };
        (1..=5).for_each(|second| lane.add_usage(second * SECOND, [10.0, 0.0]));
        lane
    }

    fn request(start_tenths: u64, end_tenths: u64) -> Request {
        let period = Period { start: start_tenths * SECOND / 10, end: end_tenths * SECOND / 10 };
        Request { period, thread: None, route: 7 }
    }

    /// The segments' bytes and requests, and the bytes that are left.
    fn cut(lane: &mut Lane, second: u64, now: Nanos) -> (Vec<(f64, f64)>, f64) {
        let mut segments = Vec::new();
        let uncut = lane.cut(second * SECOND, now, |segment| segment.requests.is_empty(), &mut segments);
        (segments.iter().map(|it| (it.used[BYTES], it.requests.iter().map(|it| it.1).sum())).collect(), uncut[BYTES])
    }

    #[test]
    fn a_reading_in_the_middle_of_a_lone_request_ends_no_segment() {
        let mut lane = lane();
        assert_eq!(lane.add_request(request(15, 25), 0), 1.0);
        assert_eq!([cut(&mut lane, 2, 0), cut(&mut lane, 3, 0)], [(vec![], 10.0), (vec![(20.0, 1.0)], 0.0)]);
    }

    #[test]
    fn unexplained_work_waits_for_its_span_but_not_for_ever() {
        let mut lane = lane();
        assert_eq!(cut(&mut lane, 3, 0), (vec![], 20.0));
        assert_eq!(lane.add_request(request(15, 35), 0), 1.0);
        assert_eq!(cut(&mut lane, 5, 0), (vec![(30.0, 1.0)], 10.0));
        assert_eq!(cut(&mut lane, 5, 5 * SECOND + LONGEST_WAIT), (vec![(10.0, 0.0)], 0.0));
    }

    #[test]
    fn a_request_from_before_the_first_reading_is_not_measured() {
        let mut lane = lane();
        assert_eq!([request(5, 25), request(32, 38)].map(|request| lane.add_request(request, 0)), [0.0, 1.0]);
        assert_eq!(cut(&mut lane, 4, 0), (vec![(10.0, 1.0)], 0.0));
    }
}
