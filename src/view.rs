//! One JVM in the words and figures that the status page and `top` share.

use std::sync::Arc;

use crate::model::history::Rates;
use crate::model::snapshot::Snapshot;
use crate::model::{Nanos, SECOND, seconds};
use crate::observer::{Fleet, Observed};
use crate::problem::Problem;
use crate::text::Text;

pub const UNKNOWN: &str = "–";
pub const COMPONENT_NAMES: [&str; 4] = ["GC", "JIT", "VM", "application"];

pub struct Overview {
    pub jvm: Arc<Snapshot>,
    pub recent: Option<Rates>,
    pub series: Vec<Rates>,
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or(UNKNOWN.to_owned(), |share| format!("{:.1}%", share * 100.0))
}

pub fn cores(cores: Option<f64>) -> String {
    cores.map_or(UNKNOWN.to_owned(), |cores| format!("{cores:.3}"))
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.0} MiB", bytes as f64 / f64::from(1 << 20))
}

impl Overview {
    /// Every JVM, by pid. The headline figures are over the `recent` time, and each step of the series is
    /// `step_seconds` long.
    pub fn of_all(fleet: &Fleet, recent: Nanos, step_seconds: usize) -> Vec<Self> {
        let overview = |observed: &Arc<Observed>| {
            let (jvm, history) = (observed.snapshot()?, observed.history.lock());
            Some(Self { jvm, recent: history.recent(recent), series: history.series(step_seconds) })
        };
        let mut all: Vec<_> = fleet.jvms().iter().filter_map(overview).collect();
        all.sort_by_key(|overview| overview.jvm.identity.pid());
        all
    }

    pub fn pid(&self) -> String {
        self.jvm.identity.pid().map_or(UNKNOWN.to_owned(), |pid| pid.to_string())
    }

    /// The busiest pools of late, in cores.
    pub fn pools(&self) -> &[(Text, f64)] {
        &self.jvm.threads.recent.pools
    }

    /// The busiest threads of late, in cores.
    pub fn threads(&self) -> &[(Text, f64)] {
        &self.jvm.threads.recent.threads
    }

    pub fn gc_share(&self) -> String {
        percent(self.recent.and_then(|rates| rates.gc_share()))
    }

    pub fn cores(&self) -> String {
        cores(self.recent.map(|rates| rates.cores))
    }

    pub fn component_cores(&self) -> [String; 4] {
        std::array::from_fn(|part| cores(self.recent.and_then(|rates| Some(rates.component_cores?[part]))))
    }

    pub fn paused(&self) -> String {
        percent(self.recent.and_then(|rates| rates.paused_share()))
    }

    pub fn pauses(&self) -> String {
        match self.recent.and_then(|rates| rates.pauses) {
            None => UNKNOWN.to_owned(),
            Some((0, _)) => "0".to_owned(),
            Some((count, time)) => format!("{count} × {:.1} ms", seconds(time / count) * 1e3),
        }
    }

    pub fn heap(&self) -> String {
        match self.jvm.heap.as_ref().map(|heap| (heap.usage.used, heap.usage.max)) {
            Some((Some(used), Some(max))) => format!("{} of {}", used >> 20, mebibytes(max)),
            Some((Some(used), None)) => mebibytes(used),
            _ => UNKNOWN.to_owned(),
        }
    }

    /// How old the heap figure is. Where it comes from JMX, it can be much older than the rest.
    pub fn heap_age_seconds(&self) -> Option<u64> {
        self.jvm.heap.as_ref().map(|heap| self.jvm.taken_at.saturating_sub(heap.read_at) / SECOND)
    }

    /// States that change how the figures should be read.
    pub fn notices(&self) -> Vec<String> {
        let deadlocked = self.jvm.deadlocked.as_ref().map(|deadlocked| deadlocked.threads).filter(|&threads| threads > 0);
        let notices = [
            (self.jvm.stopped == Some(true)).then(|| "stopped or frozen".to_owned()),
            deadlocked.map(|threads| format!("{threads} threads deadlocked")),
            (self.jvm.warming_up == Some(true)).then(|| "warming up".to_owned()),
            (self.jvm.pauses_incomplete && !self.jvm.pauses.is_empty())
                .then(|| "some pauses are not reported".to_owned()),
            self.jvm.polling.limited.then(|| "polling less, to keep to the overhead budget".to_owned()),
        ];
        notices.into_iter().flatten().collect()
    }

    /// Each distinct problem, with the names of the sources that it affects.
    pub fn problems(&self) -> Vec<(String, &Problem)> {
        let mut problems: Vec<(String, &Problem)> = Vec::new();
        for (source, status) in &self.jvm.sources {
            let Some(problem) = status.problem() else { continue };
            match problems.iter_mut().find(|(_, known)| *known == problem) {
                Some((sources, _)) => *sources += &format!(", {}", source.name()),
                None => problems.push((source.name().to_owned(), problem)),
            }
        }
        problems
    }
}
