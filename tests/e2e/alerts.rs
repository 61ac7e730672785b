//! The alert rules on made-up series (tests/rules), and their settings.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{command, needs, run, scratch};

const RULES: &str = include_str!("../../deploy/prometheus/rules.yaml");

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn case_files() -> Vec<PathBuf> {
    in_repository("tests/rules").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The rules with these of the chart's values, as for `helm --set`.
pub fn render(values: &[&str]) -> String {
    run(command(in_repository("scripts/render-rules")).args(["--set", &values.join(",")]))
}

#[test]
fn the_rules_pass_their_cases() {
    let Some(promtool) = needs::tool("promtool") else { return };
    run(command(promtool).args(["test", "rules"]).args(case_files()));
}

#[test]
fn every_alert_has_a_firing_case_a_silent_case_and_a_runbook_section() {
    let cases: String = case_files().iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let names: Vec<_> = RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!names.is_empty());
    for name in names {
        let firing = Regex::new(&format!(r"alertname: {name}\s+exp_alerts:\s+- ")).unwrap();
        assert!(firing.is_match(&cases), "{name} has no firing case");
        assert!(cases.contains(&format!("alertname: {name}, exp_alerts: []")), "{name} has no silent case");
        assert!(include_str!("../../docs/runbook.md").contains(&format!("\n## {name}\n")), "{name} has no section");
        assert!(RULES.contains(&format!("runbook.md#{}\"", name.to_lowercase())), "{name} has no link");
    }
}

#[test]
fn values_reach_the_rules() {
    let (Some(promtool), Some(_)) = (needs::tool("promtool"), needs::tool("helm")) else { return };
    let rules = render(&[
        "alerts.runbookUrl=https://wiki.example/runbook",
        "alerts.labels.team=shop",
        "alerts.window=7m",
        "alerts.gcPausesLong.seconds=5",
        "alerts.gcSpiral.enabled=false",
    ]);
    // An alert finds itself in ALERTS only if it ignores the labels that it adds.
    assert!(rules.contains("ignoring (alertname, alertstate, severity, team) ALERTS"), "{rules}");
    for expected in ["https://wiki.example/runbook#jvmgcthrottled", "team: shop", "[7m]", r#"le=~"5|5.0""#] {
        assert!(rules.contains(expected), "no {expected} in\n{rules}");
    }
    assert!(!rules.contains("JvmGcSpiral") && !rules.contains("[5m]"), "{rules}");
    let folder = scratch();
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    run(command(promtool).current_dir(&folder).args(["check", "rules", "rules.yaml"]));
}
