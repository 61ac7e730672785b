//! jvmtap about itself: how each source fares, what it costs a target, and its own process.

use super::Kind::{Counter, Gauge, Info};
use super::Metric;
use crate::model::snapshot::{Daemon, Snapshot};

pub const TARGET_METRICS: &[Metric<Snapshot>] = &[
    Metric::new(
        Gauge,
        "jvmtap_source_up",
        &["source"],
        "Whether a source works: kernel, perfdata, attach, jmx or, if asked for, gclog.",
        |jvm: &Snapshot, out| {
            for (source, status) in &jvm.sources {
                out.count(&[source.name()], u64::from(status.is_up()));
            }
        },
    )
    .otlp("jvmtap.source.up", "1", &["jvmtap.source"]),
    Metric::new(
        Info,
        "jvmtap_source_problem_info",
        &["source", "reason"],
        "Why a source is down or limited.",
        |jvm: &Snapshot, out| {
            for (source, status) in &jvm.sources {
                if let Some(problem) = status.problem() {
                    out.count(&[source.name(), problem.reason.code()], 1);
                }
            }
        },
    ),
    Metric::new(
        Info,
        "jvmtap_gc_cpu_source_info",
        &["source"],
        "Where GC CPU comes from: mxbean or threads.",
        |jvm: &Snapshot, out| {
            if let Some((_, source)) = jvm.gc_cpu {
                out.count(&[source.name()], 1);
            }
        },
    ),
    Metric::new(
        Gauge,
        "jvmtap_gc_pauses_complete",
        &[],
        "0 where the source of the pause histogram is blind to some kinds of pause.",
        |jvm: &Snapshot, out| out.count(&[], (!jvm.pauses.is_empty()).then_some(u64::from(!jvm.pauses_incomplete))),
    ),
    Metric::new(
        Counter,
        "jvmtap_target_cpu_seconds_total",
        &[],
        "CPU that the JVM's threads spent serving jvmtap.",
        |jvm: &Snapshot, out| out.time(&[], jvm.overhead.total()),
    )
    .otlp("jvmtap.target.cpu.time", "s", &[]),
    Metric::new(
        Counter,
        "jvmtap_target_attach_cpu_seconds_total",
        &[],
        "The part of that spent once, on starting the agent and on the first poll.",
        |jvm: &Snapshot, out| out.time(&[], jvm.overhead.attaching),
    ),
    Metric::new(Gauge, "jvmtap_overhead_budget_cores", &[], "What the rest may come to.", |jvm: &Snapshot, out| {
        out.number(&[], jvm.overhead.budget_cores)
    }),
    Metric::new(
        Gauge,
        "jvmtap_overhead_limited",
        &[],
        "1 while jvmtap asks for less than it would, to keep to the budget.",
        |jvm: &Snapshot, out| out.count(&[], u64::from(jvm.overhead.limited)),
    ),
    Metric::new(
        Gauge,
        "jvmtap_gc_notifications_subscribed",
        &[],
        "1 while the JVM sends jvmtap GC notifications.",
        |jvm: &Snapshot, out| out.count(&[], u64::from(jvm.overhead.subscribed)),
    ),
    Metric::new(Counter, "jvmtap_jmx_polls_total", &[], "JMX polls that finished.", |jvm: &Snapshot, out| {
        out.count(&[], jvm.jmx_polls)
    }),
];

pub const DAEMON_METRICS: &[Metric<Daemon>] = &[
    Metric::new(Info, "jvmtap_build_info", &["version"], "jvmtap's version.", |_, out| {
        out.count(&[env!("CARGO_PKG_VERSION")], 1)
    }),
    Metric::new(Gauge, "jvmtap_targets", &[], "JVMs being watched.", |own, out| out.count(&[], own.targets as u64)),
    Metric::new(Counter, "jvmtap_process_cpu_seconds_total", &[], "CPU used by jvmtap.", |own, out| {
        out.time(&[], own.cpu)
    }),
    Metric::new(Gauge, "jvmtap_process_threads", &[], "Threads of jvmtap.", |own, out| out.count(&[], own.threads)),
    Metric::new(Gauge, "jvmtap_process_resident_memory_bytes", &[], "Resident memory of jvmtap.", |own, out| {
        out.count(&[], own.process.resident_bytes)
    }),
    Metric::new(Gauge, "jvmtap_process_virtual_memory_bytes", &[], "Virtual memory of jvmtap.", |own, out| {
        out.count(&[], own.process.virtual_bytes)
    }),
    Metric::new(Gauge, "jvmtap_process_open_fds", &[], "Open file descriptors of jvmtap.", |own, out| {
        out.count(&[], own.process.open_fds)
    }),
    Metric::new(Gauge, "jvmtap_process_max_fds", &[], "The limit on file descriptors of jvmtap.", |own, out| {
        out.count(&[], own.process.max_fds)
    }),
    Metric::new(
        Counter,
        "jvmtap_otlp_items_total",
        &["signal", "outcome"],
        "jvmtap's own spans and metric points: sent or dropped.",
        |own, out| own.traffic.own_items.iter().for_each(|(labels, count)| out.count(labels, *count)),
    ),
    Metric::new(
        Counter,
        "jvmtap_relay_requests_total",
        &["signal", "outcome"],
        "Requests to the relay: forwarded, retryable or refused.",
        |own, out| own.traffic.relayed_requests.iter().for_each(|(labels, count)| out.count(labels, *count)),
    ),
    Metric::new(
        Counter,
        "jvmtap_relay_spans_total",
        &["outcome"],
        "Relayed spans: annotated; passed on without attributes (outside_timeline, no_jvm, too_large); or refused by the collector for good.",
        |own, out| own.traffic.relayed_spans.iter().for_each(|(outcome, count)| out.count(&[outcome], *count)),
    ),
];
