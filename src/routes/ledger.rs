//! Divides the JVM's allocation, application CPU and GC CPU among the routes and `unattributed`.

use std::collections::{BTreeMap, VecDeque};

use super::fit::Fit;
use super::inbox::MAX_ROUTES;
use super::lane::{BYTES, CPU, Segment, Usage};
use super::route::Route;
use crate::model::routes::{Request, RouteCost, RouteId, RouteReport};
use crate::model::snapshot::Snapshot;
use crate::model::threads::pools::UNATTRIBUTED;
use crate::model::{Nanos, SECOND, seconds};
use crate::text::Text;

/// The time that the page's rates are over.
const RECENT: Nanos = 60 * SECOND;
/// How long the JVM's totals are kept: longer than any span is waited for.
const TOTALS_KEPT: Nanos = 120 * SECOND;
/// The JVM's totals are not of the very moment of its threads' readings, so the routes can get ahead of them. Up to this
/// part of a settlement is taken back from `unattributed`. More would hold that still, and hide real work.
const MAX_LEAD: f64 = 0.2;
/// In the JVM's totals, after [`BYTES`] and [`CPU`].
const GC_CPU: usize = 2;

pub struct Ledger {
    routes: BTreeMap<RouteId, Route>,
    unattributed: Route,
    /// The JVM's bytes, application CPU and GC CPU, oldest first.
    jvm_totals: VecDeque<(Nanos, [Option<f64>; 3])>,
    /// Of each of those, the total up to which all has been charged.
    charged: [Option<f64>; 3],
    /// The edges of the recent settlements, newest first. Before the first settlement, the start of the first request.
    edges: VecDeque<Nanos>,
}

impl Default for Ledger {
    fn default() -> Self {
        let (routes, jvm_totals, charged, edges) = Default::default();
        Self { routes, unattributed: Route::new(UNATTRIBUTED.into()), jvm_totals, charged, edges }
    }
}

impl Ledger {
    pub fn note_totals(&mut self, jvm: &Snapshot) {
        let cpu = [jvm.components.map(|components| components.application), jvm.gc_cpu.map(|(total, _)| total)];
        let totals = [jvm.allocated_bytes.map(|bytes| bytes as f64), cpu[0].map(seconds), cpu[1].map(seconds)];
        self.jvm_totals.push_back((jvm.taken_at, totals));
        self.jvm_totals.retain(|&(at, _)| at + TOTALS_KEPT >= jvm.taken_at);
    }

    /// The route that had the id ends.
    pub fn add_route(&mut self, id: RouteId, name: Text) {
        self.routes.insert(id, Route::new(name));
    }

    /// The account begins with the first request.
    pub fn include(&mut self, time: Nanos) {
        if self.edges.len() < 2 && self.edges.front().is_none_or(|&start| time < start) {
            self.edges = [time].into();
            self.charged = self.jvm_totals_at(time);
        }
    }

    pub fn count(&mut self, request: &Request, measured_part: f64) {
        self.routes.entry(request.route).and_modify(|route| route.count(request, measured_part));
    }

    pub fn count_unread(&mut self, route: RouteId, requests: u64) {
        self.routes.entry(route).and_modify(|route| route.count_unread(requests));
    }

    /// Settles the time up to `cutoff`. `uncut` is the threads' usage that waits for a later settlement, and `decay`
    /// the weight that the fits have left to earlier requests.
    pub fn charge(&mut self, segments: &[Segment], uncut: Usage, fits: &[Fit; 2], cutoff: Nanos, decay: f64) {
        self.edges.push_front(cutoff);
        self.edges.truncate(self.edges.iter().take_while(|&&edge| edge + RECENT > cutoff).count() + 1);
        let kept_charges = self.edges.len() - 1;

        let measured = divide(segments, fits);
        let judge = |(&id, route): (&RouteId, &mut Route)| route.judge(id, measured[usize::from(id)], fits, decay);
        let charges = Vec::from_iter(self.routes.iter_mut().map(judge));
        let sum = |resource: usize| charges.iter().filter_map(|charge| charge[resource]).sum();
        let (attributed, totals): (Usage, _) = ([sum(BYTES), sum(CPU)], self.jvm_totals_at(cutoff));
        let [other_bytes, other_cpu] = [BYTES, CPU].map(|resource| {
            self.rest(resource, totals[resource].map(|total| total - uncut[resource]), attributed[resource])
        });

        let all_bytes = attributed[BYTES] + other_bytes.unwrap_or(0.0);
        // The GC of allocation that waits, waits with it.
        let waiting_share = uncut[BYTES] / (all_bytes + uncut[BYTES]).max(1.0);
        let due = |total: f64| total - waiting_share * (total - self.charged[GC_CPU].unwrap_or(total));
        let gc_cpu = self.rest(GC_CPU, totals[GC_CPU].map(due), 0.0);
        let gc_part = |bytes: Option<f64>| Some(other_bytes.and(gc_cpu)? * bytes? / all_bytes.max(1.0));
        for (route, [bytes, cpu]) in self.routes.values_mut().zip(charges) {
            route.charge([bytes, cpu, gc_part(bytes)], kept_charges);
        }
        let other_gc_cpu = gc_cpu.zip(gc_part(Some(attributed[BYTES]))).map(|(all, part)| (all - part).max(0.0));
        self.unattributed.charge([other_bytes, other_cpu, other_gc_cpu], kept_charges);
    }

    pub fn report(&self) -> RouteReport {
        let recent_length = self.edges.front().zip(self.edges.back()).map_or(0, |(end, start)| end - start);
        let mut routes = Vec::from_iter(self.routes.values().map(|route| route.report(recent_length)));
        let rank = |route: &RouteCost| (route.per_second.bytes.map(|bytes| bytes as u64), route.requests);
        routes.sort_by_key(|route| std::cmp::Reverse(rank(route)));
        let rest = self.unattributed.report(recent_length);
        routes.push(RouteCost { requests: None, requests_per_second: None, withheld: None, ..rest });
        RouteReport { routes, recent_length }
    }

    /// What is left of the JVM's `total` once the routes have had `attributed` more. `None` while the total is unknown.
    fn rest(&mut self, index: usize, total: Option<f64>, attributed: f64) -> Option<f64> {
        let charged = self.charged[index].map(|charged| charged + attributed);
        self.charged[index] = total.map(|total| charged.unwrap_or(0.0).clamp(total, total + MAX_LEAD * attributed));
        Some((total? - charged.or(total)?).max(0.0))
    }

    fn jvm_totals_at(&self, time: Nanos) -> [Option<f64>; 3] {
        let nearest = self.jvm_totals.iter().min_by_key(|(at, _)| at.abs_diff(time));
        nearest.map(|&(_, totals)| totals).unwrap_or_default()
    }
}

/// Each route's part of the segments' usage, by id.
fn divide(segments: &[Segment], fits: &[Fit; 2]) -> [[f64; 2]; MAX_ROUTES + 1] {
    let mut parts = [[0.0; 2]; MAX_ROUTES + 1];
    for segment in segments.iter().filter(|segment| !segment.requests.is_empty()) {
        for (resource, fit) in fits.iter().enumerate() {
            let scale = segment.used[resource] / fit.expected(segment).max(1e-12);
            for &(route, count) in &segment.requests {
                parts[usize::from(route)][resource] += scale * count * fit.cost(route);
            }
        }
    }
    parts
}
