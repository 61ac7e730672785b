//! What each route costs, from relayed spans.

use super::metric::{Metric, Points};
use crate::export::family::Kind::{Counter, Gauge};
use crate::model::routes::{RouteCost, Withheld};
use crate::model::snapshot::Snapshot;

const ROUTE: &[&str] = &["jvm.route"];

fn routes(jvm: &Snapshot) -> impl Iterator<Item = &RouteCost> {
    jvm.routes.iter().flat_map(|report| &report.routes)
}

fn by_route(jvm: &Snapshot, out: &mut Points, figure: fn(&RouteCost) -> Option<f64>) {
    routes(jvm).for_each(|route| out.number(&[&route.route], figure(route)));
}

pub const METRICS: &[Metric<Snapshot>] = &[
    Metric::new(Counter, "jvm_route_requests_total", &["route"], "Traced requests.", |jvm: &Snapshot, out| {
        by_route(jvm, out, |route| route.requests.map(|count| count as f64))
    })
    .otlp("jvm.route.requests", "{request}", ROUTE)
    .counting_from_watch(),
    Metric::new(
        Counter,
        "jvm_route_allocated_bytes_total",
        &["route"],
        "Estimated heap allocation of traced requests on their own threads. The rest is the route unattributed.",
        |jvm: &Snapshot, out| by_route(jvm, out, |route| route.total.bytes.map(f64::round)),
    )
    .otlp("jvm.route.allocated", "By", ROUTE)
    .counting_from_watch(),
    Metric::new(
        Counter,
        "jvm_route_cpu_seconds_total",
        &["route"],
        "Estimated application CPU, without GC and the JIT.",
        |jvm: &Snapshot, out| by_route(jvm, out, |route| route.total.cpu),
    )
    .otlp("jvm.route.cpu.time", "s", ROUTE)
    .counting_from_watch(),
    Metric::new(
        Counter,
        "jvm_route_gc_cpu_seconds_total",
        &["route"],
        "GC CPU by share of allocation, which leaves out how long objects survive.",
        |jvm: &Snapshot, out| by_route(jvm, out, |route| route.total.gc_cpu),
    )
    .otlp("jvm.route.gc.cpu.time", "s", ROUTE)
    .counting_from_watch(),
    Metric::new(
        Gauge,
        "jvmtap_route_withheld_info",
        &["route", "reason"],
        "1 while a route's cost is withheld and counts as unattributed.",
        |jvm: &Snapshot, out| {
            let withheld = routes(jvm).filter_map(|route| Some((&route.route, route.withheld?)));
            let lasting = withheld.filter(|&(_, reason)| reason != Withheld::Starting);
            lasting.for_each(|(route, reason)| out.count(&[route, reason.into()], 1));
        },
    )
    .otlp("jvmtap.route.withheld", "1", &["jvm.route", "jvmtap.reason"]),
];
