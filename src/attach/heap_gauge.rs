//! Whether a JVM's counters show its heap as too full for it to run Java code on jvmtap's behalf. They are read afresh
//! each time, because a heap can fill between two snapshots.

use crate::problem::Problem;
use crate::target::counters::{self, CountersFile};
use crate::target::{Target, memory};

#[derive(Default)]
pub struct HeapGauge {
    /// Whether the counters may be read from the JVM's memory, where it has no file of them.
    read_memory: bool,
    /// `None` until they have been found, and after a failure.
    counters: Option<CountersFile>,
}

impl HeapGauge {
    pub fn new(read_memory: bool) -> Self {
        Self { read_memory, counters: None }
    }

    /// `None` where the counters cannot tell. Looking for them takes some milliseconds, and needs `may_open`.
    pub fn is_nearly_full(&mut self, target: &Target, may_open: bool) -> Option<bool> {
        let mut counters = match self.counters.take() {
            Some(counters) => counters,
            None if may_open => self.open(target).ok()??,
            None => return None,
        };
        counters.read().ok()?;
        let is_nearly_full = counters.heap()?.is_nearly_full();
        self.counters = Some(counters);
        Some(is_nearly_full)
    }

    fn open(&self, target: &Target) -> Result<Option<CountersFile>, Problem> {
        match CountersFile::open(target) {
            Err(_) if self.read_memory => {
                let (memory, tables) = memory::open(target)?;
                let place = counters::place_in_memory(&memory, &tables)?;
                place.map(|place| CountersFile::in_memory(target, memory, place)).transpose()
            }
            opened => opened.map(Some),
        }
    }
}
