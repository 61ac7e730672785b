//! Which collector names stand for stop-the-world pauses. A name that is not known here is never counted as one.

use super::reading::{CollectorCounters, CollectorTotals, Counters};
use super::{MILLISECOND, Nanos};

/// The JDK that brought the bean "G1 Concurrent GC". The counters had its pauses earlier.
const FIRST_WITH_G1_CYCLE_BEAN: u32 = 20;

/// The `gc` label, which is the bean's name where there is one, and the names in the counters file.
const COUNTER_NAMES: [(&str, &[&str]); 13] = [
    ("Copy", &["Copy", "Serial young collection pauses"]),
    ("MarkSweepCompact", &["MSC", "Serial full collection pauses"]),
    ("PS Scavenge", &["PSScavenge", "Parallel young collection pauses"]),
    ("PS MarkSweep", &["PSParallelCompact", "PSMarkSweep", "Parallel full collection pauses"]),
    ("ParNew", &["PCopy"]),
    ("CMS Pauses", &["CMS", "CMS full collection pauses"]),
    ("CMS Mark Pauses", &["CMS stop-the-world phases", "CMS concurrent cycle pauses"]),
    ("G1 Young Generation", &["G1 incremental collections", "G1 young collection pauses"]),
    ("G1 Old Generation", &["G1 stop-the-world full collections", "G1 full collection pauses"]),
    ("G1 Concurrent GC", &["G1 stop-the-world phases", "G1 concurrent cycle pauses"]),
    ("ZGC Pauses", &["Z concurrent cycle pauses"]),
    ("ZGC Minor Pauses", &["ZGC minor collection pauses"]),
    ("ZGC Major Pauses", &["ZGC major collection pauses"]),
];

/// The collectors with their labels, or `None` if the file cannot serve: Shenandoah's counters include concurrent
/// work, and ZGC on JDK 11 has none.
pub fn pause_counters(counters: &Counters) -> Option<Vec<(&'static str, CollectorCounters)>> {
    let label = |name: &str| COUNTER_NAMES.iter().find(|(_, names)| names.contains(&name)).map(|(label, _)| *label);
    let labelled = counters.collectors.iter().map(|collector| Some((label(&collector.name)?, collector.clone())));
    labelled.collect::<Option<Vec<_>>>().filter(|collectors| !collectors.is_empty())
}

/// The label of a bean whose collections are all pauses.
pub fn pause_bean(name: &str) -> Option<&'static str> {
    COUNTER_NAMES.iter().map(|(label, _)| *label).chain(["Shenandoah Pauses"]).find(|label| *label == name)
}

/// The label, count and time of each collector whose collections are all pauses.
pub fn pause_totals(collectors: &[CollectorTotals]) -> impl Iterator<Item = (&'static str, u64, Nanos)> {
    collectors.iter().filter_map(|totals| Some((pause_bean(&totals.name)?, totals.count, totals.time)))
}

/// Whether each pause with this label is a young or a full collection, and so has a cause of its own.
pub fn is_whole_collection(label: &str) -> bool {
    !label.starts_with("ZGC") && !matches!(label, "G1 Concurrent GC" | "CMS Mark Pauses" | "Shenandoah Pauses")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PauseKind {
    Young,
    Full,
    /// A step in a concurrent cycle of G1's or CMS's old generation.
    Marking,
    Other,
}

pub fn kind(label: &str) -> PauseKind {
    match label {
        "Copy" | "PS Scavenge" | "ParNew" | "G1 Young Generation" => PauseKind::Young,
        "MarkSweepCompact" | "PS MarkSweep" | "CMS Pauses" | "G1 Old Generation" => PauseKind::Full,
        "G1 Concurrent GC" | "CMS Mark Pauses" => PauseKind::Marking,
        _ => PauseKind::Other,
    }
}

/// What the JVM's notifications call a pause with this label.
pub fn action(label: &str) -> &'static str {
    match kind(label) {
        PauseKind::Young => "end of minor GC",
        PauseKind::Full => "end of major GC",
        PauseKind::Marking => "end of concurrent GC pause",
        PauseKind::Other => "end of GC pause",
    }
}

/// The totals that the collectors' beans would give, for the beans that count what the counters do.
pub fn as_bean_totals(collectors: &[(&'static str, CollectorCounters)], feature_release: u32) -> Vec<CollectorTotals> {
    let is_bean = |label: &str| {
        !label.starts_with("CMS") && (feature_release >= FIRST_WITH_G1_CYCLE_BEAN || label != "G1 Concurrent GC")
    };
    let totals = |(label, counters): &(&str, CollectorCounters)| CollectorTotals {
        name: (*label).into(),
        count: counters.finished(),
        time: counters.time - counters.time % MILLISECOND,
    };
    collectors.iter().filter(|(label, _)| is_bean(label)).map(totals).collect()
}

/// Whether a bean's notifications are of concurrent cycles.
pub fn is_cycle_bean(name: &str) -> bool {
    matches!(
        name,
        "ZGC" | "ZGC Cycles" | "ZGC Minor Cycles" | "ZGC Major Cycles" | "Shenandoah Cycles" | "ConcurrentMarkSweep"
    )
}

/// Whether a source with only these labels is blind to some pauses: to Remark and Cleanup on G1, or to those of
/// CMS's old generation.
pub fn misses_pauses(labels: &[&str]) -> bool {
    let has = |label: &str| labels.contains(&label);
    let young_only = (has("ParNew") || has("Copy")) && !has("CMS Pauses") && !has("MarkSweepCompact");
    young_only || (has("G1 Young Generation") && !has("G1 Concurrent GC"))
}

#[test]
fn cycles_and_unknown_beans_are_no_pauses() {
    for name in ["ZGC", "ZGC Major Cycles", "Shenandoah Cycles", "ConcurrentMarkSweep", "Novel Pauses"] {
        assert_eq!(pause_bean(name), None);
    }
}
