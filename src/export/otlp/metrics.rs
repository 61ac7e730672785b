//! The catalogue as OTLP metrics. The messages are built directly: the SDK's instruments can neither take a
//! finished histogram nor start a sum at the JVM's start.

use std::collections::HashMap;

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics,
    ScopeMetrics, Sum,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::transform::common::tonic::Attributes;

use super::temporality::{self, Temporality};
use super::{Resources, attribute};
use crate::export::family::{Family, Kind, Name, Otlp, Point, Value};
use crate::export::{catalogue, mbeans};
use crate::model::histogram::BUCKETS;
use crate::model::snapshot::Snapshot;
use crate::model::{SECOND, seconds};

/// The JVM's metrics. `earlier` is the JVM as it was last exported.
pub fn of(
    jvm: &Snapshot,
    earlier: Option<&Snapshot>,
    temporality: Temporality,
    resources: &Resources,
    wall_offset: i64,
) -> ResourceMetrics {
    let earlier = earlier.filter(|earlier| earlier.taken_at < jvm.taken_at);
    let wants_deltas = temporality != Temporality::Cumulative;
    let earlier_families: HashMap<Name, Family> = earlier
        .filter(|_| wants_deltas)
        .into_iter()
        .flat_map(families)
        .map(|family| (family.name.clone(), family))
        .collect();
    let time = jvm.taken_at.saturating_add_signed(wall_offset);
    let mut metrics = Vec::new();
    for mut family in families(jvm).chain(earlier.and_then(|earlier| recent_utilization(earlier, jvm))) {
        let Some(otlp) = family.otlp.take() else { continue };
        let start = if otlp.counts_from_watch { jvm.identity.watch_start_time } else { jvm.identity.start_time };
        let mut start = ((start * SECOND as f64) as u64).min(time);
        let aggregation = temporality.of(family.kind);
        if aggregation == AggregationTemporality::Delta {
            let before = earlier_families.get(&family.name);
            let (Some(earlier), Some(before)) = (earlier, before) else { continue };
            start = earlier.taken_at.saturating_add_signed(wall_offset);
            family.points = temporality::deltas(&before.points, family.points);
        }
        if family.points.is_empty() {
            continue;
        }
        metrics.push(Metric {
            data: Some(data(family.kind, family.is_from_rules, &otlp, family.points, aggregation.into(), start, time)),
            name: otlp.name.into(),
            description: family.help.into(),
            unit: otlp.unit.into(),
            ..Metric::default()
        });
    }
    let scope = ScopeMetrics { metrics, scope: Some((&super::scope(), None).into()), ..ScopeMetrics::default() };
    let pairs = resources
        .of(jvm)
        .iter()
        .map(|(key, value)| opentelemetry::KeyValue::new(key.clone(), value.clone()))
        .collect::<Vec<_>>();
    let resource = Resource { attributes: Attributes::from(pairs).0, ..Resource::default() };
    ResourceMetrics { resource: Some(resource), scope_metrics: vec![scope], ..ResourceMetrics::default() }
}

fn families(jvm: &Snapshot) -> impl Iterator<Item = Family> {
    catalogue::for_otlp(jvm).chain(mbeans::of_jvm(jvm))
}

/// The part of its processors that the JVM has used since the last export. Prometheus has `rate()` for this.
fn recent_utilization(earlier: &Snapshot, jvm: &Snapshot) -> Option<Family> {
    let used = jvm.process_cpu?.checked_sub(earlier.process_cpu?)?;
    let available = (jvm.taken_at - earlier.taken_at) as f64 * jvm.processors? as f64;
    let name = "jvm.cpu.recent_utilization";
    Some(Family {
        kind: Kind::Gauge,
        name: name.into(),
        help: "The part of its processors that the JVM's process has used since the last export.".into(),
        labels: Vec::new(),
        is_from_rules: false,
        otlp: Some(Otlp { name: name.into(), unit: "1".into(), attributes: Vec::new(), counts_from_watch: false }),
        points: vec![Point { labels: Vec::new(), value: Value::Number((used as f64 / available).min(1.0)) }],
    })
}

fn attributes(otlp: &Otlp, labels: Vec<String>, is_from_rules: bool) -> Vec<KeyValue> {
    let conventional = |(key, value): (&Name, String)| match &**key {
        "jvm.thread.state" => attribute(key, Attribute::StringValue(value.to_lowercase())),
        "jvm.thread.daemon" => attribute(key, Attribute::BoolValue(value == "true")),
        "thread.id" => attribute(key, Attribute::IntValue(value.parse().unwrap_or_default())),
        _ => attribute(key, Attribute::StringValue(value)),
    };
    let is_known =
        |(key, value): &(&Name, String)| !value.is_empty() || !(is_from_rules || *key == "jvm.thread.daemon");
    otlp.attributes.iter().zip(labels).filter(is_known).map(conventional).collect()
}

fn data(
    kind: Kind,
    is_from_rules: bool,
    otlp: &Otlp,
    points: Vec<Point>,
    aggregation_temporality: i32,
    start_time_unix_nano: u64,
    time_unix_nano: u64,
) -> Data {
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for Point { labels, value } in points {
        let attributes = attributes(otlp, labels, is_from_rules);
        match value {
            Value::Number(number) => numbers.push(NumberDataPoint {
                value: Some(if is_from_rules || otlp.unit == "s" || kind == Kind::Gauge {
                    Number::AsDouble(number)
                } else {
                    Number::AsInt(number as i64)
                }),
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                ..NumberDataPoint::default()
            }),
            Value::Histogram(histogram) => histograms.push(HistogramDataPoint {
                count: histogram.count,
                sum: Some(seconds(histogram.sum)),
                bucket_counts: histogram.buckets.into(),
                explicit_bounds: BUCKETS.into(),
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                ..HistogramDataPoint::default()
            }),
            Value::Summary { .. } => {}
        }
    }
    match kind {
        Kind::Histogram => Data::Histogram(Histogram { data_points: histograms, aggregation_temporality }),
        Kind::Counter | Kind::Amount => {
            Data::Sum(Sum { data_points: numbers, aggregation_temporality, is_monotonic: kind == Kind::Counter })
        }
        Kind::Gauge | Kind::Untyped | Kind::Info | Kind::Summary => Data::Gauge(Gauge { data_points: numbers }),
    }
}
