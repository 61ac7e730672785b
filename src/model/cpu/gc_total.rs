//! One GC CPU counter from two sources: the threads' clocks, corrected by `TotalGcCpuTime` where there is one.

use crate::model::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GcCpuSource {
    MxBean,
    Threads,
}

impl GcCpuSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::MxBean => "mxbean",
            Self::Threads => "threads",
        }
    }
}

#[derive(Default)]
pub struct GcTotal {
    total: Option<Nanos>,
    threads: Option<Nanos>,
    /// The bean's last value, and the threads' sum at that moment. Both count from the JVM's start, so one replaces
    /// the other and only the threads' later increase is added.
    anchor: Option<(Nanos, Option<Nanos>)>,
    bean_answers: bool,
}

impl GcTotal {
    pub fn set_threads(&mut self, sum: Nanos) {
        self.threads = Some(sum);
        let value = match &mut self.anchor {
            Some((bean, threads_then)) => bean.saturating_add(sum.saturating_sub(*threads_then.get_or_insert(sum))),
            None => sum,
        };
        self.total = self.total.max(Some(value));
    }

    /// Call right after [`Self::set_threads`], so that both values are of the same moment.
    pub fn set_bean(&mut self, value: Option<Nanos>) {
        self.bean_answers = value.is_some();
        if let Some(value) = value {
            self.anchor = Some((value, self.threads));
            self.total = self.total.max(Some(value));
        }
    }

    pub fn get(&self) -> Option<(Nanos, GcCpuSource)> {
        let source =
            if self.bean_answers { GcCpuSource::MxBean } else { self.threads.map(|_| GcCpuSource::Threads)? };
        Some((self.total?, source))
    }
}

#[cfg(test)]
mod tests {
    use super::GcCpuSource::{MxBean, Threads};
    use super::*;

    #[test]
    fn a_change_of_source_neither_falls_nor_counts_twice() {
        let mut gc = GcTotal::default();
        assert_eq!(gc.get(), None);
        gc.set_threads(100);
        gc.set_bean(Some(110));
        assert_eq!(gc.get(), Some((110, MxBean)));
        gc.set_threads(150);
        assert_eq!(gc.get(), Some((160, MxBean)));
        gc.set_bean(Some(155));
        assert_eq!(gc.get(), Some((160, MxBean)));
        gc.set_bean(None);
        gc.set_threads(200);
        assert_eq!(gc.get(), Some((205, Threads)));
    }

    #[test]
    fn threads_that_are_named_late_do_not_add_their_past() {
        let mut gc = GcTotal::default();
        gc.set_bean(Some(500));
        gc.set_threads(490);
        gc.set_threads(500);
        assert_eq!(gc.get(), Some((510, MxBean)));
    }
}
