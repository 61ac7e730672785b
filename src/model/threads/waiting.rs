//! The threads that wait in the middle of their work, and virtual threads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::activity::Judgement;
use super::stack::Stack;
use crate::model::{JavaId, Tid};
use crate::text::Text;

/// One look at every thread's stack.
#[derive(Clone, Debug, Default)]
pub struct StackScan {
    pub groups: Vec<SameStack>,
    /// The stacks of some of the threads in deadlocks.
    pub deadlocked: Vec<(JavaId, Arc<Stack>)>,
    pub has_virtual_threads: bool,
    pub walks: Walks,
}

#[derive(Clone, Debug)]
pub struct SameStack {
    pub stack: Arc<Stack>,
    pub judgement: Judgement,
    pub is_pinned: bool,
    pub threads: Vec<Option<Tid>>,
    /// Of the lock that the first of them waits for.
    pub owner: Option<(Text, Option<Arc<Stack>>)>,
}

/// How the attempts to read a stack have ended, since jvmtap started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Walks {
    pub complete: u64,
    pub failed: u64,
    /// The thread ran Java code, or did not stand still.
    pub running: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiting {
    /// The largest first.
    pub groups: Vec<WaitingGroup>,
    /// By pool, the threads that wait in places beyond those of `groups`.
    pub elsewhere: Vec<(Text, u64)>,
    pub deadlocked: Vec<(JavaId, Vec<Text>)>,
    /// Virtual threads that wait without leaving their carriers. `None` on a JDK that has none.
    pub pinned: Option<u64>,
    /// The shutdown hooks that wait. `None` unless the JVM is running its hooks.
    pub shutdown_hooks: Option<Vec<WaitingGroup>>,
    pub walks: Walks,
}

/// The threads of one pool that wait in one method.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WaitingGroup {
    pub pool: Text,
    pub pool_threads: u64,
    pub threads: u64,
    /// Their innermost method outside the JDK.
    pub frame: Text,
    /// Whether they are carriers whose virtual threads cannot leave them.
    pub are_pinned: bool,
    /// For how many scans in a row they have held up their pool.
    pub scans: u32,
    /// The commonest of their stacks, innermost first.
    pub stack: Vec<Text>,
    /// Of the lock that one of them waits for.
    pub owner: Option<LockOwner>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LockOwner {
    pub name: Text,
    /// Empty while it runs Java code.
    pub stack: Vec<Text>,
}

impl WaitingGroup {
    pub fn is_stuck(&self) -> bool {
        self.scans > 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VirtualThreads {
    /// Whether the application is known to have used any.
    pub has_scheduler: bool,
    pub live: Option<u64>,
    /// Those that could run, and wait for a carrier.
    pub queued: Option<u64>,
}
