//! Packs metrics into requests that stay well under a collector's size limit.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Metric, NumberDataPoint, ResourceMetrics};

const POINTS_IN_A_REQUEST: usize = 8_000;

/// One request's worth.
#[derive(Default)]
pub struct Batch {
    pub resources: Vec<ResourceMetrics>,
    pub points: usize,
}

/// Each of `resources` has one scope.
pub fn pack(resources: impl Iterator<Item = ResourceMetrics>) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    for mut resource in resources {
        let metrics = std::mem::take(&mut resource.scope_metrics[0].metrics);
        let mut is_in_last_batch = false;
        for (metric, points) in metrics.into_iter().flat_map(split) {
            if batches.last().is_none_or(|batch| batch.points + points > POINTS_IN_A_REQUEST) {
                batches.push(Batch::default());
                is_in_last_batch = false;
            }
            let last = batches.len() - 1;
            let batch = &mut batches[last];
            if !is_in_last_batch {
                batch.resources.push(resource.clone());
                is_in_last_batch = true;
            }
            let place = batch.resources.len() - 1;
            batch.resources[place].scope_metrics[0].metrics.push(metric);
            batch.points += points;
        }
    }
    batches
}

/// The metric in parts that each fit a request, with their counts of points. No histogram has that many.
fn split(mut metric: Metric) -> Vec<(Metric, usize)> {
    let Some(points) = number_points(&mut metric).map(std::mem::take) else {
        let count = if let Some(Data::Histogram(histogram)) = &metric.data { histogram.data_points.len() } else { 0 };
        return vec![(metric, count)];
    };
    let part = |points: &[NumberDataPoint]| {
        let mut part = metric.clone();
        number_points(&mut part).into_iter().for_each(|empty| *empty = points.to_vec());
        (part, points.len())
    };
    points.chunks(POINTS_IN_A_REQUEST).map(part).collect()
}

fn number_points(metric: &mut Metric) -> Option<&mut Vec<NumberDataPoint>> {
    match metric.data.as_mut()? {
        Data::Gauge(gauge) => Some(&mut gauge.data_points),
        Data::Sum(sum) => Some(&mut sum.data_points),
        _ => None,
    }
}

#[test]
fn small_jvms_share_a_request_and_a_large_metric_is_split() {
    use opentelemetry_proto::tonic::metrics::v1::{Gauge, ScopeMetrics};
    let jvm = |points: usize| {
        let data = Some(Data::Gauge(Gauge { data_points: vec![NumberDataPoint::default(); points] }));
        let scope = ScopeMetrics { metrics: vec![Metric { data, ..Metric::default() }], ..ScopeMetrics::default() };
        ResourceMetrics { scope_metrics: vec![scope], ..ResourceMetrics::default() }
    };
    let batches = pack([100, 200, 17_000, 300].map(jvm).into_iter());
    let shapes: Vec<_> = batches.iter().map(|batch| (batch.resources.len(), batch.points)).collect();
    assert_eq!(shapes, [(2, 300), (1, 8_000), (1, 8_000), (2, 1_300)]);
}
