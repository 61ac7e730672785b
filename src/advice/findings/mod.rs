//! What is wrong with a JVM's heap or its settings. Each check gives a finding, with its evidence and an action, or none.

mod causes;
mod heap_size;
mod limits;
#[cfg(test)]
mod tests;

use super::evidence::Evidence;
use super::words::{cores, roughly};
use crate::model::advice::{Finding, Summary};
use crate::model::snapshot::Snapshot;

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

/// "GC uses 0.31 cores, 42% of the JVM's CPU".
fn cost_of_gc(summary: &Summary) -> String {
    let share = (summary.gc_cores / summary.cores.max(f64::MIN_POSITIVE)).min(1.0);
    format!("GC uses {} cores, {:.0}% of the JVM's CPU", cores(summary.gc_cores), share * 100.0)
}

/// A command about this JVM, such as "`jvmtap classes 4711`".
fn command(name: &str, jvm: &Snapshot) -> String {
    format!("`jvmtap {name} {}`", jvm.identity.pid().map_or("PID".to_owned(), |pid| pid.to_string()))
}
