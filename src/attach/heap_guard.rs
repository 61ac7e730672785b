//! Whether a JVM's heap is too full for it to run Java code on jvmtap's behalf. It is read afresh each time, because a
//! heap can fill between two snapshots.

use std::sync::Arc;

use super::{Attacher, heap_report};
use crate::problem::Problem;
use crate::target::counters::{self, CountersFile};
use crate::target::memory;

pub trait HeapCheck: Send {
    /// False where that cannot be told. `may_attach` allows a command, if the JVM has no counters that can be read.
    fn is_nearly_full(&mut self, may_attach: bool) -> bool;
}

enum Counters {
    Unopened,
    Open(Box<CountersFile>),
    /// The JVM has none that can be read, or they do not describe its heap.
    Useless,
}

pub struct HeapGuard {
    attacher: Arc<Attacher>,
    read_memory: bool,
    counters: Counters,
    /// False once the JVM has shown that it lacks the command, as early builds of JDK 8 do.
    has_heap_info: bool,
}

impl HeapGuard {
    pub fn new(attacher: Arc<Attacher>, read_memory: bool) -> Self {
        Self { attacher, read_memory, counters: Counters::Unopened, has_heap_info: true }
    }

    fn open(&self) -> Result<Option<CountersFile>, Problem> {
        let target = &self.attacher.target;
        match CountersFile::open(target) {
            Err(_) if self.read_memory => {
                let (memory, tables) = memory::open(target)?;
                let place = counters::place_in_memory(&memory, &tables)?;
                place.map(|place| CountersFile::in_memory(target, memory, place)).transpose()
            }
            opened => opened.map(Some),
        }
    }

    fn by_counters(&mut self, may_reopen: bool) -> Option<bool> {
        let mut counters = match std::mem::replace(&mut self.counters, Counters::Useless) {
            Counters::Open(counters) => counters,
            Counters::Useless if !may_reopen => return None,
            Counters::Useless | Counters::Unopened => Box::new(self.open().ok()??),
        };
        counters.read().ok()?;
        let is_nearly_full = counters.heap()?.is_nearly_full();
        self.counters = Counters::Open(counters);
        Some(is_nearly_full)
    }

    fn by_attaching(&mut self) -> Option<bool> {
        let mut listener = self.attacher.open().ok()?;
        let heap = heap_report::read_heap(|command, argument| listener.command(command, argument)).ok()?;
        self.has_heap_info = heap.is_some();
        heap.map(|heap| heap.is_nearly_full())
    }
}

impl HeapCheck for HeapGuard {
    fn is_nearly_full(&mut self, may_attach: bool) -> bool {
        match self.by_counters(may_attach) {
            Some(is_nearly_full) => is_nearly_full,
            None => may_attach && self.has_heap_info && self.by_attaching() == Some(true),
        }
    }
}
