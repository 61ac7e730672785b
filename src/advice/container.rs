//! How much memory a JVM needs beside its heap.

use crate::model::snapshot::Snapshot;
use crate::model::spaces::{Collector, Spaces};
use crate::size::MIB;

/// What even a small JVM uses outside its heap, for classes, code and threads.
const LEAST_OUTSIDE_HEAP: u64 = 32 * MIB;
/// What a new limit allows: for the collector's own tables, and for growth outside the heap.
const HEAP_FACTOR: f64 = 1.05;
const OUTSIDE_FACTOR: f64 = 1.25;
const LEAST_ALLOWED_OUTSIDE: u64 = 128 * MIB;
const LIMIT_STEP: u64 = 32 * MIB;

/// The memory in use outside the heap. It reads low while committed parts of the heap have never been touched.
pub fn outside_heap(jvm: &Snapshot, spaces: &Spaces) -> u64 {
    let in_container = jvm.cgroup.memory_limit_bytes.and(jvm.cgroup.unreclaimable_bytes);
    // ZGC without generations maps its heap three times, and resident memory counts each.
    let is_mapped_once = spaces.collector != Collector::Zgc || spaces.young.is_some();
    let used = in_container.or(jvm.process.resident_bytes.filter(|_| is_mapped_once));
    used.unwrap_or(0).saturating_sub(spaces.committed()).max(LEAST_OUTSIDE_HEAP)
}

/// The container memory limit for a heap of this size.
pub fn limit_for(heap_bytes: u64, jvm: &Snapshot, spaces: &Spaces) -> u64 {
    let needed = (heap_bytes as f64 * HEAP_FACTOR + allowed_outside(jvm, spaces)) as u64;
    needed.div_ceil(LIMIT_STEP).saturating_mul(LIMIT_STEP)
}

/// The largest heap for a container of this size. `None` if there is room for none.
pub fn heap_for(limit_bytes: u64, jvm: &Snapshot, spaces: &Spaces) -> Option<u64> {
    let heap = ((limit_bytes as f64 - allowed_outside(jvm, spaces)) / HEAP_FACTOR) as u64;
    Some(heap - heap % LIMIT_STEP).filter(|&heap| heap > 0)
}

/// A limit as Kubernetes writes it.
pub fn as_quantity(limit_bytes: u64) -> String {
    format!("{}Mi", limit_bytes.div_ceil(MIB))
}

fn allowed_outside(jvm: &Snapshot, spaces: &Spaces) -> f64 {
    outside_heap(jvm, spaces).max(LEAST_ALLOWED_OUTSIDE) as f64 * OUTSIDE_FACTOR
}
