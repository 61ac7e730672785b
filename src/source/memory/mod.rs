//! The JVM's memory as a source: when to read what, and the facts that it gives. It needs nothing of the JVM, and so works
//! in a full heap and on a stopped process.

mod allocation;
pub mod dump;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod locks;
mod request_threads;
mod resident;
mod scanner;
mod stacks;
mod threads;
mod tids;

use std::sync::Arc;

use self::request_threads::RequestThreadReader;
use self::resident::{ResidentReader, Subject};
use self::scanner::ThreadScanner;
use self::tids::Tids;
use super::counters::TrustedCounters;
use super::interface::{Depth, PassiveSource};
use crate::hotspot::Hotspot;
use crate::hotspot::vm::{Capability, Vm};
use crate::model::fact::{Fact, Report, Topic};
use crate::model::memory::BufferPool;
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::status::Status;
use crate::model::{Nanos, SECOND};
use crate::problem::{Problem, Reason};

const VALID_FOR: Nanos = 10 * SECOND;

pub struct MemorySource {
    hotspot: Arc<Hotspot>,
    counters: TrustedCounters,
    threads: ThreadScanner,
    request_threads: RequestThreadReader,
    /// `None` until the memory has been opened.
    tids: Option<Tids>,
    /// How the last scan of the threads went. `None` before the first.
    scan: Option<Result<(), Problem>>,
    resident: ResidentReader,
    /// The last reading. It stands through pauses, which in a GC spiral are in the way of nearly every read.
    direct_buffers: Option<BufferPool>,
    /// The last size that could be read. The account needs one even after ZGC has moved the counter and until its next use.
    direct_buffer_bytes: Option<u64>,
}

impl MemorySource {
    pub fn new(hotspot: Arc<Hotspot>) -> Self {
        Self {
            hotspot,
            counters: TrustedCounters::default(),
            threads: ThreadScanner::default(),
            request_threads: RequestThreadReader::default(),
            tids: None,
            scan: None,
            resident: ResidentReader::default(),
            direct_buffers: None,
            direct_buffer_bytes: None,
        }
    }

    fn read_counters(&mut self, vm: &Vm, depth: Depth, now: Nanos, facts: &mut Vec<Fact>) -> Result<(), Problem> {
        facts.extend(self.counters.read(depth, now, || vm.counters(&self.hotspot.target.launch))?);
        for fact in facts {
            if let Fact::Spaces(spaces) = fact {
                spaces.current = vm.current_use(spaces)?;
            }
        }
        Ok(())
    }

    fn read_threads(&mut self, vm: &Vm, depth: Depth, now: Nanos) -> Result<(), Problem> {
        let tids = match &mut self.tids {
            Some(tids) => tids,
            none => none.insert(Tids::new(self.hotspot.target.clone())?),
        };
        // A name that the tables lack does not come back, so only another failure brings the next scan forward.
        let is_settled =
            |scan: &Result<(), Problem>| !scan.as_ref().is_err_and(|it| it.reason != Reason::UnknownLayout);
        match &self.scan {
            Some(scan) if depth < Depth::Scan && is_settled(scan) => {
                self.threads.follow(vm, tids, now).and(scan.clone())
            }
            _ => self.scan.insert(self.threads.scan(vm, tids, now)).clone(),
        }
    }
}

impl PassiveSource for MemorySource {
    fn read(&mut self, depth: Depth, needs: &Needs, now: Nanos) -> Result<Report, Problem> {
        let mut facts = Vec::new();
        if let Some(tids) = self.tids.as_ref().filter(|_| self.request_threads.is_due(&needs.request_threads, now)) {
            let (vm, known) = (self.hotspot.vm()?, |tid| self.threads.with_tid(tid));
            facts.push(Fact::RequestThreads(self.request_threads.read(&needs.request_threads, known, &vm, tids)));
        }
        if depth < Depth::Snapshot && (self.tids.is_none() || !needs.wants(Source::Memory, Topic::Safepoints)) {
            return Ok(Report::facts(facts, now + VALID_FOR));
        }
        let vm = self.hotspot.vm()?;
        let counters = self.read_counters(&vm, depth, now, &mut facts);
        if depth < Depth::Snapshot {
            return Ok(Report::facts(facts, now + VALID_FOR));
        }
        let threads = self.read_threads(&vm, depth, now);
        facts.extend(self.threads.facts());
        facts.extend(vm.memory_limits().map(Fact::MemoryLimits));
        facts.extend(vm.code_cache().map(|pools| Fact::CodeCache(pools.into())));
        facts.extend(vm.committed_metaspace().map(Fact::CommittedMetaspace));
        self.direct_buffers = vm.direct_buffers().ok().and_then(|pool| pool.or(self.direct_buffers.take()));
        if let Some(pool) = self.direct_buffers.clone() {
            self.direct_buffer_bytes = pool.used;
            facts.push(Fact::Buffers([pool].into()));
        }
        let (process, stacks) = (&self.hotspot.target.process, self.threads.stacks());
        let subject = Subject { process, vm: &vm, stacks, direct_buffer_bytes: self.direct_buffer_bytes };
        self.resident.advance(&subject, depth == Depth::Scan, needs.fresh_account, now);
        facts.extend(self.resident.account().map(Fact::Resident));
        let problem = threads.and(counters).err().or_else(|| first_lack(&vm)).or_else(|| self.resident.problem());
        Ok(Report {
            status: Some(problem.map_or(Status::Up, Status::Limited)),
            ..Report::facts(facts, now + VALID_FOR)
        })
    }
}

/// The core makes up for the total of ended threads, and only discovery reads the main class.
fn first_lack(vm: &Vm) -> Option<Problem> {
    let is_optional = |capability| matches!(capability, Capability::AllocationOfEndedThreads | Capability::MainClass);
    vm.lacks().into_iter().find(|&(capability, _)| !is_optional(capability)).map(|(_, problem)| problem)
}
