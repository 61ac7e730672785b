//! Each route's cost a request in one resource, fitted to recent segments, and how far that can be trusted.

use super::inbox::MAX_ROUTES;
use super::lane::Segment;
use super::lanes::MAX_POOLS;
use super::nnls::{self, Unknown};
use crate::model::routes::{RouteId, Withheld};

/// The unknowns: the cost a request of each route and of `other`, then each pool's background rate a second.
const FIRST_POOL: usize = MAX_ROUTES + 1;
const UNKNOWNS: usize = FIRST_POOL + MAX_POOLS;
/// An unknown with less than this many recent requests, or seconds, is left out.
const LEAST_AMOUNT: f64 = 1e-3;
/// A segment's weight is the inverse of its expected usage plus this part of the mean. Costly segments vary more, and
/// would drown the cheap routes.
const WEIGHT_FLOOR: f64 = 0.02;
/// No segment is taken to be more exact than this part of its usage.
const LEAST_NOISE: f64 = 0.01;
/// Of two routes that always come together, the fit may give one the whole segment.
const LEAST_DOUBT: f64 = 0.1;

/// A cost holds if its standard error is within this part of it, or moves the route's share by no more than this.
const MAX_ERROR: f64 = 0.25;
const MAX_ERROR_OF_SHARE: f64 = 0.025;
/// Untraced requests bias a cost by up to the background work in one busy segment: a pool's threads take turns, so one
/// that serves a traced request serves an untraced one less. That must be within this part of the cost.
const MAX_BIAS: f64 = 0.15;
/// With fewer, a route can pass that test by chance.
const LEAST_REQUESTS_AMID_UNTRACED: f64 = 15.0;
/// Less background work than this part of the routes' is the server's own, or a few untraced requests.
const HARMLESS_BACKGROUND: f64 = 0.1;

/// Sums over recent segments, for one unknown.
#[derive(Clone, Default)]
struct Sums {
    /// Its row of the normal equations. Empty until it occurs.
    row: Vec<f64>,
    /// Requests for a route, and seconds for a pool.
    amount: f64,
    /// The segments' weighted squared errors, each times its `amount`.
    squared_errors: f64,
    /// For a pool: the segments in which anything was used.
    busy_segments: f64,
    /// For a route: the unknown of the pool that served it last.
    pool: usize,
}

#[derive(Clone, Default)]
pub struct Fit {
    /// Both are empty until the first segment.
    sums: Vec<Sums>,
    solution: Vec<Unknown>,
}

impl Fit {
    /// `resource` indexes a segment's usage. The earlier segments' weight is multiplied by `decay`.
    pub fn update(&mut self, segments: &[Segment], resource: usize, decay: f64) {
        self.sums.iter_mut().for_each(|sums| sums.scale(decay));
        let busy = segments.iter().map(|segment| segment.used[resource]).filter(|&used| used > 0.0);
        let (count, total) = busy.fold((0.0, 0.0), |(count, total), used| (count + 1.0, total + used));
        if total == 0.0 {
            return;
        }
        self.sums.resize(UNKNOWNS, Sums::default());
        self.solution.resize(UNKNOWNS, Unknown::default());
        let floor = WEIGHT_FLOOR * total / count;
        // The weights need a solution that knows the new segments' routes.
        let mut trial = self.clone();
        trial.add(segments, resource, floor);
        self.solution = trial.solution;
        self.add(segments, resource, floor);
    }

    /// For a route whose id has gone to another.
    pub fn forget(&mut self, route: RouteId) {
        let index = usize::from(route);
        self.sums.iter_mut().filter_map(|sums| sums.row.get_mut(index)).for_each(|cell| *cell = 0.0);
        if index < self.sums.len() {
            (self.sums[index], self.solution[index]) = Default::default();
        }
    }

    pub fn cost(&self, route: RouteId) -> f64 {
        self.value(route.into())
    }

    pub fn knows(&self, route: RouteId) -> bool {
        self.sums.get(usize::from(route)).is_some_and(|own| own.amount >= LEAST_AMOUNT)
    }

    /// The usage that the fit expects of a segment.
    pub fn expected(&self, segment: &Segment) -> f64 {
        terms(segment).map(|(index, amount)| amount * self.value(index)).sum()
    }

    /// Whether the route's cost holds, with the limits multiplied by `leniency`.
    pub fn check(&self, route: RouteId, leniency: f64) -> Result<(), Withheld> {
        if !self.knows(route) {
            return Err(Withheld::Uncertain);
        }
        let own = &self.sums[usize::from(route)];
        let Unknown { value: cost, variance } = self.solution[usize::from(route)];
        let routes = || self.sums[..FIRST_POOL].iter();
        let (requests, attributed) = (routes().map(|sums| sums.amount).sum::<f64>(), self.total(0..FIRST_POOL));

        let bias = self.total(own.pool..own.pool + 1) / self.sums[own.pool].busy_segments.max(1.0);
        let may_be_biased = bias > leniency * MAX_BIAS * cost || leniency * own.amount < LEAST_REQUESTS_AMID_UNTRACED;
        if self.has_untraced_work(own.pool, leniency) && may_be_biased {
            return Err(Withheld::UntracedWork);
        }
        // A route with few requests fits them too well, so it is given one more with the usual error.
        let usual = routes().map(|sums| sums.squared_errors).sum::<f64>() / requests;
        let error = (variance * (own.squared_errors + usual) / own.amount).sqrt();
        let limit = leniency * (MAX_ERROR * cost).max(MAX_ERROR_OF_SHARE * attributed / own.amount.max(1.0));
        // Every request costs something. Zero is where the fit has met its bound.
        if cost > 0.0 && error <= limit { Ok(()) } else { Err(Withheld::Uncertain) }
    }

    fn has_untraced_work(&self, pool: usize, leniency: f64) -> bool {
        self.total(pool..pool + 1) > leniency * HARMLESS_BACKGROUND * self.total(0..FIRST_POOL)
    }

    fn value(&self, index: usize) -> f64 {
        self.solution.get(index).map_or(0.0, |unknown| unknown.value)
    }

    /// The recent usage that these unknowns explain.
    fn total(&self, unknowns: std::ops::Range<usize>) -> f64 {
        unknowns.filter_map(|index| Some(self.sums.get(index)?.amount * self.value(index))).sum()
    }

    fn add(&mut self, segments: &[Segment], resource: usize, floor: f64) {
        let is_untraced: [bool; MAX_POOLS] = std::array::from_fn(|pool| self.has_untraced_work(FIRST_POOL + pool, 1.0));
        for segment in segments {
            let (used, expected) = (segment.used[resource], self.expected(segment));
            let weight = (expected + floor).recip();
            for (index, amount) in terms(segment) {
                let share = amount * self.value(index) / expected.max(f64::MIN_POSITIVE);
                let doubt = if segment.is_shared || is_untraced[segment.pool] { 1.0 } else { doubt(segment, share) };
                let squared_error = weight * (doubt * (used - expected).powi(2)).max((LEAST_NOISE * used).powi(2));
                let sums = &mut self.sums[index];
                sums.row.resize(UNKNOWNS + 1, 0.0);
                for (column, value) in terms(segment).chain([(UNKNOWNS, used)]) {
                    sums.row[column] += weight * amount * value;
                }
                sums.amount += amount;
                sums.squared_errors += amount * squared_error;
                sums.busy_segments += f64::from(used > 0.0);
                sums.pool = FIRST_POOL + segment.pool;
            }
        }
        self.solve();
    }

    fn solve(&mut self) {
        let present = Vec::from_iter((0..UNKNOWNS).filter(|&index| self.sums[index].amount >= LEAST_AMOUNT));
        let row = |&index: &usize| present.iter().chain(&[UNKNOWNS]).map(|&it| self.sums[index].row[it]).collect();
        let solved = nnls::solve(present.iter().map(row).collect());
        self.solution.fill(Unknown::default());
        present.into_iter().zip(solved).for_each(|(index, unknown)| self.solution[index] = unknown);
    }
}

impl Sums {
    fn scale(&mut self, factor: f64) {
        let figures = [&mut self.amount, &mut self.squared_errors, &mut self.busy_segments];
        self.row.iter_mut().chain(figures).for_each(|sum| *sum *= factor);
    }
}

/// The part of a segment's squared error that puts a route's charge in doubt, given the route's `share` of the segment. A
/// request that has its thread to itself is measured exactly, however far it is from its route's mean.
fn doubt(segment: &Segment, share: f64) -> f64 {
    (1.0 - share).max(if segment.requests.len() > 1 { LEAST_DOUBT } else { 0.0 })
}

/// The unknowns in a segment's equation, and their factors.
fn terms(segment: &Segment) -> impl Iterator<Item = (usize, f64)> {
    let requests = segment.requests.iter().map(|&(route, count)| (usize::from(route), count));
    requests.chain([(FIRST_POOL + segment.pool, segment.free_time)])
}
