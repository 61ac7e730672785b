//! The reference pages that are made from the catalogue and the list of reasons.

use std::collections::BTreeMap;

use super::catalogue::metric::Metric;
use super::catalogue::{DAEMON_METRICS, TARGET_METRICS};
use crate::problem::Reason;

fn table<S>(heading: &str, metrics: &[Metric<S>]) -> String {
    let row = |metric: &Metric<S>| {
        let labels: Vec<_> = metric.labels.iter().map(|label| format!("`{label}`")).collect();
        let kind = format!("{:?}", metric.kind).to_lowercase().replace("amount", "gauge");
        let otlp = metric.otlp.map(|(name, ..)| format!("`{name}`")).unwrap_or_default();
        format!("| `{}` | {kind} | {} | {} | {otlp} |\n", metric.name, labels.join(", "), metric.help)
    };
    let rows: String = metrics.iter().map(row).collect();
    format!("\n## {heading}\n\n| name | type | labels | meaning | in OTLP |\n|---|---|---|---|---|\n{rows}")
}

#[test]
fn docs_list_every_metric() {
    let of_targets: String = TARGET_METRICS.iter().map(|(heading, metrics)| table(heading, metrics)).collect();
    crate::generated_docs::check("metrics.md", &(of_targets + &table("jvmtap's own process", DAEMON_METRICS)));
}

#[test]
fn docs_list_every_reason() {
    let mut causes = BTreeMap::<&str, Vec<&str>>::new();
    for reason in Reason::ALL {
        let listed = causes.entry(reason.code()).or_default();
        // A special case of a listed cause has its own remedy, and tells the reader nothing more.
        if !listed.iter().any(|cause| reason.cause().starts_with(cause)) {
            listed.push(reason.cause());
        }
    }
    let rows: String =
        causes.iter().map(|(code, causes)| format!("| `{code}` | {} |\n", causes.join("; or "))).collect();
    crate::generated_docs::check("troubleshooting.md", &format!("\n| reason | cause |\n|---|---|\n{rows}"));
}
