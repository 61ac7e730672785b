//! What GC costs, and where the rest of the CPU goes.

use super::metric::Metric;
use crate::export::family::Kind::{Amount, Counter, Gauge, Histogram};
use crate::export::family::Value;
use crate::model::snapshot::Snapshot;
use crate::model::{MILLISECOND, collectors};

pub const METRICS: &[Metric<Snapshot>] = &[
    Metric::new(
        Counter,
        "jvm_gc_cpu_time_seconds_total",
        &[],
        "CPU used by garbage collection since the JVM started.",
        |jvm: &Snapshot, out| out.time(&[], jvm.gc_cpu.map(|(total, _)| total)),
    )
    .otlp("jvm.gc.cpu.time", "s", &[]),
    Metric::new(
        Counter,
        "process_cpu_seconds_total",
        &[],
        "CPU used by the JVM's process since it started.",
        |jvm: &Snapshot, out| out.time(&[], jvm.process_cpu),
    )
    .otlp("jvm.cpu.time", "s", &[]),
    Metric::new(
        Counter,
        "jvm_component_cpu_seconds_total",
        &["component"],
        "The CPU of the JVM's process, split into gc, jit, vm and application.",
        |jvm: &Snapshot, out| {
            for (component, cpu) in jvm.components.iter().flat_map(|parts| parts.named()) {
                out.time(&[component], cpu);
            }
        },
    )
    .otlp("jvm.component.cpu.time", "s", &["jvm.component"]),
    Metric::new(
        Histogram,
        "jvm_gc_pause_seconds",
        &["gc"],
        "Stop-the-world pauses since the JVM started, never concurrent cycles.",
        |jvm: &Snapshot, out| {
            for (gc, histogram) in &jvm.pauses {
                out.push(&[gc, collectors::action(gc)], Value::Histogram(histogram.clone()));
            }
        },
    )
    .otlp("jvm.gc.duration", "s", &["jvm.gc.name", "jvm.gc.action"]),
    Metric::new(
        Counter,
        "jvm_safepoints_total",
        &[],
        "Safepoints since the JVM started, for GC or anything else.",
        |jvm: &Snapshot, out| out.count(&[], jvm.safepoints.map(|safepoints| safepoints.count)),
    )
    .otlp("jvm.safepoint.count", "{safepoint}", &[]),
    Metric::new(
        Counter,
        "jvm_safepoint_seconds_total",
        &[],
        "Time spent at safepoints, as the JVM counts it: on JDK 8 and 11 that includes the time to reach them.",
        |jvm: &Snapshot, out| out.time(&[], jvm.safepoints.map(|safepoints| safepoints.time)),
    )
    .otlp("jvm.safepoint.time", "s", &[]),
    Metric::new(
        Counter,
        "jvm_safepoint_sync_seconds_total",
        &[],
        "Time spent bringing threads to safepoints.",
        |jvm: &Snapshot, out| out.time(&[], jvm.safepoints.map(|safepoints| safepoints.sync_time)),
    )
    .otlp("jvm.safepoint.sync.time", "s", &[]),
    Metric::new(
        Counter,
        "jvm_thread_pool_cpu_seconds_total",
        &["pool"],
        "CPU by thread pool since jvmtap started, in whole milliseconds, threads that have ended included.",
        |jvm: &Snapshot, out| {
            for (pool, totals) in &jvm.threads.pools {
                // An idle pool reads 0, and not the microseconds that its timers took to wake it.
                out.time(&[pool], totals.cpu.map(|cpu| cpu - cpu % MILLISECOND));
            }
        },
    )
    .otlp("jvm.thread.pool.cpu.time", "s", &["jvm.thread.pool.name"])
    .counting_from_watch(),
    Metric::new(
        Counter,
        "jvm_thread_pool_allocated_bytes_total",
        &["pool"],
        "Heap allocation by thread pool since jvmtap started, threads that have ended included.",
        |jvm: &Snapshot, out| {
            let is_current = jvm.threads.states.is_some();
            for (pool, totals) in &jvm.threads.pools {
                out.count(&[pool], totals.allocated.filter(|_| is_current));
            }
        },
    )
    .otlp("jvm.thread.pool.allocated", "By", &["jvm.thread.pool.name"])
    .counting_from_watch(),
    Metric::new(
        Amount,
        "jvm_thread_pool_threads",
        &["pool", "state"],
        "Live threads by pool and state. The state is UNKNOWN where neither the JVM's memory nor JMX gives it.",
        |jvm: &Snapshot, out| {
            for ((pool, state), count) in &jvm.threads.pool_states {
                out.count(&[pool, state.name()], *count);
            }
        },
    )
    .otlp("jvm.thread.pool.count", "{thread}", &["jvm.thread.pool.name", "jvm.thread.state"]),
    Metric::new(
        Counter,
        "jvm_thread_cpu_seconds_total",
        &["thread", "thread_id"],
        "CPU of the busiest threads. The id is Java's where that is known, else the kernel's.",
        |jvm: &Snapshot, out| {
            for thread in &jvm.threads.busiest {
                out.time(&[&thread.name, &thread.id.to_string()], thread.cpu);
            }
        },
    )
    .otlp("jvm.thread.cpu.time", "s", &["thread.name", "thread.id"]),
    Metric::new(
        Counter,
        "jvm_cpu_throttled_seconds_total",
        &[],
        "Time for which the JVM's cgroup was throttled.",
        |jvm: &Snapshot, out| out.time(&[], jvm.cgroup.throttled),
    )
    .otlp("jvm.cpu.throttled.time", "s", &[]),
    Metric::new(
        Gauge,
        "jvm_cpu_limit_cores",
        &[],
        "The tightest CPU limit on the JVM's cgroup. Absent without a limit.",
        |jvm: &Snapshot, out| out.number(&[], jvm.cgroup.limit_cores),
    )
    .otlp("jvm.cpu.limit", "{cpu}", &[]),
    Metric::new(
        Amount,
        "jvm_available_processors",
        &[],
        "The processors that the JVM takes itself to have, as Runtime.availableProcessors() gives them.",
        |jvm: &Snapshot, out| out.count(&[], jvm.processors),
    )
    .otlp("jvm.cpu.count", "{cpu}", &[]),
    Metric::new(
        Gauge,
        "jvm_warming_up",
        &[],
        "1 while the JVM is younger than --warm-up-limit and its JIT used 5% of a core or more over the last 10 s.",
        |jvm: &Snapshot, out| out.count(&[], jvm.warming_up.map(u64::from)),
    )
    .otlp("jvm.warming_up", "1", &[]),
    Metric::new(
        Gauge,
        "jvm_stopped",
        &[],
        "1 while the JVM's process is stopped by a signal or a debugger, or its cgroup is frozen.",
        |jvm: &Snapshot, out| out.count(&[], jvm.stopped.map(u64::from)),
    )
    .otlp("jvm.stopped", "1", &[]),
    Metric::new(Counter, "jvm_compilations_total", &[], "Methods that the JIT compiled.", |jvm: &Snapshot, out| {
        out.count(&[], jvm.warm_up_work.compilations)
    })
    .otlp("jvm.compilation.count", "{compilation}", &[]),
    Metric::new(
        Counter,
        "jvm_compilation_invalidations_total",
        &[],
        "JIT compilations thrown away at their end, because what they assumed had changed meanwhile.",
        |jvm: &Snapshot, out| out.count(&[], jvm.warm_up_work.invalidations),
    )
    .otlp("jvm.compilation.invalidated", "{compilation}", &[]),
    Metric::new(
        Counter,
        "jvm_class_loading_seconds_total",
        &[],
        "Time spent loading classes.",
        |jvm: &Snapshot, out| out.time(&[], jvm.warm_up_work.class_loading_time),
    )
    .otlp("jvm.class.loading.time", "s", &[]),
];
