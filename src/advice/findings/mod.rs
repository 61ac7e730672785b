//! What is wrong with a JVM's heap or its settings. Each check gives a finding, with its evidence and an action, or none.

mod causes;
mod heap_size;
mod limits;
#[cfg(test)]
mod tests;

use super::evidence::Evidence;
use crate::model::advice::{Finding, Summary};
use crate::model::snapshot::Snapshot;

/// GC is costly from this many cores, if they are also this part of the JVM's CPU.
const COSTLY_CORES: f64 = 0.05;
const COSTLY_SHARE: f64 = 0.10;

/// The most urgent first. Those about limits need no `evidence`.
pub fn all(jvm: &Snapshot, evidence: Option<&Evidence>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(spaces) = &jvm.spaces {
        findings.extend(limits::CHECKS.iter().filter_map(|check| check(jvm, spaces)));
    }
    if let Some(evidence) = evidence {
        findings.extend(heap_size::CHECKS.iter().chain(&causes::CHECKS).filter_map(|check| check(jvm, evidence)));
    }
    findings.sort_by_key(|finding| finding.code);
    findings
}

type Check = fn(&Snapshot, &Evidence) -> Option<Finding>;

fn is_costly(summary: &Summary) -> bool {
    summary.gc_cores >= COSTLY_CORES && summary.gc_cores >= COSTLY_SHARE * summary.cores
}

/// "GC uses 0.31 cores, 42% of the JVM's CPU".
fn cost_of_gc(summary: &Summary) -> String {
    let share = (summary.gc_cores / summary.cores.max(f64::MIN_POSITIVE)).min(1.0);
    format!("GC uses {:.2} cores, {:.0}% of the JVM's CPU", summary.gc_cores, share * 100.0)
}

/// A time in one unit, since no more is known of it.
pub fn roughly(seconds: f64) -> String {
    const DAY: f64 = 86_400.0;
    if seconds > 365.0 * DAY {
        return "over a year".to_owned();
    }
    let units = [(DAY, "days"), (3_600.0, "hours"), (60.0, "minutes")];
    let (length, name) = units.into_iter().find(|(length, _)| seconds >= 2.0 * length).unwrap_or((1.0, "s"));
    format!("{} {name}", (seconds / length).round().max(1.0))
}

/// A command about this JVM, such as "`jvmtap classes 4711`".
fn command(name: &str, jvm: &Snapshot) -> String {
    format!("`jvmtap {name} {}`", jvm.identity.pid().map_or("PID".to_owned(), |pid| pid.to_string()))
}
