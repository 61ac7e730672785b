//! Sends jvmtap's own metrics at intervals. Each export is tried once: with totals, the next makes up for a lost one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;
use tokio::sync::oneshot;

use super::{Resources, Temporality, batches, count, metrics};
use crate::clock;
use crate::model::identity::TargetId;
use crate::model::snapshot::Snapshot;
use crate::observer::Fleet;
use crate::otlp::budget::{BUDGET_BYTES, Budget};
use crate::otlp::partial_success::PartialSuccess;
use crate::otlp::upstream::Upstream;
use crate::otlp::{Destination, SharedTraffic, Signal};

pub struct MetricSender {
    upstream: Arc<Upstream>,
    temporality: Temporality,
    resources: Resources,
    traffic: SharedTraffic,
    /// Each JVM as it was last exported, whether or not the collector took it.
    exported: BTreeMap<TargetId, Arc<Snapshot>>,
}

impl MetricSender {
    pub fn new(
        destination: Destination,
        temporality: Temporality,
        resources: Resources,
        traffic: SharedTraffic,
    ) -> Self {
        let upstream = Upstream::new(Signal::Metrics, destination, Budget::new(BUDGET_BYTES));
        Self { upstream, temporality, resources, traffic, exported: BTreeMap::new() }
    }

    /// Exports until `end` gives the JVMs' last readings, and then those.
    pub async fn run(mut self, interval: Duration, fleet: Arc<Fleet>, end: oneshot::Receiver<Vec<Arc<Snapshot>>>) {
        let periodic = async {
            loop {
                tokio::time::sleep(interval).await;
                self.send(fleet.snapshots()).await;
            }
        };
        let last_readings = tokio::select! { last = end => last.unwrap_or_default(), never = periodic => never };
        self.send(last_readings).await;
    }

    async fn send(&mut self, jvms: Vec<Arc<Snapshot>>) {
        let earlier =
            std::mem::replace(&mut self.exported, jvms.iter().map(|jvm| (jvm.identity.id, jvm.clone())).collect());
        let wall_offset = clock::wall_offset();
        let metrics_of = |jvm: &Arc<Snapshot>| {
            let earlier = earlier.get(&jvm.identity.id).map(Arc::as_ref);
            metrics::of(jvm, earlier, self.temporality, &self.resources, wall_offset)
        };
        for batch in batches::pack(jvms.iter().map(metrics_of)) {
            let request = ExportMetricsServiceRequest { resource_metrics: batch.resources }.encode_to_vec();
            let points = batch.points as u64;
            let answer = self.upstream.send(request.into()).await;
            count(
                &self.traffic,
                "metrics",
                points,
                answer.map_or(points, |answer| PartialSuccess::of(&answer).rejected),
            );
        }
    }
}
