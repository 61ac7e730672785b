//! One GC CPU counter from two sources: the threads' clocks, corrected by `TotalGcCpuTime` where there is one.

use crate::model::Nanos;

#[derive(Default)]
pub struct GcTotal {
    total: Option<Nanos>,
    threads: Option<Nanos>,
    /// The JVM's own last figure, and the threads' sum at that moment. Both count from the JVM's start, so one
    /// replaces the other and only the threads' later increase is added.
    baseline: Option<(Nanos, Option<Nanos>)>,
}

impl GcTotal {
    /// Takes the sum of the GC threads' clocks, and returns the total.
    pub fn set_threads(&mut self, sum: Nanos) -> Nanos {
        self.threads = Some(sum);
        let value = match &mut self.baseline {
            Some((jvms_own, threads_then)) => {
                let threads_then = *threads_then.get_or_insert(sum);
                jvms_own.saturating_add(sum.saturating_sub(threads_then))
            }
            None => sum,
        };
        let total = value.max(self.total.unwrap_or(0));
        self.total = Some(total);
        total
    }

    pub fn set_baseline(&mut self, jvms_own: Nanos) {
        self.baseline = Some((jvms_own, self.threads));
        self.total = self.total.max(Some(jvms_own));
    }

    pub fn get(&self) -> Option<Nanos> {
        self.total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_source_neither_falls_nor_counts_twice() {
        let mut gc = GcTotal::default();
        assert_eq!(gc.get(), None);
        gc.set_threads(100);
        gc.set_baseline(110);
        assert_eq!(gc.get(), Some(110));
        assert_eq!(gc.set_threads(150), 160);
        gc.set_baseline(155);
        assert_eq!(gc.get(), Some(160));
        assert_eq!(gc.set_threads(200), 205);
    }

    #[test]
    fn threads_that_are_named_late_do_not_add_their_past() {
        let mut gc = GcTotal::default();
        gc.set_baseline(500);
        gc.set_threads(490);
        assert_eq!(gc.set_threads(500), 510);
    }
}
