//! One JVM in the words and figures that the status page and `top` share.

use std::sync::Arc;

use super::history::{History, Rates};
use super::snapshot::Snapshot;
use super::text::Text;
use super::{Nanos, seconds};

pub const UNKNOWN: &str = "–";
pub const COMPONENT_NAMES: [&str; 4] = ["GC", "JIT", "VM", "application"];

pub struct Overview {
    pub jvm: Arc<Snapshot>,
    pub recent: Option<Rates>,
    pub series: Vec<Rates>,
    pub pools: Vec<(Text, f64)>,
    pub threads: Vec<(Text, f64)>,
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
    /// The headline figures are over the `recent` time, and each step of the series is `step_seconds` long.
    pub fn new(jvm: Arc<Snapshot>, history: &History, recent: Nanos, step_seconds: usize) -> Self {
        let (pools, threads) = (jvm.threads.recent.pools.clone(), jvm.threads.recent.threads.clone());
        Self { jvm, recent: history.recent(recent), series: history.series(step_seconds), pools, threads }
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
        match self.jvm.beans.as_ref().map(|beans| (beans.heap.used, beans.heap.max)) {
            Some((Some(used), Some(max))) => format!("{} of {}", used >> 20, mebibytes(max)),
            Some((Some(used), None)) => mebibytes(used),
            _ => UNKNOWN.to_owned(),
        }
    }

    /// JMX is polled seldom, so the heap figure can be much older than the rest.
    pub fn heap_age_seconds(&self) -> Option<u64> {
        self.jvm.beans.as_ref().map(|beans| self.jvm.taken_at.saturating_sub(beans.read_at) / super::SECOND)
    }

    /// States that change how the figures should be read.
    pub fn notices(&self) -> Vec<String> {
        let deadlocked =
            self.jvm.threads.deadlocked.map(|deadlocked| deadlocked.threads).filter(|&threads| threads > 0);
        let notices = [
            deadlocked.map(|threads| format!("{threads} threads deadlocked")),
            (self.jvm.warming_up == Some(true)).then(|| "warming up".to_owned()),
            (self.jvm.pauses_incomplete && !self.jvm.pauses.is_empty())
                .then(|| "some pauses are not reported".to_owned()),
            self.jvm.overhead.limited.then(|| "polling less, to keep to the overhead budget".to_owned()),
        ];
        notices.into_iter().flatten().collect()
    }
}
