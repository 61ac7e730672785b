//! What outside the JVM makes attaching unsafe: its limits, and a runtime that has changed on disk.

use crate::discovery::target::Target;
use crate::model::status::{Problem, Reason};
use crate::source::kernel::{free_memory, free_threads};

/// The agent and its first poll add 30 to 65 MB to most JVMs.
const MEMORY_NEEDED_MIB: u64 = 64;
/// The listener, the agent's five, and as many again for the application.
const THREADS_NEEDED: u64 = 12;

/// A JVM that cannot start the attach listener's thread exits.
pub fn has_threads_to_spare(target: &Target) -> Result<(), Problem> {
    match free_threads(&target.process) {
        Some(free) if free < THREADS_NEEDED => {
            Err(Reason::ShortOfThreads.because(format!("{free} are free, of {THREADS_NEEDED} needed")))
        }
        _ => Ok(()),
    }
}

pub fn may_start_agent(target: &Target) -> Result<(), Problem> {
    // The agent would load another release's libraries, and a class that fails to initialise is broken for good.
    if target.runtime_is_replaced() {
        return Err(Reason::RuntimeReplaced.into());
    }
    match free_memory(&target.process).map(|bytes| bytes >> 20) {
        Some(free) if free < MEMORY_NEEDED_MIB => Err(Reason::ShortOfMemory
            .because(format!("{free} MiB are free under its container's limit, of {MEMORY_NEEDED_MIB} needed"))),
        _ => has_threads_to_spare(target),
    }
}
