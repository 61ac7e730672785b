//! The shipped dashboards and alerts, on a real Prometheus that scrapes real JVMs.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::thread;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::alerts;
use crate::support::otlp::proto::trace::v1::Span;
use crate::support::otlp::{Relay, int, java_process, span, timed};
use crate::support::{Cgroup, DEADLINE, Jvm, Prometheus, Tap, needs, unique_tag, wait_until};

const DASHBOARDS: [&str; 2] =
    [include_str!("../../grafana/jvmtap-fleet.json"), include_str!("../../grafana/jvmtap-jvm.json")];

type Variables = BTreeMap<String, String>;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn interpolate(query: &str, variables: &Variables) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(\w+)").unwrap());
    VARIABLE.replace_all(query, |found: &Captures| variables[&found[1]].clone()).into_owned()
}

/// Fills the variables as Grafana would for a user who picks `choices` from their lists, and leaves the rest at "All".
fn choose(prometheus: &Prometheus, dashboard: &Value, choices: &Value) -> Variables {
    let label_values = Regex::new(r"^label_values\((.+), (\w+)\)$").unwrap();
    // A range far longer than the JVMs' lives, as when a pod has just started.
    let mut variables = Variables::from([("__rate_interval".into(), "15s".into()), ("__range".into(), "1h".into())]);
    for variable in list(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
        let name = text(&variable["name"]);
        let query = interpolate(text(&variable["query"]), &variables);
        let (_, [series, label]) = label_values.captures(&query).unwrap().extract();
        let offered = prometheus.api(&format!("label/{label}/values"), &[("match[]", series)]);
        let value = choices.get(name).inspect(|choice| assert!(list(&offered).contains(choice), "{query}: {offered}"));
        variables.insert(name.to_owned(), value.unwrap_or(&variable["allValue"]).as_str().unwrap().to_owned());
    }
    variables
}

/// Whether a panel's query gives a number. NaN, which Grafana draws as a gap, is none.
fn has_data(prometheus: &Prometheus, target: &Value, variables: &Variables) -> bool {
    let query = interpolate(text(&target["expr"]), variables);
    let is_number = |sample: &Value| text(&sample[1]).parse().is_ok_and(f64::is_finite);
    if target["instant"] == true {
        let data = prometheus.api("query", &[("query", &query)]);
        return list(&data["result"]).iter().any(|series| is_number(&series["value"]));
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let (start, end) = ((now - 120).to_string(), now.to_string());
    let data = prometheus.api("query_range", &[("query", &query), ("start", &start), ("end", &end), ("step", "1")]);
    list(&data["result"]).iter().flat_map(|series| list(&series["values"])).any(is_number)
}

#[test]
fn every_panel_has_a_unit_and_a_description() {
    for dashboard in DASHBOARDS.map(|json| serde_json::from_str::<Value>(json).unwrap()) {
        for panel in list(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row") {
            assert_ne!(text(&panel["fieldConfig"]["defaults"]["unit"]), "", "{}", panel["title"]);
            assert_ne!(text(&panel["description"]), "", "{}", panel["title"]);
        }
    }
}

/// No query is excepted: one JVM has limits on CPU and memory, and the other has a source down.
#[test]
fn every_query_returns_data_with_and_without_pod_labels() {
    let (Some(program), Some(jdk)) = (needs::tool("prometheus"), needs::jdk("21")) else { return };
    let tag = unique_tag();
    let (Some(cpu), Some(memory)) = (Cgroup::with_half_a_core(&tag), Cgroup::new("memory", &tag)) else { return };
    let degraded = Jvm::builder().jar("shop-2.jar").without_counters_file().start();
    let mut jvm = Jvm::on(&jdk).jar("shop.jar").flags(&["-Xms128m", "-Xmx128m"]).start();
    cpu.add(&jvm);
    memory.add(&jvm);
    memory.leave_memory(1024);
    jvm.send("hold-direct 1");
    jvm.send("park blocked- 2 BLOCKED");
    let mut relay = Relay::start(Tap::watching(&jvm).args(&["--pid", &degraded.pid.to_string()]));
    let name = relay.tap.wait_until("both JVMs", |scrape| scrape.pids().len() == 2).of(jvm.pid);
    let name = name.labels("jvmtap_source_up", "jvm")[0];

    let layouts = [json!({}), json!({ "namespace": "shop", "pod": "shop-0", "container": "app" })];
    let servers = layouts.each_ref().map(|labels| Prometheus::start(&program, &[&relay.tap], labels, ""));
    let dashboards = DASHBOARDS.map(|json| serde_json::from_str::<Value>(json).unwrap());
    let mut waiting = Vec::new();
    for (prometheus, mut choices) in servers.iter().zip(layouts) {
        wait_until("a scrape", || prometheus.first("jvmtap_source_up").is_some());
        choices["service_name"] = json!("shop");
        choices["instance"] = json!(relay.tap.address);
        choices["pid"] = json!(jvm.pid.to_string());
        for dashboard in &dashboards {
            let mut choices = choices.clone();
            if dashboard["uid"] == "jvmtap-jvm" {
                choices["jvm"] = json!(name);
            }
            let variables = choose(prometheus, dashboard, &choices);
            let targets = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
            // No JVM has died, so the annotation's series are 0.
            let deaths = text(&dashboard["annotations"]["list"][0]["expr"]).replace("> 0", "== 0");
            let deaths = json!({ "expr": deaths, "instant": true });
            wait_until("the annotation's series", || has_data(prometheus, &deaths, &variables));
            waiting.extend(targets.map(|target| (prometheus, target, variables.clone())));
        }
    }
    assert!(!waiting.is_empty());
    println!("{} queries in each of {} layouts", waiting.len() / servers.len(), servers.len());

    let start = Instant::now();
    while !waiting.is_empty() {
        let empty: Vec<_> = waiting.iter().map(|(_, target, all)| interpolate(text(&target["expr"]), all)).collect();
        assert!(start.elapsed() < DEADLINE, "no data from:\n{}", empty.join("\n"));
        for command in ["work worker-1 200 10", "allocate 600", "collect 1"] {
            // Each command is a request that the main thread serves.
            let request = Span { kind: 2, attributes: vec![int("thread.id", 1)], ..span(timed(|| jvm.send(command))) };
            relay.annotate(&java_process(jvm.pid), vec![request]);
        }
        waiting.retain(|(prometheus, target, variables)| !has_data(prometheus, target, variables));
    }
}

#[test]
fn the_gc_share_alert_fires_for_a_starved_heap_and_not_for_an_ample_one() {
    let (Some(program), Some(_)) = (needs::tool("prometheus"), needs::tool("helm")) else { return };
    // The share is the shipped one. The idle floor goes, because a loaded machine can keep a busy JVM below it.
    let rules = alerts::render(&["alerts.window=10s", "alerts.gcCpuShareHigh.for=8s", "alerts.minCpuCores=0"]);
    let mut jvms = [32, 256].map(|mebibytes| {
        let mut jvm = Jvm::builder().flags(&[&format!("-Xms{mebibytes}m"), &format!("-Xmx{mebibytes}m")]).start();
        jvm.send("retain 500000");
        jvm.send("collect 1");
        jvm
    });
    let [starved, ample] = jvms.each_ref().map(|jvm| jvm.pid);
    let tap = Tap::watching(&jvms[0]).args(&["--pid", &ample.to_string()]).set("--warm-up-limit", "0s");
    let tap = tap.passive().start();
    let prometheus = Prometheus::start(&program, &[&tap], &json!({}), &rules);

    let alert = |pid| format!(r#"ALERTS{{alertname="JvmGcCpuShareHigh", alertstate="firing", pid="{pid}"}}"#);
    let share = |pid| format!(r#"jvm:gc_cpu_share:steady{{pid="{pid}"}}"#);
    // The ample JVM must be judged for as long as firing takes, or its silence would prove nothing.
    let judged = format!("count_over_time({}[2m]) > 8", share(ample));
    // A thread for each, so that the ample JVM does not sit idle while the starved one collects.
    thread::scope(|scope| {
        for jvm in &mut jvms {
            scope.spawn(|| {
                wait_until("the alert to fire", || {
                    jvm.send("allocate 200");
                    jvm.send("work worker-1 50 0");
                    prometheus.first(&alert(starved)).and(prometheus.first(&judged)).is_some()
                });
            });
        }
    });

    let [high, low] = [starved, ample].map(|pid| prometheus.first(&format!("avg_over_time({}[2m])", share(pid))));
    let (high, low) = (high.unwrap().1, low.unwrap().1);
    println!("GC share: {high:.3} starved, {low:.3} with enough heap");
    assert_eq!(prometheus.first(&format!("last_over_time({}[2m])", alert(ample))), None, "its share is {low}");
    for rule in list(&prometheus.api("rules", &[])["groups"]).iter().flat_map(|group| list(&group["rules"])) {
        assert_eq!(rule["health"], "ok", "{rule}");
    }
}
