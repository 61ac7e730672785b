//! What GC costs, and where the rest of the CPU goes.

use super::Kind::{Counter, Gauge, Histogram};
use super::{Metric, Value};
use crate::model::snapshot::Snapshot;

pub const METRICS: &[Metric<Snapshot>] = &[
    Metric::new(
        Counter,
        "jvm_gc_cpu_time_seconds_total",
        &[],
        "CPU used by garbage collection since the JVM started.",
        |jvm, out| out.time(&[], jvm.gc_cpu.map(|(total, _)| total)),
    ),
    Metric::new(
        Counter,
        "process_cpu_seconds_total",
        &[],
        "CPU used by the JVM's process. GC share is the rate of GC CPU over the rate of this.",
        |jvm, out| out.time(&[], jvm.process_cpu),
    ),
    Metric::new(
        Counter,
        "jvm_component_cpu_seconds_total",
        &["component"],
        "The process's CPU split into gc, jit, vm and application.",
        |jvm, out| {
            for (component, cpu) in jvm.components.iter().flat_map(|parts| parts.named()) {
                out.time(&[component], cpu);
            }
        },
    ),
    Metric::new(
        Histogram,
        "jvm_gc_pause_seconds",
        &["gc"],
        "Stop-the-world pauses since the JVM started, never concurrent cycles.",
        |jvm, out| {
            for (gc, histogram) in &jvm.pauses {
                out.push(&[gc], Value::Histogram(histogram.clone()));
            }
        },
    ),
    Metric::new(Counter, "jvm_safepoints_total", &[], "Safepoints, for GC or anything else.", |jvm, out| {
        out.count(&[], jvm.safepoints.map(|safepoints| safepoints.count))
    }),
    Metric::new(Counter, "jvm_safepoint_seconds_total", &[], "Time spent at safepoints.", |jvm, out| {
        out.time(&[], jvm.safepoints.map(|safepoints| safepoints.time))
    }),
    Metric::new(
        Counter,
        "jvm_safepoint_sync_seconds_total",
        &[],
        "Time spent bringing threads to safepoints.",
        |jvm, out| out.time(&[], jvm.safepoints.map(|safepoints| safepoints.sync_time)),
    ),
    Metric::new(
        Counter,
        "jvm_thread_pool_cpu_seconds_total",
        &["pool"],
        "CPU by thread pool, threads that have ended included.",
        |jvm, out| {
            for (pool, totals) in &jvm.threads.pools {
                out.time(&[pool], totals.cpu);
            }
        },
    ),
    Metric::new(
        Counter,
        "jvm_thread_pool_allocated_bytes_total",
        &["pool"],
        "Heap allocation by thread pool, threads that have ended included.",
        |jvm, out| {
            for (pool, totals) in jvm.beans.iter().flat_map(|_| &jvm.threads.pools) {
                out.count(&[pool], totals.allocated);
            }
        },
    ),
    Metric::new(
        Gauge,
        "jvm_thread_pool_threads",
        &["pool", "state"],
        "Live threads by pool and state. Without JMX the state is UNKNOWN.",
        |jvm, out| {
            for ((pool, state), count) in &jvm.threads.pool_states {
                out.count(&[pool, state.name()], *count);
            }
        },
    ),
    Metric::new(
        Counter,
        "jvm_thread_cpu_seconds_total",
        &["thread", "thread_id"],
        "CPU of the busiest threads. The id is Java's where JMX knows the thread, else the kernel's.",
        |jvm, out| {
            for thread in &jvm.threads.busiest {
                out.time(&[&thread.name, &thread.id.to_string()], thread.cpu);
            }
        },
    ),
    Metric::new(
        Counter,
        "jvm_cpu_throttled_seconds_total",
        &[],
        "Time for which the JVM's cgroup was throttled.",
        |jvm, out| out.time(&[], jvm.cgroup.throttled),
    ),
    Metric::new(
        Gauge,
        "jvm_cpu_limit_cores",
        &[],
        "The tightest CPU limit on the JVM's cgroup. Absent without a limit.",
        |jvm, out| out.number(&[], jvm.cgroup.limit_cores),
    ),
];
