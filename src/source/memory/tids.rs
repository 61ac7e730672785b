//! The kernel's view of a JVM's threads, where the JVM knows them by the ids of another pid namespace.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use crate::model::{Nanos, Tid};
use crate::problem::optional;
use crate::target::Target;
use crate::target::tasks::Tasks;

/// What reading the threads needs of the kernel.
pub trait KernelThreads {
    /// Brings [`Self::tid`] up to date with the threads that have started.
    fn refresh(&mut self) -> io::Result<()>;
    fn tid(&self, inner_tid: i32) -> Option<Tid>;
    fn name(&self, tid: Tid) -> Option<String>;
    /// The CPU of a thread that neither runs nor waits to. The clock of one that runs can stand still for a tick.
    fn clock_if_asleep(&self, tid: Tid) -> Option<Nanos>;
}

pub struct Tids {
    target: Arc<Target>,
    tasks: Tasks,
    /// `None` where the JVM shares jvmtap's namespace.
    by_inner_tid: Option<HashMap<i32, Tid>>,
}

impl Tids {
    pub fn new(target: Arc<Target>) -> io::Result<Self> {
        let namespaces = target.process.status("status")?.nspid.map_or(1, |pids| pids.len());
        Ok(Self { tasks: Tasks::open(&target.process)?, by_inner_tid: (namespaces > 1).then(HashMap::new), target })
    }

    /// `None` also where the kernel keeps no clocks, and writes 0.
    pub fn clock(&self, tid: Tid) -> Option<Nanos> {
        self.tasks.clock(tid).ok().filter(|&cpu| cpu > 0)
    }
}

impl KernelThreads for Tids {
    fn refresh(&mut self) -> io::Result<()> {
        let Some(by_inner_tid) = &mut self.by_inner_tid else { return Ok(()) };
        let mut new: HashSet<Tid> = self.tasks.list()?.into_iter().collect();
        by_inner_tid.retain(|_, tid| new.remove(tid));
        for tid in new {
            let status = optional(self.target.process.status(&format!("task/{tid}/status")))?;
            by_inner_tid.extend(status.and_then(|status| status.nspid?.last().map(|&inner_tid| (inner_tid, tid))));
        }
        Ok(())
    }

    fn tid(&self, inner_tid: i32) -> Option<Tid> {
        self.by_inner_tid.as_ref().map_or(Some(inner_tid), |known| known.get(&inner_tid).copied())
    }

    fn name(&self, tid: Tid) -> Option<String> {
        self.tasks.name(tid).ok()
    }

    fn clock_if_asleep(&self, tid: Tid) -> Option<Nanos> {
        // gVisor has no clocks.
        (!self.tasks.is_running(tid)).then(|| self.tasks.clock(tid).unwrap_or(0))
    }
}
