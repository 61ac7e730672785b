//! Every built-in metric, declared once. The exporters and `docs/metrics.md` are all made from here.

mod client_java;
mod cost_of_gc;
mod forecast;
mod mbeans;
mod memory;
pub mod metric;
mod own;
mod routes;
mod waiting;

use self::metric::Metric;
use super::family::Family;
use crate::model::snapshot::{Daemon, Snapshot};

/// The metrics of a target, under the headings of the reference page.
pub static TARGET_METRICS: [(&str, &[Metric<Snapshot>]); 8] = [
    ("GC, CPU and threads", cost_of_gc::METRICS),
    ("Routes", routes::METRICS),
    ("Memory and its limits", memory::METRICS),
    ("Waiting and virtual threads", waiting::METRICS),
    ("Forecast", forecast::METRICS),
    ("As in Prometheus client_java", client_java::METRICS),
    ("Reading MBeans", mbeans::METRICS),
    ("Sources and overhead", own::TARGET_METRICS),
];

pub static DAEMON_METRICS: &[Metric<Daemon>] = own::DAEMON_METRICS;

/// The families that have a value for this JVM.
pub fn of_jvm(jvm: &Snapshot) -> impl Iterator<Item = Family> {
    TARGET_METRICS.iter().flat_map(|(_, metrics)| *metrics).filter_map(|metric| metric.family(jvm))
}

pub fn for_otlp(jvm: &Snapshot) -> impl Iterator<Item = Family> {
    TARGET_METRICS.iter().flat_map(|(_, metrics)| *metrics).filter_map(|metric| metric.otlp_family(jvm))
}

pub fn of_daemon(daemon: &Daemon) -> impl Iterator<Item = Family> {
    DAEMON_METRICS.iter().filter_map(|metric| metric.family(daemon))
}
