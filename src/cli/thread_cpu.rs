//! The CPU that a JVM's threads of one kind use while a command runs.

use std::collections::HashMap;

use crate::model::threads::kernel_name;
use crate::model::{Nanos, Tid};
use crate::target::Target;
use crate::target::tasks::Tasks;

/// Each thread's kernel name and clock.
pub struct ThreadClocks(HashMap<Tid, (String, Nanos)>);

impl ThreadClocks {
    /// `None` if the JVM has ended, or if the kernel lacks its threads' names or clocks.
    pub fn read(target: &Target) -> Option<Self> {
        let tasks = Tasks::open(&target.process).ok()?;
        tasks.clock(target.vm_thread()?).ok()?;
        let read = |tid: Tid| {
            let name = tasks.name(tid).ok()?;
            Some((tid, (kernel_name::as_before_26(&name).unwrap_or(name), tasks.clock(tid).ok()?)))
        };
        Some(Self(tasks.list().ok()?.into_iter().filter_map(read).collect()))
    }

    /// What the threads with such names have used. Those that ended meanwhile are missed.
    pub fn used_since(&self, before: &Self, is_wanted: impl Fn(&str) -> bool) -> Nanos {
        let earlier = |tid: &Tid| before.0.get(tid).map_or(0, |&(_, clock)| clock);
        let wanted = self.0.iter().filter(|(_, (name, _))| is_wanted(name));
        wanted.map(|(tid, (_, clock))| clock.saturating_sub(earlier(tid))).sum()
    }
}
