//! Whether a JVM is still warming up: it is young, and its JIT compilers are busy.

use std::collections::VecDeque;

use crate::model::{Nanos, SECOND};

const WINDOW: Nanos = 10 * SECOND;
const SHORTEST_WINDOW: Nanos = SECOND / 2;
const BUSY_CORES: f64 = 0.05;

pub struct WarmUp {
    ends_at_latest: Nanos,
    /// The compilers' CPU over time, back to just before the window.
    samples: VecDeque<(Nanos, Nanos)>,
    /// `None` until there is enough to tell from.
    is_raised: Option<bool>,
    /// Whether the first reading can tell, because the whole life so far fits the window.
    saw_start: bool,
    /// Until when the compilers may be busy with jvmtap's own attach.
    suppressed_until: Option<Nanos>,
}

impl WarmUp {
    pub fn new(jvm_started: Nanos, limit: Nanos, now: Nanos) -> Self {
        let saw_start = now.saturating_sub(jvm_started) <= WINDOW;
        Self {
            ends_at_latest: jvm_started + limit,
            samples: saw_start.then_some((jvm_started, 0)).into_iter().collect(),
            is_raised: None,
            saw_start,
            suppressed_until: None,
        }
    }

    /// Keeps the gauge from rising for a while. The management agent gives the compilers work, which must not mute alerts.
    pub fn suppress(&mut self, now: Nanos) {
        if !self.is_raised.unwrap_or(self.saw_start) {
            self.suppressed_until = Some(now + WINDOW);
        }
    }

    pub fn observe(&mut self, now: Nanos, jit_cpu: Nanos) -> Option<bool> {
        if now >= self.ends_at_latest {
            return Some(false);
        }
        if self.suppressed_until.is_some_and(|until| now < until) {
            self.samples = [(now, jit_cpu)].into();
            return self.is_raised;
        }
        self.samples.push_back((now, jit_cpu));
        while self.samples.get(1).is_some_and(|&(at, _)| at + WINDOW <= now) {
            self.samples.pop_front();
        }
        let (then, cpu_then) = self.samples[0];
        let elapsed = now.saturating_sub(then);
        if elapsed >= SHORTEST_WINDOW {
            self.is_raised = Some(jit_cpu.saturating_sub(cpu_then) as f64 >= BUSY_CORES * elapsed as f64);
        }
        self.is_raised
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_when_the_compilers_rest_or_at_the_limit() {
        let raised = |jit_seconds: fn(u64) -> u64| {
            let mut warm_up = WarmUp::new(0, 60 * SECOND, SECOND);
            (1..100).filter(|&at| warm_up.observe(at * SECOND, jit_seconds(at) * SECOND) == Some(true)).max()
        };
        assert_eq!(raised(|at| at.min(20)), Some(29));
        assert_eq!(raised(|at| at), Some(59));
        assert_eq!(raised(|_| 0), None);
    }

    #[test]
    fn it_is_unknown_until_an_attach_that_came_at_once_has_settled() {
        let mut warm_up = WarmUp::new(0, 60 * SECOND, 20 * SECOND);
        warm_up.suppress(20 * SECOND);
        let readings: Vec<_> = (20..40).map(|at| warm_up.observe(at * SECOND, at.min(23) * SECOND)).collect();
        assert_eq!(readings, [[None; 10], [Some(false); 10]].concat());
    }

    #[test]
    fn attaching_neither_raises_it_nor_lowers_it() {
        let raised_after_attaching = |jit_seconds: fn(u64) -> u64| {
            let mut warm_up = WarmUp::new(0, 60 * SECOND, SECOND);
            warm_up.observe(20 * SECOND, jit_seconds(20) * SECOND);
            warm_up.suppress(20 * SECOND);
            (21..50).filter(|&at| warm_up.observe(at * SECOND, jit_seconds(at) * SECOND) == Some(true)).count()
        };
        assert_eq!(raised_after_attaching(|at| at.clamp(20, 23) - 20), 0);
        assert_eq!(raised_after_attaching(|at| at), 29);
    }
}
