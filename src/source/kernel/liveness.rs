//! Whether a JVM runs or is stopped. Its CPU clock is the cheap sign, so its state is read only when that stands still.

use crate::model::{Nanos, SECOND};

/// How long a JVM that was seen to run counts as running, where its state cannot be read. An idle JVM uses no CPU
/// between two readings that are close together.
const RUNS_FOR: Nanos = 2 * SECOND;

#[derive(Default)]
pub struct Liveness {
    last_cpu: Option<Nanos>,
    last_ran_at: Option<Nanos>,
}

impl Liveness {
    /// `None` if that cannot be told. `read_state` gives the kernel's answer to the same question.
    pub fn is_stopped(&mut self, cpu: Nanos, now: Nanos, read_state: impl FnOnce() -> Option<bool>) -> Option<bool> {
        let last_cpu = self.last_cpu.replace(cpu);
        if last_cpu.is_some_and(|last| cpu > last) {
            self.last_ran_at = Some(now);
            return Some(false);
        }
        let ran_lately = self.last_ran_at.is_some_and(|ran_at| now < ran_at + RUNS_FOR);
        read_state().or(ran_lately.then_some(false))
    }
}

#[test]
fn a_jvm_that_ran_lately_is_running_unless_its_state_says_otherwise() {
    let mut liveness = Liveness::default();
    assert_eq!(liveness.is_stopped(5, 0, || None), None);
    assert_eq!(liveness.is_stopped(6, SECOND, || unreachable!("the clock has moved")), Some(false));
    assert_eq!(liveness.is_stopped(6, SECOND + 1, || None), Some(false));
    assert_eq!(liveness.is_stopped(6, SECOND + 2, || Some(true)), Some(true));
    assert_eq!(liveness.is_stopped(6, SECOND + RUNS_FOR, || None), None);
}
