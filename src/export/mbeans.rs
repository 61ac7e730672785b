//! The families that rules have made of a JVM's MBeans.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tracing::warn;

use super::catalogue::{DAEMON_METRICS, TARGET_METRICS};
use super::family::{Family, Kind, Name, Otlp, Point, Value};
use crate::model::mbeans::{MBeanFamily, MetricType, Series};
use crate::model::snapshot::Snapshot;

/// What Prometheus's formats add to a family's name.
const SUFFIXES: [&str; 6] = ["_total", "_info", "_sum", "_count", "_bucket", "_created"];

/// Those whose names are not jvmtap's own.
pub fn of_jvm(jvm: &Snapshot) -> impl Iterator<Item = Family> {
    jvm.mbeans.iter().flat_map(|reading| &reading.families).filter(|family| is_free(&family.name)).map(family)
}

fn family(family: &MBeanFamily) -> Family {
    let labels: Vec<Name> = family.label_names.iter().map(|name| name.to_string().into()).collect();
    let (kind, otlp_name) = match family.metric_type {
        // OTLP has no such suffix, and a collector adds it again for Prometheus.
        MetricType::Counter => (Kind::Counter, family.name.trim_end_matches("_total")),
        MetricType::Gauge => (Kind::Gauge, &*family.name),
        MetricType::Untyped => (Kind::Untyped, &*family.name),
    };
    let point = |(series, value): &(Arc<Series>, f64)| Point {
        labels: family.label_values(series),
        value: Value::Number(*value),
    };
    Family {
        kind,
        name: family.name.clone().into(),
        help: family.help.to_string().into(),
        otlp: Some(Otlp {
            name: otlp_name.to_owned().into(),
            unit: "".into(),
            attributes: labels.clone(),
            counts_from_watch: false,
        }),
        labels,
        is_from_rules: true,
        points: family.samples.iter().map(point).collect(),
    }
}

fn stem(name: &str) -> &str {
    SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// A clash is logged once.
fn is_free(name: &str) -> bool {
    static OWN: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let of_jvms = TARGET_METRICS.iter().flat_map(|(_, metrics)| *metrics).map(|metric| metric.name);
        of_jvms.chain(DAEMON_METRICS.iter().map(|metric| metric.name)).map(stem).collect()
    });
    static LOGGED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let clashes = OWN.contains(stem(name));
    if clashes && LOGGED.lock().insert(name.to_owned()) {
        warn!(
            "a rule makes {name}, which clashes with a metric of jvmtap's own, and is left out. Give it another name"
        );
    }
    !clashes
}
