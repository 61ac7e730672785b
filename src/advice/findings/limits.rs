//! Whether the JVM's settings suit its container.

use crate::advice::container::{self, as_quantity};
use crate::model::advice::{Code, Finding};
use crate::model::snapshot::Snapshot;
use crate::model::spaces::{Collector, Spaces};
use crate::size::{MIB, as_flag_value, for_people};

type Check = fn(&Snapshot, &Spaces) -> Option<Finding>;

pub const CHECKS: [Check; 4] = [heap_exceeds_container, too_many_gc_threads, default_heap_share, serial_by_default];

/// The default heap is a quarter of the container. HotSpot rounds it, and a small container gets a larger part.
const DEFAULT_SHARE: std::ops::Range<f64> = 0.23..0.27;
/// The largest part of a container that is advised for the heap.
const MOST_PERCENT: u64 = 75;
/// HotSpot chooses Serial with less memory than this, or with one processor.
const SERVER_CLASS_MEMORY: u64 = 1792 * MIB;

fn heap_exceeds_container(jvm: &Snapshot, spaces: &Spaces) -> Option<Finding> {
    let (limit, outside) = (jvm.cgroup.memory_limit_bytes?, container::outside_heap(jvm, spaces));
    if spaces.reserved.saturating_add(outside) <= limit {
        return None;
    }
    let raise =
        format!("the container's memory limit to {}", as_quantity(container::limit_for(spaces.reserved, jvm, spaces)));
    let leaves_room = |heap: &u64| jvm.live_bytes.is_none_or(|live| *heap >= live.saturating_mul(2));
    Some(Finding {
        code: Code::HeapExceedsContainer,
        evidence: format!(
            "The heap may grow to {}, and at least {} is in use outside it, in a container of {}. The kernel would \
            kill the JVM before its heap is full.",
            for_people(spaces.reserved as f64),
            for_people(outside as f64),
            for_people(limit as f64),
        ),
        action: match container::heap_for(limit, jvm, spaces).filter(leaves_room) {
            Some(heap) => format!("Set -Xmx{}, with no larger -Xms, or raise {raise}.", as_flag_value(heap)),
            None => format!("Raise {raise}."),
        },
    })
}

fn too_many_gc_threads(jvm: &Snapshot, spaces: &Spaces) -> Option<Finding> {
    let (limit, threads) = (jvm.cgroup.limit_cores?, jvm.gc_threads?);
    let allowed = limit.ceil().max(1.0) as usize;
    let (workers, flags) = match spaces.collector {
        Collector::Zgc | Collector::Shenandoah => {
            // Generational ZGC has a set of workers for each generation.
            let sets = if spaces.young.is_some() { 2 } else { 1 };
            (threads.concurrent_workers / sets, format!("-XX:ParallelGCThreads={allowed} -XX:ConcGCThreads={allowed}"))
        }
        _ => (threads.pause_workers, format!("-XX:ParallelGCThreads={allowed}")),
    };
    (workers > allowed).then(|| Finding {
        code: Code::GcThreadsExceedCpuLimit,
        evidence: format!(
            "{} has {workers} worker threads under a CPU limit of {limit:.2} cores. They spend the quota in a burst, and \
            then every thread waits.",
            spaces.collector.name()
        ),
        action: format!("Set {flags}, or raise the CPU limit to {workers}."),
    })
}

fn default_heap_share(jvm: &Snapshot, spaces: &Spaces) -> Option<Finding> {
    let limit = jvm.cgroup.memory_limit_bytes.filter(|_| jvm.heap_options.default_max_heap)?;
    if !DEFAULT_SHARE.contains(&(spaces.reserved as f64 / limit as f64)) {
        return None;
    }
    let percent = (container::heap_for(limit, jvm, spaces)? as f64 / limit as f64 * 100.0) as u64;
    let percent = (percent - percent % 5).min(MOST_PERCENT);
    // With less, the rest of the container is in use after all.
    (percent > 30).then(|| Finding {
        code: Code::DefaultHeapShare,
        evidence: format!(
            "No option sets the heap's size, so it is {} in a container of {}.",
            for_people(spaces.reserved as f64),
            for_people(limit as f64)
        ),
        action: format!(
            "Set -XX:MaxRAMPercentage={percent}.0 to use the memory. If the heap is ample, set -Xmx{} and lower the \
            limit to {}.",
            as_flag_value(spaces.reserved),
            as_quantity(container::limit_for(spaces.reserved, jvm, spaces)),
        ),
    })
}

fn serial_by_default(jvm: &Snapshot, spaces: &Spaces) -> Option<Finding> {
    if spaces.collector != Collector::Serial || !jvm.heap_options.default_collector {
        return None;
    }
    let little_memory = jvm.cgroup.memory_limit_bytes.filter(|&limit| limit < SERVER_CLASS_MEMORY);
    let has_one_processor = jvm.processors == Some(1) || jvm.cgroup.limit_cores.is_some_and(|cores| cores <= 1.0);
    let reason = match little_memory {
        _ if has_one_processor => "it has one processor".to_owned(),
        Some(limit) => format!("its {} of memory is under 1792 MiB", for_people(limit as f64)),
        None => return None,
    };
    Some(Finding {
        code: Code::SerialByDefault,
        evidence: format!(
            "No option chooses a collector, and the JVM fell back to Serial because {reason}. In a larger container \
            it would run another."
        ),
        action: "Choose one. -XX:+UseSerialGC costs least CPU in a small heap; -XX:+UseG1GC shortens the long pauses \
            of full collections. `jvmtap tune` compares them on a job."
            .to_owned(),
    })
}
