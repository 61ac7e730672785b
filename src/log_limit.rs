//! Keeps something that happens over and over to one log line a minute.

use crate::model::{Nanos, SECOND};

const QUIET_TIME: Nanos = 60 * SECOND;

#[derive(Default)]
pub struct LogLimit {
    last_line: Option<Nanos>,
    unlogged: u64,
}

impl LogLimit {
    /// Counts one occurrence. If a line is due, returns how many it stands for.
    pub fn count(&mut self, now: Nanos) -> Option<u64> {
        self.unlogged += 1;
        if self.last_line.is_some_and(|last| now < last + QUIET_TIME) {
            return None;
        }
        self.last_line = Some(now);
        Some(std::mem::take(&mut self.unlogged))
    }
}

#[test]
fn the_first_is_logged_at_once_and_the_rest_are_summed() {
    let mut limit = LogLimit::default();
    let lines = [0, 1, 59, 60, 61, 500].map(|seconds| limit.count(seconds * SECOND));
    assert_eq!(lines, [Some(1), None, None, Some(3), None, Some(2)]);
}
