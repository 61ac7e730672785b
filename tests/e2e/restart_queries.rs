//! The dashboards' queries across a restart of jvmtap, on made-up series. tests/rules/restarts.yaml has the rules'.
//!
//! Several JVMs do the same steady work, so each query must give the same figure for all of them, or none.

use std::fs;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::support::{command, needs, run, scratch};

const DASHBOARDS: [&str; 2] =
    [include_str!("../../grafana/jvmtap-fleet.json"), include_str!("../../grafana/jvmtap-jvm.json")];

/// The counters that a restart shifts: each one's name, its own labels, and what it adds in a minute.
const ESTIMATED: [(&str, &str, i64); 13] = [
    ("jvm_gc_cpu_time_seconds_total", "", 6),
    ("jvm_component_cpu_seconds_total", r#"component="gc""#, 6),
    ("jvm_gc_pause_seconds_bucket", r#"gc="young", le="0.1""#, 40),
    ("jvm_gc_pause_seconds_bucket", r#"gc="young", le="1.0""#, 60),
    ("jvm_gc_pause_seconds_bucket", r#"gc="young", le="+Inf""#, 60),
    ("jvm_gc_pause_seconds_count", r#"gc="young""#, 60),
    ("jvm_gc_pause_seconds_sum", r#"gc="young""#, 3),
    ("jvm_gc_causes_total", r#"cause="unknown""#, 60),
    ("jvm_heap_allocated_bytes_total", "", 600),
    ("jvm_cpu_throttled_seconds_total", "", 3),
    ("jvm_compilation_time_seconds_total", "", 3),
    ("jvm_thread_pool_cpu_seconds_total", r#"pool="worker""#, 30),
    ("jvm_thread_pool_allocated_bytes_total", r#"pool="worker""#, 600),
];

/// Every counter's value at minute 0.
const PAST: i64 = 1_000_000;
/// The minute of the restarted jvmtap's first sample. Samples are a minute apart.
const RESTART: i64 = 20;
const LAST_MINUTE: i64 = 30;
/// The minutes at which a query's window, of at most 5 minutes, can hold the restart.
const MAY_BE_ABSENT: RangeInclusive<i64> = RESTART..=RESTART + 4;

#[derive(Clone, Copy)]
enum Watch {
    Unbroken,
    /// By a jvmtap too old to have the gauge.
    WithoutGauge,
    /// The estimated counters come back off by this many minutes' worth.
    Restarted {
        shift: i64,
    },
}

/// Each JVM's name, and how it is watched. The first is the reference.
const JVMS: [(&str, Watch); 4] = [
    ("unbroken", Watch::Unbroken),
    ("old", Watch::WithoutGauge),
    ("lower", Watch::Restarted { shift: -2 }),
    ("higher", Watch::Restarted { shift: 20 }),
];

/// A series for promtool that starts at `PAST`, grows steadily, and moves by `jump` at the restart.
fn series(name: &str, labels: &str, per_minute: i64, jump: i64) -> Value {
    let value = |minute| PAST + minute * per_minute + if minute >= RESTART { jump } else { 0 };
    let values: Vec<_> = (0..=LAST_MINUTE).map(|minute| value(minute).to_string()).collect();
    json!({ "series": format!("{name}{{{labels}}}"), "values": values.join(" ") })
}

fn series_of_jvm(labels: &str, watch: Watch) -> Vec<Value> {
    let (gauge_jump, shift) = match watch {
        Watch::Unbroken => (Some(0), 0),
        Watch::WithoutGauge => (None, 0),
        Watch::Restarted { shift } => (Some(1), shift),
    };
    let mut all = vec![series("process_cpu_seconds_total", labels, 60, 0)];
    all.extend(gauge_jump.map(|jump| series("jvmtap_watch_start_time_seconds", labels, 0, jump)));
    for (name, own_labels, per_minute) in ESTIMATED {
        all.push(series(name, &format!("{labels}, {own_labels}"), per_minute, shift * per_minute));
    }
    all
}

/// The panels' queries that use an estimated counter.
fn queries() -> Vec<String> {
    let mut queries = Vec::new();
    for dashboard in DASHBOARDS.map(|json| serde_json::from_str::<Value>(json).unwrap()) {
        let panels = dashboard["panels"].as_array().unwrap();
        let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
        queries.extend(targets.map(|target| target["expr"].as_str().unwrap().to_owned()));
    }
    queries.retain(|query| ESTIMATED.iter().any(|(name, ..)| query.contains(name)));
    queries
}

/// A query's result for one JVM as a single number, on a dashboard whose time range holds the restart.
fn figure(query: &str, jvm: &str) -> String {
    let variables = [
        ("$jvm", jvm),
        ("$service_name", ".*"),
        ("$namespace", ".*"),
        ("$pod", ".*"),
        ("$instance", "host"),
        ("$pid", "7"),
        ("$__rate_interval", "4m"),
        ("$__range", "1h"),
    ];
    let query = variables.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
    format!("sum({query})")
}

/// promtool's checks of one query, at each minute from just before the restart.
fn checks(query: &str) -> Vec<Value> {
    let reference = figure(query, JVMS[0].0);
    let mut checks = Vec::new();
    for (jvm, watch) in JVMS {
        let figure = figure(query, jvm);
        for minute in RESTART - 1..=LAST_MINUTE {
            let may_be_absent = matches!(watch, Watch::Restarted { .. }) && MAY_BE_ABSENT.contains(&minute);
            let is_right = format!("abs({figure} - {reference}) < bool 1e-6");
            let expr = if may_be_absent { format!("{is_right} or vector(1)") } else { is_right };
            checks.push(json!({ "eval_time": format!("{minute}m"), "expr": expr, "exp_samples": [{ "value": 1 }] }));
        }
    }
    checks
}

#[test]
fn no_panel_spikes_or_stays_empty_after_a_restart() {
    let Some(promtool) = needs::tool("promtool") else { return };
    let queries = queries();
    for (name, ..) in ESTIMATED {
        assert!(queries.iter().any(|query| query.contains(name)), "no query uses {name}");
    }
    let checks: Vec<_> = queries.iter().flat_map(|query| checks(query)).collect();

    let tests = ["", r#", namespace="shop", pod="shop-0", container="app""#].map(|pod_labels| {
        let labels = |jvm| format!(r#"jvm="{jvm}", pid="7", instance="host"{pod_labels}"#);
        let series: Vec<_> = JVMS.iter().flat_map(|&(jvm, watch)| series_of_jvm(&labels(jvm), watch)).collect();
        json!({ "interval": "1m", "input_series": series, "promql_expr_test": checks })
    });
    let folder = scratch();
    // JSON is YAML too.
    fs::write(folder.path().join("cases.yaml"), json!({ "tests": tests }).to_string()).unwrap();
    run(command(promtool).current_dir(&folder).args(["test", "rules", "cases.yaml"]));
}
