//! The JDK's local management agent: whether it is of use, starting it, and its JMX address.

use std::io::ErrorKind;

use rustix::fs::OFlags;

use super::attacher::{Attacher, Listener, Readiness};
use super::heap_report;
use super::preflight::{self, Step};
use crate::clock;
use crate::model::fact::Effect;
use crate::problem::{Class, Problem, Reason};
use crate::target::Target;
use crate::target::counters::CountersFile;

const ADDRESS_PROPERTY: &str = "com.sun.management.jmxremote.localConnectorAddress=";

/// What rules the agent out, however attaching goes.
pub fn is_usable(target: &Target) -> Result<(), Problem> {
    // In another network namespace, the connector's port number would lead to whatever listens on it in ours.
    if target.process.proc_link("ns/net")? != std::fs::read_link("/proc/self/ns/net")? {
        return Err(Reason::OtherNetworkNamespace.into());
    }
    if is_missing(target) { Err(Reason::NoManagementAgent.into()) } else { Ok(()) }
}

/// The agent's JMX address. The agent is started unless it runs already.
pub fn address(attacher: &Attacher) -> Result<String, Problem> {
    let asked = attacher.open().and_then(|mut listener| ask_or_start(attacher, &mut listener));
    let address = asked.or_else(|problem| without_attaching(&attacher.target, problem))?;
    attacher.announce(Effect::LoadingAgent);
    Ok(address)
}

/// What [`address`] would find, by reading alone. `attach` is the outcome of attaching's own dry run.
pub fn dry_run(target: &Target, attach: Result<Readiness, Problem>) -> Result<Prospect, Problem> {
    is_usable(target)?;
    match attach {
        Err(problem) => without_attaching(target, problem).map(|_| Prospect::Running),
        Ok(_) if published_address(target)?.is_some() => Ok(Prospect::Running),
        Ok(_) => preflight::may_start_agent(target).map(|()| Prospect::ToBeStarted),
    }
}

pub enum Prospect {
    Running,
    ToBeStarted,
}

fn ask_or_start(attacher: &Attacher, listener: &mut Listener<'_>) -> Result<String, Problem> {
    // First, because even asking for the address runs Java code.
    let room = heap_report::read(|command, argument| listener.command(command, argument))?;
    preflight::check_jvm_memory(room, Step::Connect)?;
    if let Some(address) = ask_address(listener)? {
        return Ok(address);
    }
    listener.failed_agent_starts().permit_retry(clock::now())?;
    preflight::may_start_agent(&attacher.target)?;
    preflight::check_jvm_memory(room, Step::StartAgent)?;
    attacher.announce(Effect::LoadingAgent);
    let output = listener.diagnostic_command("ManagementAgent.start_local")?;
    ask_address(listener)?.ok_or_else(|| {
        let reason = if output.contains("OutOfMemoryError") { Reason::ShortOfMemory } else { Reason::AgentFailed };
        let problem = reason.because(output.lines().next().unwrap_or("it published no address"));
        // Each failure may leave an error in the JVM's output.
        listener.failed_agent_starts().add(problem, clock::now())
    })
}

fn ask_address(listener: &mut Listener<'_>) -> Result<Option<String>, Problem> {
    let properties = listener.command("agentProperties", "")?;
    Ok(properties.lines().find_map(|line| line.strip_prefix(ADDRESS_PROPERTY)).map(|value| value.replace('\\', "")))
}

/// The address of an agent that a flag or an earlier jvmtap has started, where attaching has failed with `problem`.
fn without_attaching(target: &Target, problem: Problem) -> Result<String, Problem> {
    let holds_for_jmx_too = matches!(problem.reason.class(), Class::SafetyHold | Class::Transient)
        || matches!(problem.reason, Reason::Stopped | Reason::OwnShortage);
    if holds_for_jmx_too {
        return Err(problem);
    }
    let address = published_address(target)?.ok_or(problem)?;
    preflight::check_limits(target, Step::Connect).map(|()| address)
}

fn published_address(target: &Target) -> Result<Option<String>, Problem> {
    Ok(CountersFile::open_if_any(target)?.and_then(|file| file.connector_address()))
}

/// Whether the JVM's runtime lacks the agent. Asking it to start one would put an error in its output.
fn is_missing(target: &Target) -> bool {
    let Some(mapped) = target.mapped.as_ref().filter(|_| !target.is_jdk8()) else { return false };
    let open = |file: &str| target.process.open_in_root(&mapped.library_dir().join(file), OFlags::PATH);
    open("libjava.so").is_ok() && open("libmanagement_agent.so").is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
