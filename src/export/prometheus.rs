//! The catalogue in the OpenMetrics and classic text formats.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::model::catalogue::{DAEMON_METRICS, Kind, Metric, Value, target_metrics};
use crate::model::pauses::BUCKETS;
use crate::model::seconds;
use crate::model::snapshot::{Daemon, Identity, Snapshot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    OpenMetrics,
    Classic,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Classic => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Family {
    kind: Kind,
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, Value)>,
}

impl Family {
    fn gather<'a, S: 'a>(metric: &Metric<S>, subjects: impl Iterator<Item = (&'a S, Labels)>) -> Option<Self> {
        let series: Vec<_> = subjects
            .flat_map(|(subject, common)| {
                metric.points(subject).into_iter().map(move |point| {
                    let own = metric.labels.iter().copied().zip(point.labels);
                    (common.iter().cloned().chain(own).collect(), point.value)
                })
            })
            .collect();
        (!series.is_empty()).then_some(Self { kind: metric.kind, name: metric.name, help: metric.help, series })
    }
}

#[derive(Debug)]
struct Families(Vec<Family>);

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in &self.0 {
            // The encoders add the suffixes themselves.
            let (name, metric_type) = match family.kind {
                Kind::Counter => (family.name.trim_end_matches("_total"), MetricType::Counter),
                Kind::Gauge | Kind::Amount => (family.name, MetricType::Gauge),
                Kind::Info => (family.name.trim_end_matches("_info"), MetricType::Info),
                Kind::Summary | Kind::Histogram => (family.name, MetricType::Histogram),
            };
            let mut metric = encoder.encode_descriptor(name, family.help, None, metric_type)?;
            for (labels, value) in &family.series {
                match (family.kind, value) {
                    (Kind::Info, _) => metric.encode_info(labels)?,
                    (Kind::Counter, Value::Number(value)) if labels.is_empty() => {
                        metric.encode_counter::<NoLabelSet, _, f64>(value, None)?
                    }
                    (Kind::Counter, Value::Number(value)) => {
                        metric.encode_family(labels)?.encode_counter::<NoLabelSet, _, f64>(value, None)?
                    }
                    (_, Value::Number(value)) if labels.is_empty() => metric.encode_gauge(value)?,
                    (_, Value::Number(value)) => metric.encode_family(labels)?.encode_gauge(value)?,
                    (_, Value::Summary { count, sum }) => {
                        metric.encode_family(labels)?.encode_histogram::<NoLabelSet>(*sum, *count, &[], None)?
                    }
                    (_, Value::Histogram(histogram)) => {
                        let buckets: Vec<_> =
                            BUCKETS.into_iter().chain([f64::INFINITY]).zip(histogram.buckets).collect();
                        metric.encode_family(labels)?.encode_histogram::<NoLabelSet>(
                            seconds(histogram.sum),
                            histogram.count,
                            &buckets,
                            None,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn registry_of(families: Vec<Family>) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Families(families)));
    registry
}

fn labels_of(jvm: &Identity) -> Labels {
    let mut labels = vec![("jvm", jvm.name.to_string()), ("pid", jvm.pid.to_string())];
    if let Some(pod) = jvm.pod.get() {
        let names = [("namespace", &pod.namespace), ("pod", &pod.name), ("container", &pod.container)];
        labels.extend(names.map(|(label, name)| (label, name.to_string())));
    }
    labels
}

pub fn render(jvms: &[Arc<Snapshot>], daemon: &Daemon, format: Format) -> Result<String, fmt::Error> {
    let labelled = || jvms.iter().map(|jvm| (&**jvm, labels_of(&jvm.identity)));
    let of_targets = target_metrics().filter_map(|metric| Family::gather(metric, labelled()));
    let of_daemon =
        DAEMON_METRICS.iter().filter_map(|metric| Family::gather(metric, [(daemon, Vec::new())].into_iter()));
    let (summaries, others): (Vec<_>, Vec<_>) =
        of_targets.chain(of_daemon).partition(|family| family.kind == Kind::Summary);

    let mut out = String::new();
    // The library has no summaries. One without quantiles reads like a histogram without buckets, in both formats.
    for summary in summaries {
        let mut lines = String::new();
        text::encode_registry(&mut lines, &registry_of(vec![summary]))?;
        out.push_str(&lines.replacen(" histogram\n", " summary\n", 1));
    }
    match format {
        Format::OpenMetrics => text::encode(&mut out, &registry_of(others))?,
        Format::Classic => prometheus_text::encode(&mut out, &registry_of(others))?,
    }
    Ok(out)
}
