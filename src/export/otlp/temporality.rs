//! Whether a counter is sent as its total or as its increase since the last export.

use std::collections::HashMap;

use opentelemetry_proto::tonic::metrics::v1::AggregationTemporality;

use crate::export::family::{Kind, Point, Value};
use crate::model::histogram::Histogram;

/// The preferences of OpenTelemetry's specification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Temporality {
    #[default]
    Cumulative,
    Delta,
    /// Deltas for histograms alone, since all of jvmtap's counters are observed ones.
    LowMemory,
}

impl Temporality {
    pub fn of(self, kind: Kind) -> AggregationTemporality {
        match (self, kind) {
            (Self::Delta, Kind::Counter | Kind::Histogram) | (Self::LowMemory, Kind::Histogram) => {
                AggregationTemporality::Delta
            }
            _ => AggregationTemporality::Cumulative,
        }
    }
}

/// The increase of each point. One that is new or has fallen has none yet: its total may have been sent before.
pub fn deltas(earlier: &[Point], now: Vec<Point>) -> Vec<Point> {
    let earlier: HashMap<_, _> = earlier.iter().map(|point| (&point.labels, &point.value)).collect();
    let delta = |point: Point| Some(Point { value: increase(earlier.get(&point.labels)?, &point.value)?, ..point });
    now.into_iter().filter_map(delta).collect()
}

fn increase(earlier: &Value, now: &Value) -> Option<Value> {
    match (earlier, now) {
        (Value::Number(earlier), Value::Number(now)) => (now >= earlier).then(|| Value::Number(now - earlier)),
        (Value::Histogram(earlier), Value::Histogram(now)) => {
            let (count, sum) = (now.count.checked_sub(earlier.count)?, now.sum.checked_sub(earlier.sum)?);
            let mut buckets = now.buckets;
            for (bucket, earlier) in buckets.iter_mut().zip(earlier.buckets) {
                *bucket = bucket.checked_sub(earlier)?;
            }
            Some(Value::Histogram(Histogram { buckets, count, sum, ..Histogram::default() }))
        }
        _ => None,
    }
}

#[test]
fn only_a_series_that_was_there_and_has_not_fallen_has_a_delta() {
    let points = |values: &[(&str, f64)]| -> Vec<Point> {
        values.iter().map(|&(label, value)| Point { labels: vec![label.into()], value: Value::Number(value) }).collect()
    };
    let found = deltas(&points(&[("rose", 5.0), ("fell", 5.0)]), points(&[("new", 9.0), ("fell", 4.0), ("rose", 7.0)]));
    assert!(matches!(&found[..], [Point { labels, value: Value::Number(2.0) }] if labels == &["rose"]), "{found:?}");
}
