//! The declaration of a built-in metric: its names, and how to read its values from a subject.

use crate::export::family::{Family, Kind, Name, Otlp, Point, Value};
use crate::model::{Nanos, seconds};

/// Collects a metric's points. A value that is `None` gives none.
#[derive(Default)]
pub struct Points(Vec<Point>);

impl Points {
    pub fn push(&mut self, labels: &[&str], value: Value) {
        self.0.push(Point { labels: labels.iter().map(|&label| label.to_owned()).collect(), value });
    }

    pub fn number(&mut self, labels: &[&str], value: impl Into<Option<f64>>) {
        if let Some(value) = value.into() {
            self.push(labels, Value::Number(value));
        }
    }

    pub fn count(&mut self, labels: &[&str], value: impl Into<Option<u64>>) {
        self.number(labels, value.into().map(|count| count as f64));
    }

    pub fn time(&mut self, labels: &[&str], value: impl Into<Option<Nanos>>) {
        self.number(labels, value.into().map(seconds));
    }
}

/// The name, unit and attributes in OTLP.
type OtlpNames = (&'static str, &'static str, &'static [&'static str]);

/// [`Family`] describes the fields.
pub struct Metric<Subject> {
    pub kind: Kind,
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
    pub otlp: Option<OtlpNames>,
    counts_from_watch: bool,
    collect: fn(&Subject, &mut Points),
}

impl<Subject> Metric<Subject> {
    pub const fn new(
        kind: Kind,
        name: &'static str,
        labels: &'static [&'static str],
        help: &'static str,
        collect: fn(&Subject, &mut Points),
    ) -> Self {
        Self { kind, name, labels, help, otlp: None, counts_from_watch: false, collect }
    }

    pub const fn otlp(mut self, name: &'static str, unit: &'static str, attributes: &'static [&'static str]) -> Self {
        self.otlp = Some((name, unit, attributes));
        self
    }

    pub const fn counting_from_watch(mut self) -> Self {
        self.counts_from_watch = true;
        self
    }

    /// `None` if nothing is known of it.
    pub fn family(&self, subject: &Subject) -> Option<Family> {
        let mut points = Points::default();
        (self.collect)(subject, &mut points);
        let names = |names: &[&'static str]| names.iter().copied().map(Name::from).collect();
        (!points.0.is_empty()).then(|| Family {
            kind: self.kind,
            name: self.name.into(),
            help: self.help.into(),
            labels: names(self.labels),
            otlp: self.otlp.map(|(name, unit, attributes)| Otlp {
                name: name.into(),
                unit: unit.into(),
                attributes: names(attributes),
                counts_from_watch: self.counts_from_watch,
            }),
            points: points.0,
        })
    }
}
