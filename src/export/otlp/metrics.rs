//! The catalogue as OTLP metrics. The messages are built directly: the SDK's instruments can neither take a
//! finished histogram nor start a sum at the JVM's start.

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

use super::{Resources, attribute};
use crate::export::catalogue;
use crate::export::family::{Kind, Name, Otlp, Point, Value};
use crate::model::histogram::BUCKETS;
use crate::model::snapshot::Snapshot;
use crate::model::{SECOND, seconds};

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// The JVM's metrics, and how many points they have.
pub fn of(jvm: &Snapshot, resources: &Resources, wall_offset: i64) -> (ResourceMetrics, u64) {
    let time = jvm.taken_at.saturating_add_signed(wall_offset);
    let (mut metrics, mut count) = (Vec::new(), 0);
    for family in catalogue::of_jvm(jvm) {
        let Some(otlp) = family.otlp else { continue };
        let start = if otlp.counts_from_watch { jvm.identity.watch_start_time } else { jvm.identity.start_time };
        let start = ((start * SECOND as f64) as u64).min(time);
        count += family.points.len() as u64;
        metrics.push(Metric {
            data: Some(data(family.kind, &otlp, family.points, start, time)),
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
    (ResourceMetrics { resource: Some(resource), scope_metrics: vec![scope], ..ResourceMetrics::default() }, count)
}

fn attributes(otlp: &Otlp, labels: Vec<String>) -> Vec<KeyValue> {
    let conventional = |(key, value): (&Name, String)| match &**key {
        "jvm.thread.state" => attribute(key, Attribute::StringValue(value.to_lowercase())),
        "thread.id" => attribute(key, Attribute::IntValue(value.parse().unwrap_or_default())),
        _ => attribute(key, Attribute::StringValue(value)),
    };
    otlp.attributes.iter().zip(labels).map(conventional).collect()
}

fn data(kind: Kind, otlp: &Otlp, points: Vec<Point>, start_time_unix_nano: u64, time_unix_nano: u64) -> Data {
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for Point { labels, value } in points {
        let attributes = attributes(otlp, labels);
        match value {
            Value::Number(number) => numbers.push(NumberDataPoint {
                value: Some(if otlp.unit == "s" || kind == Kind::Gauge {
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
        Kind::Histogram => Data::Histogram(Histogram { data_points: histograms, aggregation_temporality: CUMULATIVE }),
        Kind::Counter | Kind::Amount => Data::Sum(Sum {
            data_points: numbers,
            aggregation_temporality: CUMULATIVE,
            is_monotonic: kind == Kind::Counter,
        }),
        Kind::Gauge | Kind::Info | Kind::Summary => Data::Gauge(Gauge { data_points: numbers }),
    }
}
