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
/// Over three minutes, at ten a second.
const MAX_READINGS: usize = 2_000;

/// Bytes, and seconds of CPU.
pub type Usage = [f64; 2];

#[derive(Debug)]
pub struct Segment {
    pub used: Usage,
    /// Its requests by route. One that lies partly outside counts in proportion.
    pub requests: Vec<(RouteId, f64)>,
    /// The seconds in which the lane was free to do work that has no span, and whose background rate applies.
    pub free_time: f64,
    pub pool: usize,
}

pub struct Lane {
    pool: usize,
    /// Whether it serves several requests at once, as an event loop does. Other work then goes on during a request.
    is_shared: bool,
    /// Running totals, oldest first. The first begins the next segment.
    readings: VecDeque<(Nanos, Usage)>,
    requests: Vec<Request>,
}

impl Lane {
    pub fn new(pool: usize, is_shared: bool) -> Self {
        Self { pool, is_shared, readings: VecDeque::new(), requests: Vec::new() }
    }

    pub fn last_read_at(&self) -> Option<Nanos> {
        self.readings.back().map(|&(at, _)| at)
    }

    /// Adds what one of its threads has used since that thread's last reading.
    pub fn add_usage(&mut self, at: Nanos, [bytes, cpu]: Usage) {
        let (last_at, total) = self.readings.back().copied().unwrap_or_default();
        if last_at == at || self.readings.len() == MAX_READINGS {
            self.readings.pop_back();
        }
        self.readings.push_back((at, [total[0] + bytes, total[1] + cpu]));
    }

    /// Returns the part of the request that its segments will hold.
    pub fn add_request(&mut self, request: Request) -> f64 {
        let Some(&(start, _)) = self.readings.front() else { return 0.0 };
        let part = part_inside(request.period, Period { start, end: Nanos::MAX });
        self.requests.extend((part > 0.0).then_some(request));
        part
    }

    /// Appends the segments that end by `cutoff`. Every request that began by then must have been added.
    pub fn cut(&mut self, cutoff: Nanos, segments: &mut Vec<Segment>) {
        self.requests.sort_unstable_by_key(|request| request.period.start);
        let overlap = |pair: &[Request]| pair[1].period.start + SPAN_MARGIN < pair[0].period.end;
        self.is_shared |= 10 * self.requests.windows(2).filter(|pair| overlap(pair)).count() > self.requests.len();

        let mut later = std::mem::take(&mut self.requests).into_iter().peekable();
        let (mut open, mut first) = (Vec::new(), 0);
        for (index, &(end, after)) in self.readings.iter().enumerate().skip(1).take_while(|(_, it)| it.0 <= cutoff) {
            let (start, before) = self.readings[first];
            open.extend(std::iter::from_fn(|| later.next_if(|request| request.period.start < end + SPAN_MARGIN)));
            let is_mid_request = open.iter().any(|request| end < request.period.end.saturating_add(SPAN_MARGIN));
            if is_mid_request && open.len() < ENOUGH_REQUESTS && end < start + LONGEST_SEGMENT {
                continue;
            }
            segments.push(self.segment(Period { start, end }, [after[0] - before[0], after[1] - before[1]], &open));
            open.retain(|request| request.period.end > end);
            first = index;
        }
        self.readings.drain(..first);
        self.requests = open.into_iter().chain(later).collect();
    }

    fn segment(&self, period: Period, used: Usage, open: &[Request]) -> Segment {
        let (mut requests, mut busy_time) = (Vec::<(RouteId, f64)>::new(), 0);
        for request in open {
            let part = part_inside(request.period, period);
            busy_time += time_inside(request.period, period);
            match requests.iter_mut().find(|(route, _)| *route == request.route) {
                Some((_, count)) => *count += part,
                None => requests.extend((part > 0.0).then_some((request.route, part))),
            }
        }
        let length = period.end - period.start;
        let free_time = seconds(if self.is_shared { length } else { length.saturating_sub(busy_time) });
        Segment { used, requests, free_time, pool: self.pool }
    }
}

fn time_inside(request: Period, segment: Period) -> Nanos {
    request.end.min(segment.end).saturating_sub(request.start.max(segment.start))
}

/// A request is never empty.
fn part_inside(request: Period, segment: Period) -> f64 {
    time_inside(request, segment) as f64 / (request.end - request.start) as f64
}

#[test]
fn a_reading_in_the_middle_of_a_lone_request_ends_no_segment() {
    let mut lane = Lane::new(0, false);
    (1..=5).for_each(|second| lane.add_usage(second * SECOND, [10.0, 0.0]));
    let request = |start, end| Request { period: Period { start, end }, thread: None, route: 7 };
    assert_eq!(lane.add_request(request(SECOND / 2, 3 * SECOND / 2)), 0.5);
    assert_eq!(lane.add_request(request(5 * SECOND / 2, 7 * SECOND / 2)), 1.0);
    let mut segments = Vec::new();
    lane.cut(3 * SECOND, &mut segments);
    lane.cut(4 * SECOND, &mut segments);
    let figures = Vec::from_iter(segments.iter().map(|it| (it.used[0], it.requests[0].1, it.free_time)));
    assert_eq!(figures, [(10.0, 0.5, 0.5), (20.0, 1.0, 1.0)]);
}
