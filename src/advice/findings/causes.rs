//! What sets off the collections.

use super::{Check, Found, command, cost_of_gc, limits, roughly, round_up};
use crate::advice::evidence::Evidence;
use crate::advice::recommendation::Change;
use crate::advice::window::Window;
use crate::history::entry::{self, Gauge, Total};
use crate::model::advice::Code;
use crate::model::spaces::Collector;
use crate::model::threads::pools::{OTHER, UNATTRIBUTED};
use crate::size::{MIB, as_flag_value, for_people};

pub const CHECKS: [Check; 4] = [explicit, metadata, humongous, high_allocation];

/// The fewest collections with a cause that make a finding. RMI asks for one an hour, and Spring Boot's start has three
/// or four for metadata.
const LEAST_EXPLICIT: f64 = 2.0;
const LEAST_METADATA: f64 = 3.0;
const LEAST_METADATA_WITH_START: f64 = 6.0;
const LEAST_HUMONGOUS: f64 = 3.0;
/// Humongous objects must also set off this part of all collections.
const HUMONGOUS_SHARE: f64 = 0.05;
/// Direct buffers from this part of their limit make the JVM call `System.gc()` itself.
const DIRECT_BUFFERS_FULL: f64 = 0.5;
/// The least `-XX:MetaspaceSize` that is advised.
const LEAST_METASPACE_THRESHOLD: u64 = 256 * MIB;
/// Allocation is high from this much a second for each core that the JVM uses, or from less where GC is costly.
const HIGH_BYTES_PER_CORE: f64 = 500.0 * MIB as f64;
const HIGH_BYTES_WHERE_COSTLY: f64 = 200.0 * MIB as f64;
const NOTABLE_ROUTE_SHARE: f64 = 0.05;

/// "At least 12 of 40 collections in 30 s". Some causes are missed.
fn share_of_collections(window: &Window, cause: Total) -> String {
    let (count, time) = (window.sum(cause), roughly(window.sum(Total::Time)));
    format!("At least {count:.0} of {:.0} collections in {time}", window.collections().max(count))
}

fn explicit(evidence: &Evidence<'_>) -> Option<Found> {
    let window =
        evidence.load.map(|load| load.window).filter(|window| window.sum(Total::Explicit) >= LEAST_EXPLICIT)?;
    let (share, cost) = (share_of_collections(&window, Total::Explicit), cost_of_gc(&evidence.summary?));
    let found =
        |action: &str| Found::new(Code::ExplicitCollections, format!("{share} were for System.gc(). {cost}."), action);
    let direct_limit = evidence.jvm.direct_buffers.and_then(|buffers| buffers.limit).map(|limit| limit as f64);
    let direct = evidence.peak(Gauge::DirectBuffers);
    Some(match (direct_limit.filter(|limit| direct >= DIRECT_BUFFERS_FULL * limit), evidence.spaces.collector) {
        (Some(limit), _) => found(&format!(
            "Direct buffers take up to {} of their limit of {}, and the JVM collects to free them. Reuse buffers, or \
            raise -XX:MaxDirectMemorySize. Do not disable these collections.",
            for_people(direct),
            for_people(limit)
        )),
        (None, Collector::G1 | Collector::Cms) if !evidence.jvm.heap_options.explicit_gc_is_concurrent => {
            let flag = "-XX:+ExplicitGCInvokesConcurrent";
            found(&format!("Remove the call. If it is a library's, add {flag}, which shortens its pause."))
                .asking([Change::Flag(flag.to_owned(), 0)])
        }
        (None, _) => found(
            "Remove the call. If it is a library's, add -XX:+DisableExplicitGC, unless the JVM relies on collections \
            to free direct buffers.",
        ),
    })
}

/// At metaspace's limit every class sets off a collection, and the finding about that limit has the remedy.
fn metadata(evidence: &Evidence<'_>) -> Option<Found> {
    let has_start = entry::most(evidence.stretch.entries, Gauge::WarmingUp) > Some(0.0);
    let least = if has_start { LEAST_METADATA_WITH_START } else { LEAST_METADATA };
    let window = evidence.load.map(|load| load.window).filter(|window| window.sum(Total::Metadata) >= least)?;
    if limits::full_metaspace(evidence).is_some() {
        return None;
    }
    let text = format!(
        "{} had the cause Metadata GC Threshold. Meanwhile {:.0} classes were loaded, and {:.0} unloaded.",
        share_of_collections(&window, Total::Metadata),
        window.sum(Total::ClassesLoaded),
        window.sum(Total::ClassesUnloaded),
    );
    let cache = "If classes keep being loaded, find the code that generates them, and cache them.";
    let (used, limit) = (evidence.peak(Gauge::Metaspace), evidence.jvm.metaspace.and_then(|area| area.limit));
    let threshold = round_up(1.5 * used).max(LEAST_METASPACE_THRESHOLD);
    let is_in_vain = evidence.jvm.heap_options.metaspace_threshold >= Some(LEAST_METASPACE_THRESHOLD)
        || limit.is_some_and(|limit| threshold > limit / 10 * 8);
    if is_in_vain {
        return Some(Found::new(Code::MetadataCollections, text, cache));
    }
    let flag = format!("-XX:MetaspaceSize={}", as_flag_value(threshold));
    let found = Found::new(Code::MetadataCollections, text, format!("Set {flag}. {cache}"));
    // Each class takes about as much again in native memory.
    Some(found.asking([Change::Flag(flag, 2 * threshold.saturating_sub(used as u64))]))
}

fn humongous(evidence: &Evidence<'_>) -> Option<Found> {
    let window = evidence.load?.window;
    (window.sum(Total::Humongous) >= LEAST_HUMONGOUS.max(HUMONGOUS_SHARE * window.collections())).then(|| {
        let share = share_of_collections(&window, Total::Humongous);
        let text = format!("{share} had the cause G1 Humongous Allocation: an object of half a region or more.");
        let action = format!(
            "Find the large arrays with {}, and split or reuse them. Or raise -XX:G1HeapRegionSize, to at most 32m, \
            until it is over twice their size.",
            command("allocations", evidence.jvm)
        );
        Found::new(Code::HumongousObjects, text, action)
    })
}

fn high_allocation(evidence: &Evidence<'_>) -> Option<Found> {
    let summary = evidence.summary?;
    let high = if summary.is_costly() { HIGH_BYTES_WHERE_COSTLY } else { HIGH_BYTES_PER_CORE };
    let allocation = summary.allocated_bytes_per_second.filter(|&rate| rate >= high * summary.cores.max(1.0))?;
    let pool = match &evidence.jvm.allocating_pool {
        Some((pool, _)) if &**pool == UNATTRIBUTED => ", most of it in short-lived threads".to_owned(),
        Some((pool, share)) if &**pool != OTHER => format!(", {:.0}% of it in the pool {pool}", share * 100.0),
        _ => String::new(),
    };
    let route = match &evidence.jvm.allocating_route {
        Some((route, share)) if *share >= NOTABLE_ROUTE_SHARE => {
            format!(" Traced requests to {route} take {:.0}% of it.", share * 100.0)
        }
        _ => String::new(),
    };
    let text = format!("The JVM allocates {} a second{pool}.{route} {}.", for_people(allocation), cost_of_gc(&summary));
    let action = format!("Run {} to see which methods allocate.", command("allocations", evidence.jvm));
    Some(Found::new(Code::HighAllocation, text, action))
}
