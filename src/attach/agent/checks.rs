//! Whether a JVM can have a management agent, and whether it is safe to start one now.

use std::io::ErrorKind;

use rustix::fs::OFlags;

use crate::attach::attacher::Listener;
use crate::attach::heap_report::Room;
use crate::attach::preflight::{self, Step};
use crate::clock;
use crate::problem::{Problem, Reason};
use crate::target::Target;

/// The system property that either agent sets as it starts.
const MARK_OF_AN_AGENT: &str = "java.rmi.server.randomIDs";

/// What rules the agent out, however attaching goes.
pub fn is_usable(target: &Target) -> Result<(), Problem> {
    // In another network namespace, the connector's port number would lead to whatever listens on it in ours.
    if target.process.proc_link("ns/net")? != std::fs::read_link("/proc/self/ns/net")? {
        return Err(Reason::OtherNetworkNamespace.into());
    }
    if is_missing(target) { Err(Reason::NoManagementAgent.into()) } else { Ok(()) }
}

pub fn may_start(target: &Target, listener: &mut Listener<'_>, room: Room) -> Result<(), Problem> {
    listener.failed_agent_starts().permit_retry(clock::now())?;
    preflight::check_runtime(target)?;
    let has_room = preflight::check_limits(target, Step::StartAgent)
        .and_then(|()| preflight::check_jvm_memory(room, Step::StartAgent));
    // A stopped agent's classes stay loaded. The room that they took must not be held against the next start.
    if has_room.is_err() && has_had_an_agent(target, listener)? { Ok(()) } else { has_room }
}

/// Fails while the JVM has yet to start an agent that its options ask for. It does so only after its `-javaagent`s have
/// run, and would then take the place of a locked agent, so that a stop would end the application's.
pub fn expects_no_agent(target: &Target) -> Result<(), Problem> {
    if target.launch.asks_for_management_agent() && !target.has_settled() {
        return Err(Reason::Starting.because("the JVM's options ask for a management agent"));
    }
    if target.launch.sets_property("com.sun.management.jmxremote.port") {
        return Err(Reason::AgentTaken.because("its options ask for one, which has not started yet"));
    }
    Ok(())
}

fn has_had_an_agent(target: &Target, listener: &mut Listener<'_>) -> Result<bool, Problem> {
    if target.launch.sets_property(MARK_OF_AN_AGENT) {
        return Ok(false);
    }
    let properties = listener.command("properties", "")?;
    Ok(properties.lines().any(|line| line.strip_suffix("=true") == Some(MARK_OF_AN_AGENT)))
}

/// Whether the JVM's runtime lacks the agent. Asking it to start one would put an error in its output.
fn is_missing(target: &Target) -> bool {
    let Some(mapped) = target.mapped.as_ref().filter(|_| !target.is_jdk8()) else { return false };
    let open = |file: &str| target.process.open_in_root(&mapped.library_dir().join(file), OFlags::PATH);
    open("libjava.so").is_ok() && open("libmanagement_agent.so").is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Notes a start that the JVM has answered with `output`, and that has failed. Each failure may leave an error in the
/// JVM's own output, so the next try is put off.
pub fn note_failed_start(listener: &mut Listener<'_>, reason: Reason, output: &str) -> Problem {
    listener.failed_agent_starts().add(failure(reason, output), clock::now())
}

/// The problem in the `output` of one of the agent's commands.
pub fn failure(reason: Reason, output: &str) -> Problem {
    let reason = if output.contains("OutOfMemoryError") { Reason::ShortOfMemory } else { reason };
    reason.because(output.lines().next().unwrap_or("the JVM gave no error"))
}
