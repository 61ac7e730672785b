//! The families of Prometheus client_java 1.x, so that existing JVM dashboards keep working.

use super::metric::{Metric, Points};
use crate::export::family::Kind::{Amount, Counter, Gauge, Info, Summary};
use crate::export::family::Value;
use crate::model::memory::{BufferPool, MemoryPool, MemoryUsage};
use crate::model::seconds;
use crate::model::snapshot::Snapshot;

fn areas(jvm: &Snapshot, out: &mut Points, figure: fn(&MemoryUsage) -> Option<u64>) {
    for (label, area) in [("heap", &jvm.heap), ("nonheap", &jvm.non_heap)] {
        out.count(&[label], area.as_ref().and_then(|area| figure(&area.usage)));
    }
}

/// The second value is `jvm.memory.type`, which only OTLP shows.
fn pools(jvm: &Snapshot, out: &mut Points, figure: fn(&MemoryPool) -> Option<u64>) {
    for (memory_type, area) in [("heap", &jvm.heap), ("non_heap", &jvm.non_heap)] {
        for pool in area.iter().flat_map(|area| &area.pools) {
            out.count(&[&pool.name, memory_type], figure(pool));
        }
    }
}

fn buffers(jvm: &Snapshot, out: &mut Points, figure: fn(&BufferPool) -> Option<u64>) {
    for pool in jvm.buffers.iter() {
        out.count(&[&pool.name], figure(pool));
    }
}

fn threads_by_state_and_daemon(jvm: &Snapshot, out: &mut Points) {
    for ((state, is_daemon), count) in &jvm.threads.daemon_states {
        out.count(&[state.name(), &is_daemon.map(|flag| flag.to_string()).unwrap_or_default()], *count);
    }
}

pub const METRICS: &[Metric<Snapshot>] = &[
    Metric::new(
        Gauge,
        "jvm_memory_used_bytes",
        &["area"],
        "Used bytes of the heap and of non-heap memory.",
        |jvm: &Snapshot, out| areas(jvm, out, |area| area.used),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_committed_bytes",
        &["area"],
        "Committed bytes of the heap and of non-heap memory.",
        |jvm: &Snapshot, out| areas(jvm, out, |area| area.committed),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_max_bytes",
        &["area"],
        "Maximum bytes of the heap and of non-heap memory.",
        |jvm: &Snapshot, out| areas(jvm, out, |area| area.max),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_init_bytes",
        &["area"],
        "Initial bytes of the heap and of non-heap memory.",
        |jvm: &Snapshot, out| areas(jvm, out, |area| area.init),
    ),
    Metric::new(
        Amount,
        "jvm_memory_pool_used_bytes",
        &["pool"],
        "Used bytes of a memory pool.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.usage.used),
    )
    .otlp("jvm.memory.used", "By", &["jvm.memory.pool.name", "jvm.memory.type"]),
    Metric::new(
        Amount,
        "jvm_memory_pool_committed_bytes",
        &["pool"],
        "Committed bytes of a memory pool.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.usage.committed),
    )
    .otlp("jvm.memory.committed", "By", &["jvm.memory.pool.name", "jvm.memory.type"]),
    Metric::new(
        Amount,
        "jvm_memory_pool_max_bytes",
        &["pool"],
        "Maximum bytes of a memory pool.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.usage.max),
    )
    .otlp("jvm.memory.limit", "By", &["jvm.memory.pool.name", "jvm.memory.type"]),
    Metric::new(
        Amount,
        "jvm_memory_pool_init_bytes",
        &["pool"],
        "Initial bytes of a memory pool.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.usage.init),
    )
    .otlp("jvm.memory.init", "By", &["jvm.memory.pool.name", "jvm.memory.type"]),
    Metric::new(
        Amount,
        "jvm_memory_pool_collection_used_bytes",
        &["pool"],
        "Used bytes of a memory pool after its last collection.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.after_collection.used),
    )
    .otlp("jvm.memory.used_after_last_gc", "By", &["jvm.memory.pool.name", "jvm.memory.type"]),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_committed_bytes",
        &["pool"],
        "Committed bytes of a memory pool after its last collection.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.after_collection.committed),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_max_bytes",
        &["pool"],
        "Maximum bytes of a memory pool after its last collection.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.after_collection.max),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_pool_collection_init_bytes",
        &["pool"],
        "Initial bytes of a memory pool after its last collection.",
        |jvm: &Snapshot, out| pools(jvm, out, |pool| pool.after_collection.init),
    ),
    Metric::new(
        Gauge,
        "jvm_memory_objects_pending_finalization",
        &[],
        "Objects that wait for their finalizer.",
        |jvm: &Snapshot, out| out.count(&[], jvm.pending_finalization),
    ),
    Metric::new(
        Amount,
        "jvm_buffer_pool_used_bytes",
        &["pool"],
        "Bytes that a pool of direct or mapped buffers uses.",
        |jvm: &Snapshot, out| buffers(jvm, out, |pool| pool.used),
    )
    .otlp("jvm.buffer.memory.used", "By", &["jvm.buffer.pool.name"]),
    Metric::new(
        Amount,
        "jvm_buffer_pool_capacity_bytes",
        &["pool"],
        "Total capacity, in bytes, of a pool of direct or mapped buffers.",
        |jvm: &Snapshot, out| buffers(jvm, out, |pool| pool.capacity),
    )
    .otlp("jvm.buffer.memory.limit", "By", &["jvm.buffer.pool.name"]),
    Metric::new(
        Amount,
        "jvm_buffer_pool_used_buffers",
        &["pool"],
        "Buffers in a pool of direct or mapped buffers.",
        |jvm: &Snapshot, out| buffers(jvm, out, |pool| pool.count),
    )
    .otlp("jvm.buffer.count", "{buffer}", &["jvm.buffer.pool.name"]),
    Metric::new(
        Summary,
        "jvm_gc_collection_seconds",
        &["gc"],
        "Collections and their time as each collector bean reports them, concurrent cycles included.",
        |jvm: &Snapshot, out| {
            for totals in jvm.collections.iter() {
                out.push(&[&totals.name], Value::Summary { count: totals.count, sum: seconds(totals.time) });
            }
        },
    ),
    Metric::new(Gauge, "jvm_threads_current", &[], "Live Java threads.", |jvm: &Snapshot, out| {
        out.count(&[], jvm.activity.threads_live)
    }),
    Metric::new(Gauge, "jvm_threads_daemon", &[], "Live daemon threads.", |jvm: &Snapshot, out| {
        out.count(&[], jvm.activity.threads_daemon)
    }),
    Metric::new(
        Gauge,
        "jvm_threads_peak",
        &[],
        "The most Java threads that were alive at once.",
        |jvm: &Snapshot, out| out.count(&[], jvm.activity.threads_peak),
    ),
    Metric::new(
        Counter,
        "jvm_threads_started_total",
        &[],
        "Java threads started since the JVM started.",
        |jvm: &Snapshot, out| out.count(&[], jvm.activity.threads_started),
    ),
    Metric::new(Amount, "jvm_threads_state", &["state"], "Java threads by state.", |jvm: &Snapshot, out| {
        for (state, count) in jvm.threads.states.iter().flatten() {
            out.count(&[state.name()], *count);
        }
    })
    .otlp("jvm.thread.count", "{thread}", &["jvm.thread.state", "jvm.thread.daemon"])
    .with_otlp_points(threads_by_state_and_daemon),
    Metric::new(
        Gauge,
        "jvm_threads_deadlocked",
        &[],
        "Threads in a deadlock cycle of monitors or other locks.",
        |jvm: &Snapshot, out| out.count(&[], jvm.deadlocked.as_ref().map(|found| found.threads)),
    )
    .otlp("jvm.thread.deadlocked", "{thread}", &[]),
    Metric::new(
        Gauge,
        "jvm_threads_deadlocked_monitor",
        &[],
        "Threads in a deadlock cycle of monitors alone.",
        |jvm: &Snapshot, out| out.count(&[], jvm.deadlocked.as_ref().map(|found| found.on_monitors)),
    ),
    Metric::new(Amount, "jvm_classes_currently_loaded", &[], "Classes that are loaded now.", |jvm: &Snapshot, out| {
        out.count(&[], jvm.activity.classes_current())
    })
    .otlp("jvm.class.count", "{class}", &[]),
    Metric::new(
        Counter,
        "jvm_classes_loaded_total",
        &[],
        "Classes loaded since the JVM started.",
        |jvm: &Snapshot, out| out.count(&[], jvm.activity.classes_loaded),
    )
    .otlp("jvm.class.loaded", "{class}", &[]),
    Metric::new(
        Counter,
        "jvm_classes_unloaded_total",
        &[],
        "Classes unloaded since the JVM started.",
        |jvm: &Snapshot, out| out.count(&[], jvm.activity.classes_unloaded),
    )
    .otlp("jvm.class.unloaded", "{class}", &[]),
    Metric::new(
        Counter,
        "jvm_compilation_time_seconds_total",
        &[],
        "Wall time spent in JIT compilation.",
        |jvm: &Snapshot, out| out.time(&[], jvm.activity.compilation_time),
    )
    .otlp("jvm.compilation.time", "s", &[]),
    Metric::new(
        Info,
        "jvm_runtime_info",
        &["runtime", "vendor", "version"],
        "The JVM's name, vendor and version.",
        |jvm: &Snapshot, out| {
            if let Some(runtime) = &jvm.runtime {
                out.count(&[&runtime.name, &runtime.vendor, &runtime.version], 1);
            }
        },
    ),
    Metric::new(
        Gauge,
        "process_start_time_seconds",
        &[],
        "When the JVM's process started, in seconds since the epoch.",
        |jvm: &Snapshot, out| {
            out.number(&[], jvm.identity.process.map(|_| jvm.identity.start_time).or(jvm.process.start_time))
        },
    ),
    Metric::new(
        Amount,
        "process_resident_memory_bytes",
        &[],
        "Resident memory of the JVM's process.",
        |jvm: &Snapshot, out| out.count(&[], jvm.process.resident_bytes),
    )
    .otlp("process.memory.usage", "By", &[]),
    Metric::new(
        Amount,
        "process_virtual_memory_bytes",
        &[],
        "Virtual memory of the JVM's process.",
        |jvm: &Snapshot, out| out.count(&[], jvm.process.virtual_bytes),
    )
    .otlp("process.memory.virtual", "By", &[]),
    Metric::new(
        Amount,
        "process_open_fds",
        &[],
        "Open file descriptors of the JVM's process.",
        |jvm: &Snapshot, out| out.count(&[], jvm.process.open_fds),
    )
    .otlp("jvm.file_descriptor.count", "{file_descriptor}", &[]),
    Metric::new(
        Gauge,
        "process_max_fds",
        &[],
        "The limit on file descriptors of the JVM's process.",
        |jvm: &Snapshot, out| out.count(&[], jvm.process.max_fds),
    ),
];
