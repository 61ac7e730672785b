//! A metric family with its values, which is all that an exporter knows. The catalogue makes most families from its
//! declarations; one can as well be made at run time, with names that no declaration has.

use std::borrow::Cow;

use crate::model::histogram::Histogram;

pub type Name = Cow<'static, str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    /// A gauge whose values can be added up: an up-down counter in OTLP.
    Amount,
    /// From a rule that gives no type.
    Untyped,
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

#[derive(Debug)]
pub struct Point {
    /// The values of the family's labels, in their order.
    pub labels: Vec<String>,
    pub value: Value,
}

#[derive(Debug)]
pub struct Family {
    pub kind: Kind,
    /// The name as a query spells it, with `_total` or `_info`.
    pub name: Name,
    pub help: Name,
    pub labels: Vec<Name>,
    /// `None` for a family that is not sent over OTLP.
    pub otlp: Option<Otlp>,
    /// Whether MBean rules made it. Its points then need not be whole numbers, and lack the labels whose values are empty.
    pub is_from_rules: bool,
    pub points: Vec<Point>,
}

#[derive(Debug)]
pub struct Otlp {
    pub name: Name,
    pub unit: Name,
    /// In the order of the labels. A point may have more of these than Prometheus shows.
    pub attributes: Vec<Name>,
    /// Whether it counts from when jvmtap began to watch, and not from the JVM's start.
    pub counts_from_watch: bool,
}
