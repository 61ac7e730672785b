//! The interface of version 0.1.0, as listed in tests/fixtures/released. Users' scripts, settings and dashboards
//! depend on it, so these tests fail when a part of it goes, and pass when something is added.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use config::{FileFormat, Format, ValueKind};
use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::otlp::proto::common::v1::{KeyValue, any_value};
use crate::support::otlp::proto::metrics::v1::metric::Data;
use crate::support::otlp::*;
use crate::support::{Cgroup, DEADLINE, Jdk, Jvm, Scrape, Tap, TapBuilder};
use crate::support::{command, needs, run, scratch, unique_tag, wait_until};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn fixture(name: &str) -> String {
    read(&format!("tests/fixtures/released/{name}"))
}

/// A fixture's lines, without its comments.
fn lines(name: &str) -> Vec<String> {
    let text = fixture(name);
    let lines: Vec<_> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect();
    assert!(!lines.is_empty(), "{name} is empty");
    lines
}

/// A fixture's lines, each of the form `subject: word word`, or a subject alone.
fn entries(name: &str) -> Vec<(String, Vec<String>)> {
    let entry = |line: &String| {
        let (subject, words) = line.split_once(": ").unwrap_or((line, ""));
        (subject.to_owned(), words.split_whitespace().map(Into::into).collect())
    };
    lines(name).iter().map(entry).collect()
}

fn flag(key: &str) -> String {
    format!("--{}", key.replace('_', "-"))
}

fn variable(key: &str) -> String {
    format!("JVMTAP_{}", key.to_uppercase())
}

/// Whether jvmtap takes a command line. With `--help` at its end, the line is checked but not carried out.
fn takes(line: &str) -> bool {
    let mut jvmtap = command(env!("CARGO_BIN_EXE_jvmtap"));
    jvmtap.args(line.split(' ')).arg("--help").output().unwrap().status.success()
}

#[test]
fn commands_take_their_flags_and_values() {
    for wrong in ["no-such-command", "--no-such-flag", "--mode eager", "stacks 4194304 --format gif"] {
        assert!(!takes(wrong), "`{wrong} --help` succeeds, so this test would prove nothing");
    }
    let mut settings = Vec::new();
    for (key, values) in entries("settings.txt") {
        settings.extend(values.iter().map(|value| format!("{} {value}", flag(&key))));
    }
    let mut command_lines = BTreeSet::new();
    for line in lines("commands.txt") {
        command_lines.extend(settings.iter().map(|setting| line.replace("SETTING", setting)));
    }
    command_lines.retain(|line| !takes(line));
    assert!(command_lines.is_empty(), "jvmtap refuses {command_lines:#?}");
}

/// The files and the collector that the stored settings name.
struct Host {
    folder: TempDir,
    collector: Sink,
}

impl Host {
    /// `None` after a skip note.
    fn new() -> Option<Host> {
        let (openssl, folder) = (needs::tool("openssl")?, scratch());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=jvmtap \
                       -out certificate.pem -keyout key.pem";
        run(command(openssl).current_dir(&folder).args(request.split_whitespace()));
        fs::write(folder.path().join("token"), "s3cret").unwrap();
        fs::write(folder.path().join("empty.yaml"), "{}").unwrap();
        Some(Host { folder, collector: Sink::start() })
    }

    /// Points the paths and the collector's address in stored settings at this host's.
    fn localise(&self, text: &str) -> String {
        text.replace("/etc/jvmtap", self.folder.path().to_str().unwrap())
            .replace("http://collector.example:4318", &self.collector.url())
    }
}

/// Checks that the daemon starts, and that the stored settings whose effect shows in the log have it.
#[track_caller]
fn assert_starts_with_stored_settings(builder: TapBuilder) -> Tap {
    // Should the stored settings be ignored, these keep jvmtap away from other JVMs.
    let mut tap = builder.passive().set("--match", &unique_tag()).spawn();
    for effect in ["listening on https://127.0.0.1:", "relaying OTLP/HTTP", "relaying OTLP/gRPC"] {
        let shows = |line: &str| line.starts_with('{') && line.contains(effect);
        tap.process.wait_for(effect, |process| process.stderr().lines().any(shows).then_some(()));
    }
    tap
}

#[test]
fn a_settings_file_of_each_kind_may_have_every_key() {
    let Some(host) = Host::new() else { return };
    for name in ["settings.yaml", "settings.toml"] {
        let text = fixture(name);
        for (key, _) in entries("settings.txt").iter().filter(|(key, _)| key != "config") {
            assert!(text.lines().any(|line| line.split([':', ' ']).next() == Some(key)), "{name} lacks {key}");
        }
        let path = host.folder.path().join(name);
        fs::write(&path, host.localise(&text)).unwrap();
        assert_starts_with_stored_settings(Tap::builder().set("--config", path.to_str().unwrap()));
        assert_starts_with_stored_settings(Tap::builder().env("JVMTAP_CONFIG", path.to_str().unwrap()));
    }
}

/// jvmtap names in its log each variable that it does not know.
#[test]
fn every_setting_is_a_variable_for_the_daemon_and_for_keep_alive() {
    const UNKNOWN: &str = "JVMTAP_NO_SUCH_SETTING";
    let Some(host) = Host::new() else { return };
    let settings = entries("settings.txt");
    for arguments in [&[][..], &["keep-alive"]] {
        let mut builder = Tap::builder().args(arguments).env(UNKNOWN, "1");
        for (key, values) in &settings {
            builder = builder.env(&variable(key), &host.localise(&values[0]));
        }
        let tap = assert_starts_with_stored_settings(builder);
        wait_until("the warning about the unknown variable", || tap.log().contains(UNKNOWN));
        for (key, _) in &settings {
            assert!(!tap.log().contains(&variable(key)), "jvmtap does not know {}", variable(key));
        }
    }
}

#[test]
fn every_route_is_served() {
    let mut relay = Relay::start(Tap::without_jvm());
    for (port, paths) in entries("routes.txt") {
        for path in paths {
            match port.as_str() {
                "listen" => wait_until(&format!("{path} to be served"), || relay.tap.get(&path, &[]).status() == 200),
                "relay_http" => {
                    let headers = [("content-type", "application/x-protobuf")];
                    relay.tap.client(Protocol::Http).post(&path, &headers, Vec::new()).assert_accepted();
                }
                "relay_grpc" => {
                    let headers = [("content-type", "application/grpc"), ("te", "trailers")];
                    // A gRPC frame that holds an empty message.
                    relay.tap.client(Protocol::Grpc).post(&path, &headers, vec![0; 5]).assert_accepted();
                }
                _ => panic!("routes.txt names an unknown port, {port}"),
            }
        }
    }
}

/// What jvmtap has been seen to emit, in the terms of telemetry.txt: the words that go with each subject.
#[derive(Debug, Default)]
struct Emitted(BTreeMap<String, BTreeSet<String>>);

impl Emitted {
    fn add(&mut self, subject: String, words: impl IntoIterator<Item = String>) {
        self.0.entry(subject).or_default().extend(words);
    }

    /// Adds each attribute as its key, followed by its type unless that is string.
    fn add_attributes(&mut self, subject: String, attributes: &[KeyValue]) {
        let typed = |attribute: &KeyValue| {
            let kind = match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
                Some(any_value::Value::StringValue(_)) => "",
                Some(any_value::Value::IntValue(_)) => "(int)",
                Some(any_value::Value::DoubleValue(_)) => "(double)",
                Some(any_value::Value::BoolValue(_)) => "(bool)",
                _ => "(other)",
            };
            format!("{}{kind}", attribute.key)
        };
        self.add(subject, attributes.iter().map(typed));
    }

    fn add_scrape(&mut self, tap: &Tap) {
        let response = tap.get("/metrics", &[]);
        let text = str::from_utf8(response.body()).unwrap();
        let types: BTreeMap<_, _> =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')).collect();
        for series in Scrape::parse(text).samples.into_keys() {
            // The series of a histogram or a summary add a suffix to their family's name.
            let family = series.name.rsplit_once('_').unwrap().0;
            let kind = types.get(series.name.as_str()).or(types.get(family)).unwrap_or(&"untyped");
            for (label, value) in &series.labels {
                self.add(format!("values {} {label}", series.name), [value.clone()]);
            }
            self.add(format!("series {} {kind}", series.name), series.labels.into_keys());
        }
    }

    fn add_metric(&mut self, ReceivedMetric { resource, metric }: ReceivedMetric) {
        let (kind, points): (_, Vec<_>) = match metric.data.unwrap() {
            Data::Gauge(gauge) => ("gauge", gauge.data_points.into_iter().map(|point| point.attributes).collect()),
            Data::Sum(sum) => {
                let kind = if sum.is_monotonic { "counter" } else { "updowncounter" };
                (kind, sum.data_points.into_iter().map(|point| point.attributes).collect())
            }
            Data::Histogram(histogram) => {
                ("histogram", histogram.data_points.into_iter().map(|point| point.attributes).collect())
            }
            _ => return,
        };
        self.add_attributes(format!("metric {} {kind} {}", metric.name, metric.unit), &points.concat());
        self.add_attributes("resource of metrics".into(), &resource.0);
    }

    fn add_span(&mut self, received: ReceivedSpan) {
        if received.span.name.starts_with("jvm.") {
            self.add_attributes(format!("span {}", received.span.name), &received.attributes.0);
            self.add_attributes("resource of spans".into(), &received.resource.0);
        } else {
            self.add_attributes("relayed span".into(), &received.attributes.0);
        }
    }

    /// The entries of a fixture that have not been seen.
    fn lacks(&self, name: &str) -> Vec<String> {
        let mut missing = Vec::new();
        for (subject, words) in entries(name) {
            let Some(seen) = self.0.get(&subject) else {
                missing.push(subject);
                continue;
            };
            missing.extend(words.iter().filter(|word| !seen.contains(*word)).map(|word| format!("{subject}: {word}")));
        }
        missing
    }
}

/// A JVM with every resource attribute that jvmtap takes over, and collections that are cycles.
fn service_jvm() -> Jvm {
    let service = "service.name=shop,service.namespace=retail,service.version=1.2,deployment.environment.name=test";
    Jvm::builder().flags(&["-XX:+ExplicitGCInvokesConcurrent"]).env("OTEL_RESOURCE_ATTRIBUTES", service).start()
}

/// Keeps the JVM and the relay at work until jvmtap has emitted all that `missing_from` looks for.
#[track_caller]
fn assert_emits(jvm: &mut Jvm, builder: TapBuilder, missing_from: impl Fn(&Emitted) -> Vec<String>) {
    let sink = Sink::start();
    // A second JVM, for a source that is down.
    let troubled = Jvm::builder().without_counters_file().flags(&["-XX:+DisableAttachMechanism"]).start();
    let builder = builder.args(&["--pid", &troubled.pid.to_string(), "--gc-events", "log", "--span-stacks", "true"]);
    let mut tap = builder.set("--interval", "1s").relaying().exporting_to(&sink.url(), Protocol::Http).start();
    let client = tap.client(Protocol::Http);

    let (mut emitted, start) = (Emitted::default(), Instant::now());
    loop {
        // More safepoints than a window has spans for.
        let period = timed(|| [jvm.send("collect 1"), jvm.send("dump-threads 250")]);
        let of_the_jvm = traces(&java_process(jvm.pid), vec![span_on("main", period), span(1..2)]);
        let of_no_jvm = traces(&[text("telemetry.sdk.language", "go")], vec![span(1..2)]);
        client.send(Signal::Traces, &[of_the_jvm, of_no_jvm].concat()).assert_accepted();

        emitted.add_scrape(&tap);
        for request in sink.take() {
            if request.path == Signal::Traces.path(Protocol::Http) {
                spans_in(&request.message).into_iter().for_each(|span| emitted.add_span(span));
            } else {
                metrics_in(&request.message).into_iter().for_each(|metric| emitted.add_metric(metric));
            }
        }
        let missing = missing_from(&emitted);
        if missing.is_empty() {
            return;
        }
        assert!(start.elapsed() < DEADLINE, "jvmtap does not emit {missing:#?}");
    }
}

#[test]
fn emits_every_series_metric_span_and_attribute() {
    let mut jvm = service_jvm();
    jvm.send("spin a-thread-whose-span-gets-a-stack");
    let tap = Tap::watching(&jvm);
    assert_emits(&mut jvm, tap, |emitted| emitted.lacks("telemetry.txt"));
}

#[test]
fn emits_a_pods_limits_and_labels() {
    let container_id = unique_tag().trim_start_matches("tag").repeat(4);
    let Some(cgroup) = Cgroup::with_half_a_core(&format!("{container_id}.scope")) else { return };
    let (mut jvm, links) = (service_jvm(), scratch());
    cgroup.add(&jvm);
    std::os::unix::fs::symlink("absent", links.path().join(format!("web-0_shop_app-{container_id}.log"))).unwrap();
    let tap = Tap::watching(&jvm).set("--pod-labels-from", links.path().to_str().unwrap());

    // The JVM in the pod has no source that is down, and so no series that says why.
    let mut series_of_a_jvm = entries("telemetry.txt");
    series_of_a_jvm.retain(|(subject, labels)| {
        subject.starts_with("series ") && labels.contains(&"pid".into()) && !labels.contains(&"reason".into())
    });
    assert_emits(&mut jvm, tap, |emitted| {
        let has_pod_labels =
            |labels: &BTreeSet<_>| ["namespace", "pod", "container"].iter().all(|&l| labels.contains(l));
        let mut missing = emitted.lacks("telemetry-in-a-pod.txt");
        for (series, _) in &series_of_a_jvm {
            if !emitted.0.get(series).is_some_and(has_pod_labels) {
                missing.push(format!("{series} with a pod's labels"));
            }
        }
        missing
    });
}

/// The table of reasons in the docs is generated from the code, and a unit test keeps it current.
#[test]
fn every_reason_keeps_its_code() {
    let table = read("docs/troubleshooting.md");
    for reason in lines("reasons.txt") {
        assert!(table.contains(&format!("\n| `{reason}` |")), "the reason {reason} is gone");
    }
}

#[test]
fn every_alert_and_recording_rule_keeps_its_name() {
    for path in ["deploy/prometheus/rules.yaml", "helm/jvmtap/files/rules.yaml"] {
        let rules = read(path);
        for rule in lines("rules.txt") {
            assert!(rules.contains(&format!("- {rule}\n")), "{path} lacks {rule}");
        }
    }
}

/// The path of every key in a YAML document, such as `alerts.gcSpiral.share`.
fn yaml_keys(text: &str) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    let mut pending: Vec<_> = FileFormat::Yaml.parse(None, text).unwrap().into_iter().collect();
    while let Some((path, value)) = pending.pop() {
        if let ValueKind::Table(table) = value.kind {
            pending.extend(table.into_iter().map(|(key, value)| (format!("{path}.{key}"), value)));
        }
        keys.insert(path);
    }
    keys
}

#[test]
fn the_charts_keep_every_key_of_their_values() {
    for (stored, current) in [
        ("chart-values.yaml", "helm/jvmtap/values.yaml"),
        ("sidecar-values.yaml", "helm/jvmtap/charts/jvmtap-sidecar/values.yaml"),
    ] {
        let stored = yaml_keys(&fixture(stored));
        assert!(stored.contains("imagePullPolicy"), "the stored values were misread: {stored:?}");
        let missing = &stored - &yaml_keys(&read(current));
        assert!(missing.is_empty(), "{current} lacks {missing:#?}");
    }
}

#[test]
fn the_chart_renders_with_every_stored_value() {
    let (Some(helm), folder) = (needs::tool("helm"), scratch()) else { return };
    let sidecar = folder.path().join("sidecar.yaml");
    fs::write(&sidecar, format!("sidecar:\n  {}", fixture("sidecar-values.yaml").replace('\n', "\n  "))).unwrap();
    let manifests = run(command(helm)
        .current_dir(in_repository(""))
        .args(["template", "helm/jvmtap", "--values", "tests/fixtures/released/chart-values.yaml", "--values"])
        .arg(sidecar));
    for kind in ["PodMonitor", "PrometheusRule", "ConfigMap", "DaemonSet", "Deployment"] {
        assert!(Regex::new(&format!("(?m)^kind: {kind}$")).unwrap().is_match(&manifests), "there is no {kind}");
    }
    assert!(manifests.contains("jvmtap:released") && manifests.contains("keep-alive"), "there is no sidecar");
}

#[track_caller]
fn assert_has_every_field(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, old)| assert_has_every_field(&new[key], old, &format!("{path}.{key}")));
        }
        (Value::Array(_), Value::Array(_)) => assert_has_every_field(&new[0], &old[0], &format!("{path}[0]")),
        _ => assert!(std::mem::discriminant(new) == std::mem::discriminant(old), "{path} was {old} and is {new}"),
    }
}

#[test]
fn the_report_keeps_every_field_of_version_1_and_no_argument() {
    let (outcome, report) = crate::run::measure(Jdk::system(), "job 1000 --password=hunter2");
    let stored = serde_json::from_str(include_str!("../fixtures/released/run-report-v1.json")).unwrap();
    assert_has_every_field(&report, &stored, "report");
    assert!(report["format_version"] == 1 && report["program"] == "sh", "{report:#}");
    assert!(!outcome.mentions("hunter2") && !report.to_string().contains("hunter2"));
}
