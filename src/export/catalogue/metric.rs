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

type Collect<Subject> = fn(&Subject, &mut Points);

/// [`Family`] describes the fields.
pub struct Metric<Subject> {
    pub kind: Kind,
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
    pub otlp: Option<OtlpNames>,
    counts_from_watch: bool,
    collect: Collect<Subject>,
    /// In place of `collect`, where OTLP divides the points further than Prometheus does.
    collect_for_otlp: Option<Collect<Subject>>,
}

impl<Subject> Metric<Subject> {
    pub const fn new(
        kind: Kind,
        name: &'static str,
        labels: &'static [&'static str],
        help: &'static str,
        collect: Collect<Subject>,
    ) -> Self {
        Self { kind, name, labels, help, otlp: None, counts_from_watch: false, collect, collect_for_otlp: None }
    }

    pub const fn otlp(mut self, name: &'static str, unit: &'static str, attributes: &'static [&'static str]) -> Self {
        self.otlp = Some((name, unit, attributes));
        self
    }

    pub const fn counting_from_watch(mut self) -> Self {
        self.counts_from_watch = true;
        self
    }

    pub const fn with_otlp_points(mut self, collect: Collect<Subject>) -> Self {
        self.collect_for_otlp = Some(collect);
        self
    }

    /// `None` if nothing is known of it.
    pub fn family(&self, subject: &Subject) -> Option<Family> {
        self.family_by(self.collect, subject)
    }

    pub fn otlp_family(&self, subject: &Subject) -> Option<Family> {
        self.otlp.and_then(|_| self.family_by(self.collect_for_otlp.unwrap_or(self.collect), subject))
    }

    fn family_by(&self, collect: Collect<Subject>, subject: &Subject) -> Option<Family> {
        let mut points = Points::default();
        collect(subject, &mut points);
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
            is_from_rules: false,
            points: points.0,
        })
    }
}
