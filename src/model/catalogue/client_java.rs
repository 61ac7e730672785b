//! The families of Prometheus client_java 1.x, so that existing JVM dashboards keep working.

use super::Kind::{Counter, Gauge, Info, Summary};
use super::{Metric, Points, Value};
use crate::model::reading::{BufferPool, MemoryPool, MemoryUsage};
use crate::model::seconds;
use crate::model::snapshot::Snapshot;

fn areas(jvm: &Snapshot, out: &mut Points, figure: fn(&MemoryUsage) -> Option<u64>) {
    if let Some(beans) = &jvm.beans {
        out.count(&["heap"], figure(&beans.heap));
        out.count(&["nonheap"], figure(&beans.non_heap));
    }
}

fn pools(jvm: &Snapshot, out: &mut Points, figure: fn(&MemoryPool) -> Option<u64>) {
    for pool in jvm.beans.iter().flat_map(|beans| &beans.pools) {
        out.count(&[&pool.name], figure(pool));
    }
}

fn buffers(jvm: &Snapshot, out: &mut Points, figure: fn(&BufferPool) -> Option<u64>) {
    for pool in jvm.beans.iter().flat_map(|beans| &beans.buffers) {
        out.count(&[&pool.name], figure(pool));
    }
}

pub const METRICS: &[Metric<Snapshot>] = &[
    Metric::new(
        Gauge,
        "jvm_memory_used_bytes",
        &["area"],
        "Used bytes of the heap and of non-heap memory.",
        |jvm, out| areas(jvm, out, |area| area.used),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_committed_bytes",
        &["area"],
        "Committed bytes of the heap and of non-heap memory.",
        |jvm, out| areas(jvm, out, |area| area.committed),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_max_bytes",
        &["area"],
        "Maximum bytes of the heap and of non-heap memory.",
        |jvm, out| areas(jvm, out, |area| area.max),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_init_bytes",
        &["area"],
        "Initial bytes of the heap and of non-heap memory.",
        |jvm, out| areas(jvm, out, |area| area.init),
    ),
    Metric::new(Gauge, "jvm_memory_pool_used_bytes", &["pool"], "Used bytes of a memory pool.", |jvm, out| {
        pools(jvm, out, |pool| pool.usage.used)
    }),
    Metric::new(
        Gauge,
        "jvm_memory_pool_committed_bytes",
        &["pool"],
        "Committed bytes of a memory pool.",
        |jvm, out| pools(jvm, out, |pool| pool.usage.committed),
    ),
    Metric::new(Gauge, "jvm_memory_pool_max_bytes", &["pool"], "Maximum bytes of a memory pool.", |jvm, out| {
        pools(jvm, out, |pool| pool.usage.max)
    }),
    Metric::new(Gauge, "jvm_memory_pool_init_bytes", &["pool"], "Initial bytes of a memory pool.", |jvm, out| {
        pools(jvm, out, |pool| pool.usage.init)
    }),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_used_bytes",
        &["pool"],
        "Used bytes of a memory pool after its last collection.",
        |jvm, out| pools(jvm, out, |pool| pool.after_collection.used),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_committed_bytes",
        &["pool"],
        "Committed bytes of a memory pool after its last collection.",
        |jvm, out| pools(jvm, out, |pool| pool.after_collection.committed),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_max_bytes",
        &["pool"],
        "Maximum bytes of a memory pool after its last collection.",
        |jvm, out| pools(jvm, out, |pool| pool.after_collection.max),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_init_bytes",
        &["pool"],
        "Initial bytes of a memory pool after its last collection.",
        |jvm, out| pools(jvm, out, |pool| pool.after_collection.init),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_objects_pending_finalization",
        &[],
        "Objects that wait for their finalizer.",
        |jvm, out| out.count(&[], jvm.beans.as_ref().and_then(|beans| beans.pending_finalization)),
    ),
    Metric::new(Gauge, "jvm_buffer_pool_used_bytes", &["pool"], "Memory that a buffer pool uses.", |jvm, out| {
        buffers(jvm, out, |pool| pool.used)
    }),
    Metric::new(Gauge, "jvm_buffer_pool_capacity_bytes", &["pool"], "Capacity of a pool's buffers.", |jvm, out| {
        buffers(jvm, out, |pool| pool.capacity)
    }),
    Metric::new(Gauge, "jvm_buffer_pool_used_buffers", &["pool"], "Buffers in a pool.", |jvm, out| {
        buffers(jvm, out, |pool| pool.count)
    }),
    Metric::new(
        Summary,
        "jvm_gc_collection_seconds",
        &["gc"],
        "Collections and their time as each collector bean reports them, concurrent cycles included.",
        |jvm, out| {
            for totals in jvm.beans.iter().flat_map(|beans| &beans.collectors) {
                out.push(&[&totals.name], Value::Summary { count: totals.count, sum: seconds(totals.time) });
            }
        },
    ),
    Metric::new(Gauge, "jvm_threads_current", &[], "Live Java threads.", |jvm, out| {
        out.count(&[], jvm.activity.threads_live)
    }),
    Metric::new(Gauge, "jvm_threads_daemon", &[], "Live daemon threads.", |jvm, out| {
        out.count(&[], jvm.activity.threads_daemon)
    }),
    Metric::new(Gauge, "jvm_threads_peak", &[], "The most threads that were alive at once.", |jvm, out| {
        out.count(&[], jvm.activity.threads_peak)
    }),
    Metric::new(Counter, "jvm_threads_started_total", &[], "Java threads started.", |jvm, out| {
        out.count(&[], jvm.activity.threads_started)
    }),
    Metric::new(Gauge, "jvm_threads_state", &["state"], "Java threads by state.", |jvm, out| {
        for (state, count) in jvm.threads.states.iter().flatten() {
            out.count(&[state.name()], *count);
        }
    }),
    Metric::new(Gauge, "jvm_classes_currently_loaded", &[], "Classes that are loaded now.", |jvm, out| {
        out.count(&[], jvm.activity.classes_current())
    }),
    Metric::new(Counter, "jvm_classes_loaded_total", &[], "Classes loaded.", |jvm, out| {
        out.count(&[], jvm.activity.classes_loaded)
    }),
    Metric::new(Counter, "jvm_classes_unloaded_total", &[], "Classes unloaded.", |jvm, out| {
        out.count(&[], jvm.activity.classes_unloaded)
    }),
    Metric::new(
        Counter,
        "jvm_compilation_time_seconds_total",
        &[],
        "Wall time spent in JIT compilation.",
        |jvm, out| out.time(&[], jvm.activity.compilation_time),
    ),
    Metric::new(
        Info,
        "jvm_runtime_info",
        &["runtime", "vendor", "version"],
        "The JVM's name, vendor and version.",
        |jvm, out| {
            if let Some(runtime) = &jvm.runtime {
                out.count(&[&runtime.name, &runtime.vendor, &runtime.version], 1);
            }
        },
    ),
    Metric::new(
        Gauge,
        "process_start_time_seconds",
        &[],
        "When the process started, in seconds since the epoch.",
        |jvm, out| out.number(&[], jvm.identity.start_time),
    ),
    Metric::new(Gauge, "process_resident_memory_bytes", &[], "Resident memory of the process.", |jvm, out| {
        out.count(&[], jvm.process.resident_bytes)
    }),
    Metric::new(Gauge, "process_virtual_memory_bytes", &[], "Virtual memory of the process.", |jvm, out| {
        out.count(&[], jvm.process.virtual_bytes)
    }),
    Metric::new(Gauge, "process_open_fds", &[], "Open file descriptors of the process.", |jvm, out| {
        out.count(&[], jvm.process.open_fds)
    }),
    Metric::new(Gauge, "process_max_fds", &[], "The limit on file descriptors of the process.", |jvm, out| {
        out.count(&[], jvm.process.max_fds)
    }),
];
