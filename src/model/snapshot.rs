//! Everything known about one JVM at one moment. What is unknown is `None` or empty, never zero.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::Nanos;
use super::cpu::components::Components;
use super::cpu::gc_total::GcCpuSource;
use super::pauses::Histogram;
use super::reading::{Activity, Beans, CgroupFigures, ProcessFigures, RuntimeInfo, Safepoints, WarmUpWork};
use super::status::{Problem, Statuses};
use super::text::Text;
use super::threads::table::ThreadReport;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub pid: i32,
    /// The pid in the JVM's own namespace, which its spans carry.
    pub inner_pid: i32,
    pub name: Text,
    /// Seconds since the epoch.
    pub start_time: f64,
    /// `service.name` and the like, as the JVM's own telemetry has them.
    pub service: BTreeMap<&'static str, Text>,
    pub host_name: Option<Text>,
    pub container_id: Option<Text>,
    /// May become known only after the JVM is found.
    pub pod: OnceLock<Pod>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: Text,
    pub name: Text,
    pub container: Text,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub identity: Arc<Identity>,
    pub taken_at: Nanos,
    pub sources: Statuses,
    pub process_cpu: Option<Nanos>,
    pub gc_cpu: Option<(Nanos, GcCpuSource)>,
    pub components: Option<Components>,
    pub pauses: Vec<(&'static str, Histogram)>,
    /// Whether the source of `pauses` is blind to some.
    pub pauses_incomplete: bool,
    pub safepoints: Option<Safepoints>,
    pub activity: Activity,
    pub runtime: Option<RuntimeInfo>,
    pub process: ProcessFigures,
    pub cgroup: CgroupFigures,
    pub threads: Arc<ThreadReport>,
    pub beans: Option<Arc<Beans>>,
    pub jmx_polls: u64,
    pub warm_up_work: WarmUpWork,
    pub warming_up: Option<bool>,
    pub overhead: Overhead,
}

/// CPU that the target's threads spent serving jvmtap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overhead {
    /// Spent once: starting the agent, and the first poll.
    pub attaching: Nanos,
    pub polls: Nanos,
    pub notifications: Nanos,
    pub budget_cores: f64,
    /// Whether the budget is holding jvmtap back.
    pub limited: bool,
    pub subscribed: bool,
}

impl Overhead {
    pub fn total(&self) -> Nanos {
        self.attaching.saturating_add(self.polls).saturating_add(self.notifications)
    }
}

impl Snapshot {
    /// The count and time of all pauses.
    pub fn pause_totals(&self) -> Option<(u64, Nanos)> {
        let totals = self.pauses.iter().map(|(_, pauses)| (pauses.count, pauses.sum));
        totals.reduce(|sum, one| (sum.0.saturating_add(one.0), sum.1.saturating_add(one.1)))
    }

    /// Each distinct problem, with the names of the sources that it affects.
    pub fn problems(&self) -> Vec<(String, &Problem)> {
        let mut problems: Vec<(String, &Problem)> = Vec::new();
        for (source, problem) in
            self.sources.iter().filter_map(|(source, status)| Some((source.name(), status.problem()?)))
        {
            match problems.iter_mut().find(|(_, known)| *known == problem) {
                Some((sources, _)) => *sources += &format!(", {source}"),
                None => problems.push((source.to_owned(), problem)),
            }
        }
        problems
    }
}

/// jvmtap's own figures.
#[derive(Clone, Debug, Default)]
pub struct Daemon {
    pub targets: usize,
    pub cpu: Nanos,
    pub threads: Option<u64>,
    pub process: ProcessFigures,
    pub traffic: Traffic,
}

/// Counts of OTLP traffic, by their labels.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub own_items: BTreeMap<[&'static str; 2], u64>,
    pub relayed_requests: BTreeMap<[&'static str; 2], u64>,
    pub relayed_spans: BTreeMap<&'static str, u64>,
}
