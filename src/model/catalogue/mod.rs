//! Every metric, declared once. The exporters and `docs/metrics.md` are all made from here.

mod client_java;
mod cost_of_gc;
mod own;

use super::pauses::Histogram;
use super::snapshot::{Daemon, Snapshot};
use super::{Nanos, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    /// A gauge whose values can be added up: an up-down counter in OTLP.
    Amount,
    Info,
    Summary,
    Histogram,
}

#[derive(Debug)]
pub enum Value {
    Number(f64),
    Summary { count: u64, sum: f64 },
    Histogram(Histogram),
}

pub struct Point {
    /// In the order of the metric's labels.
    pub labels: Vec<String>,
    pub value: Value,
}

#[derive(Default)]
pub struct Points(Vec<Point>);

impl Points {
    fn push(&mut self, labels: &[&str], value: Value) {
        self.0.push(Point { labels: labels.iter().map(|&label| label.to_owned()).collect(), value });
    }

    fn number(&mut self, labels: &[&str], value: impl Into<Option<f64>>) {
        if let Some(value) = value.into() {
            self.push(labels, Value::Number(value));
        }
    }

    fn count(&mut self, labels: &[&str], value: impl Into<Option<u64>>) {
        self.number(labels, value.into().map(|count| count as f64));
    }

    fn time(&mut self, labels: &[&str], value: impl Into<Option<Nanos>>) {
        self.number(labels, value.into().map(seconds));
    }
}

#[derive(Clone, Copy)]
pub struct Otlp {
    pub name: &'static str,
    pub unit: &'static str,
    /// In the order of the labels. A point may have more of these than Prometheus shows.
    pub attributes: &'static [&'static str],
}

pub struct Metric<Subject> {
    pub kind: Kind,
    /// The name as a query spells it, with `_total` or `_info`.
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
    pub otlp: Option<Otlp>,
    collect: fn(&Subject, &mut Points),
}

impl<Subject> Metric<Subject> {
    const fn new(
        kind: Kind,
        name: &'static str,
        labels: &'static [&'static str],
        help: &'static str,
        collect: fn(&Subject, &mut Points),
    ) -> Self {
        Self { kind, name, labels, help, otlp: None, collect }
    }

    const fn otlp(mut self, name: &'static str, unit: &'static str, attributes: &'static [&'static str]) -> Self {
        self.otlp = Some(Otlp { name, unit, attributes });
        self
    }

    pub fn points(&self, subject: &Subject) -> Vec<Point> {
        let mut points = Points::default();
        (self.collect)(subject, &mut points);
        points.0
    }
}

/// The metrics of a target, under the headings of the reference page.
pub static TARGET_METRICS: [(&str, &[Metric<Snapshot>]); 3] = [
    ("GC, CPU and threads", cost_of_gc::METRICS),
    ("As in Prometheus client_java", client_java::METRICS),
    ("Sources and overhead", own::TARGET_METRICS),
];

pub static DAEMON_METRICS: &[Metric<Daemon>] = own::DAEMON_METRICS;

pub fn target_metrics() -> impl Iterator<Item = &'static Metric<Snapshot>> {
    TARGET_METRICS.iter().flat_map(|(_, metrics)| *metrics)
}
