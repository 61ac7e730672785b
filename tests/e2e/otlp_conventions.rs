//! The stable JVM conventions, with the OpenTelemetry Java agent's own runtime metrics as the reference.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::time::Duration;

use crate::support::otlp::proto::metrics::v1::metric::Data;
use crate::support::otlp::proto::metrics::v1::{Metric, number_data_point};
use crate::support::otlp::*;
use crate::support::{Collector, Jdk, Jvm, Tap, needs, on_each, unique_tag, wait_for, wait_until, wait_within};

const STABLE: [&str; 12] = [
    "jvm.memory.used",
    "jvm.memory.committed",
    "jvm.memory.limit",
    "jvm.memory.used_after_last_gc",
    "jvm.gc.duration",
    "jvm.thread.count",
    "jvm.class.loaded",
    "jvm.class.unloaded",
    "jvm.class.count",
    "jvm.cpu.time",
    "jvm.cpu.count",
    "jvm.cpu.recent_utilization",
];

/// Each point's value, or a histogram's count, by its attributes.
fn points(metric: &Metric) -> BTreeMap<BTreeSet<String>, f64> {
    let key = |attributes: &[_]| attributes.iter().map(|attribute| format!("{attribute:?}")).collect();
    let numbers = match metric.data.as_ref().unwrap() {
        Data::Histogram(all) => {
            return all.data_points.iter().map(|it| (key(&it.attributes), it.count as f64)).collect();
        }
        Data::Sum(sum) => &sum.data_points,
        Data::Gauge(gauge) => &gauge.data_points,
        other => panic!("{other:?}"),
    };
    let value = |value| match value {
        number_data_point::Value::AsDouble(number) => number,
        number_data_point::Value::AsInt(number) => number as f64,
    };
    numbers.iter().map(|point| (key(&point.attributes), value(point.value.unwrap()))).collect()
}

mod every_series_of_the_agent_has_its_like {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let Some(agent) = needs::library("opentelemetry-javaagent.jar") else { return };
        let (tag, sink) = (unique_tag(), Sink::start());
        let tap = Tap::matching(&tag).set("--interval", "1s").set("--jmx-interval", "3s");
        let mut tap = tap.relaying().exporting_to(&sink.url(), Protocol::Http).start();
        let mut jvm = (Jvm::on(jdk).collector(collector).tag(&tag))
            .flags(&[&format!("-javaagent:{}", agent.display()), "-Xmx256m", "-XX:ActiveProcessorCount=3"])
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &tap.client(Protocol::Http).url)
            .env("OTEL_INSTRUMENTATION_COMMON_DEFAULT_ENABLED", "false")
            .env("OTEL_INSTRUMENTATION_RUNTIME_TELEMETRY_ENABLED", "true")
            .env("OTEL_METRIC_EXPORT_INTERVAL", "1s")
            .spawn();
        wait_within(Duration::from_secs(180), "main to run", || jvm.process.stdout().contains("ready").then_some(()));
        jvm.exercise_gc();

        let newest = |name: &str, by_agent: bool| {
            let is_wanted =
                |it: &ReceivedMetric| it.metric.name == name && it.resource.has("telemetry.distro.name") == by_agent;
            wait_for(name, || sink.metrics().into_iter().rfind(is_wanted))
        };
        for name in STABLE {
            wait_until(&format!("the agent's series of {name}"), || {
                let [theirs, ours] = [true, false].map(|by_agent| newest(name, by_agent).metric);
                assert_eq!(ours.unit, theirs.unit, "{name}");
                assert_eq!(ours.data.as_ref().map(discriminant), theirs.data.as_ref().map(discriminant), "{name}");
                let ours = points(&ours);
                let is_missing = |series: &BTreeSet<String>| !ours.contains_key(series);
                let missing = Vec::from_iter(points(&theirs).into_keys().filter(is_missing));
                if !missing.is_empty() {
                    println!("{name} lacks {missing:?}");
                }
                missing.is_empty()
            });
        }
        let sum = |name: &str, by_agent: bool, attribute: &str| -> f64 {
            let all = points(&newest(name, by_agent).metric).into_iter();
            all.filter(|(series, _)| format!("{series:?}").contains(attribute)).map(|(_, value)| value).sum()
        };
        assert_eq!([true, false].map(|by_agent| sum("jvm.cpu.count", by_agent, "")), [3.0; 2]);
        assert!((0.0..=1.0).contains(&sum("jvm.cpu.recent_utilization", false, "")));
        wait_until("the same count of threads that are no daemons", || {
            let [theirs, ours] = [true, false].map(|by_agent| sum("jvm.thread.count", by_agent, "BoolValue(false)"));
            theirs > 0.0 && ours == theirs
        });
        let id = |by_agent: bool| newest("jvm.cpu.time", by_agent).resource.text("service.instance.id").to_owned();
        wait_until("one instance id", || id(true) == id(false));
    }

    on_each!(check {
        jdk17_parallel: "17", Parallel;
        jdk25_g1: "25", G1;
    });
}

#[test]
fn passive_mode_counts_processors_as_the_jvm_does() {
    let all = std::thread::available_parallelism().unwrap().get() as f64;
    for (flags, expected) in [(&["-XX:ActiveProcessorCount=5"][..], 5.0), (&[], all)] {
        let jvm = Jvm::builder().flags(flags).start();
        let scrape =
            Tap::watching(&jvm).passive().start().wait_until("a count", |it| it.has("jvm_available_processors"));
        assert_eq!(scrape.value("jvm_available_processors"), expected);
    }
}
