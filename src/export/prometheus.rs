//! Metric families in the OpenMetrics and classic text formats.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::family::{Family, Kind, Name, Value};
use super::{catalogue, mbeans};
use crate::model::histogram::BUCKETS;
use crate::model::identity::Identity;
use crate::model::seconds;
use crate::model::snapshot::{Daemon, Snapshot};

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

type Labels = Vec<(Name, String)>;

/// One family's series from every JVM. The text formats allow each name only one block.
#[derive(Debug)]
struct Block {
    kind: Kind,
    name: Name,
    help: Name,
    series: Vec<(Labels, Value)>,
}

/// A rule's label that one of jvmtap's would replace is renamed, as Prometheus does with a target's.
fn beside(common: &Labels, label: Name) -> Name {
    if common.iter().any(|(name, _)| *name == label) { format!("exported_{label}").into() } else { label }
}

/// Merges families by name, in the order in which they first come. Each comes with its subject's labels.
fn merge<'a>(families: impl Iterator<Item = (Family, &'a Labels)>) -> Vec<Block> {
    let (mut blocks, mut places) = (Vec::new(), HashMap::new());
    for (Family { kind, name, help, labels, points, is_from_rules, .. }, common) in families {
        let labels: Vec<Name> = labels.into_iter().map(|label| beside(common, label)).collect();
        let place = *places.entry(name.clone()).or_insert(blocks.len());
        if place == blocks.len() {
            blocks.push(Block { kind, name, help, series: Vec::new() });
        }
        for point in points {
            let own =
                labels.iter().cloned().zip(point.labels).filter(|(_, value)| !(is_from_rules && value.is_empty()));
            blocks[place].series.push((common.iter().cloned().chain(own).collect(), point.value));
        }
    }
    blocks
}

#[derive(Debug)]
struct Blocks(Vec<Block>);

impl Collector for Blocks {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in &self.0 {
            // The encoders add the suffixes themselves.
            let (name, metric_type) = match family.kind {
                Kind::Counter => (family.name.trim_end_matches("_total"), MetricType::Counter),
                Kind::Gauge | Kind::Amount => (&*family.name, MetricType::Gauge),
                Kind::Untyped => (&*family.name, MetricType::Unknown),
                Kind::Info => (family.name.trim_end_matches("_info"), MetricType::Info),
                Kind::Summary | Kind::Histogram => (&*family.name, MetricType::Histogram),
            };
            let mut metric = encoder.encode_descriptor(name, &family.help, None, metric_type)?;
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

fn registry_of(blocks: Vec<Block>) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Blocks(blocks)));
    registry
}

fn labels_of(jvm: &Identity) -> Labels {
    let mut labels = vec![("jvm".into(), jvm.name.to_string())];
    labels.extend(jvm.pid().map(|pid| ("pid".into(), pid.to_string())));
    labels.push(("service_name".into(), jvm.service_name.to_string()));
    if let Some(pod) = jvm.pod.get() {
        let names = [("namespace", &pod.namespace), ("pod", &pod.name), ("container", &pod.container)];
        labels.extend(names.map(|(label, name)| (label.into(), name.to_string())));
    }
    labels
}

pub fn render(jvms: &[Arc<Snapshot>], daemon: &Daemon, format: Format) -> Result<String, fmt::Error> {
    let (labels, no_labels): (Vec<_>, _) = (jvms.iter().map(|jvm| labels_of(&jvm.identity)).collect(), Labels::new());
    let of_jvms = jvms.iter().zip(&labels).flat_map(|(jvm, labels)| {
        catalogue::of_jvm(jvm).chain(mbeans::of_jvm(jvm)).map(move |family| (family, labels))
    });
    encode(merge(of_jvms.chain(catalogue::of_daemon(daemon).map(|family| (family, &no_labels)))), format)
}

fn encode(blocks: Vec<Block>, format: Format) -> Result<String, fmt::Error> {
    let (summaries, others): (Vec<_>, Vec<_>) = blocks.into_iter().partition(|block| block.kind == Kind::Summary);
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

#[test]
fn families_made_at_run_time_are_merged_by_name_and_need_no_pid() {
    let family = |topic: &str| Family {
        kind: Kind::Gauge,
        name: format!("{}_lag", "kafka").into(),
        help: String::from("Lag.").into(),
        labels: vec![String::from("topic").into()],
        otlp: None,
        is_from_rules: true,
        points: vec![super::family::Point { labels: vec![topic.to_owned()], value: Value::Number(1.0) }],
    };
    let remote = labels_of(&Identity { name: "broker".into(), service_name: "kafka".into(), ..Identity::default() });
    let text = encode(merge([(family("a"), &remote), (family("b"), &remote)].into_iter()), Format::Classic).unwrap();
    let series: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("kafka_lag")?.split(' ').next()).collect();
    assert_eq!(
        series,
        [r#"{jvm="broker",service_name="kafka",topic="a"}"#, r#"{jvm="broker",service_name="kafka",topic="b"}"#]
    );
    assert_eq!(text.matches("# TYPE").count(), 1);
}
