//! The Attach API, natively: start the JVM's listener if need be, then send commands over its socket.

pub mod dump;
mod guard;
pub mod memory;
mod ownership;
mod socket;
mod surroundings;
mod trigger;

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::fs::{Access, AtFlags, OFlags, accessat};
use rustix::process::Signal;

pub use self::guard::accepts_attach;
use self::socket::{Reply, Socket};
pub use self::surroundings::{may_ask, may_start_agent};
use self::trigger::Trigger;
use crate::clock;
use crate::discovery::target::Target;
use crate::discovery::tasks::Tasks;
use crate::model::status::{Problem, Reason};
use crate::model::text::Text;
use crate::model::{Nanos, SECOND, Tid};
use crate::stop::Stop;

const MAX_SIGNALS: u32 = 3;
/// A long GC pause delays the answer.
const ANSWER_TIME: Nanos = 60 * SECOND;
const FIRST_BACK_OFF: Nanos = 60 * SECOND;
const POLL: Duration = Duration::from_millis(20);
const ADDRESS_PROPERTY: &str = "com.sun.management.jmxremote.localConnectorAddress=";

pub struct Attacher<'a> {
    target: &'a Target,
    signals_sent: u32,
    next_signal_at: Nanos,
    /// A start of the agent that failed is not repeated: it may have left an error in the JVM's output.
    failed_start: Option<Problem>,
    pub has_answered: bool,
    stop: &'a Stop,
}

fn no_answer(error: io::Error) -> Problem {
    Reason::NoAnswer.because(error)
}

/// Whether the JVM's runtime lacks the management agent. Asking it to start one would put an error in its output.
pub fn lacks_management_agent(target: &Target) -> bool {
    let Some(mapped) = target.mapped.as_ref().filter(|_| !target.is_jdk8()) else { return false };
    let exists = |file: &str| target.process.open_in_root(&mapped.library_dir().join(file), OFlags::PATH).is_ok();
    exists("libjava.so") && !exists("libmanagement_agent.so")
}

/// Whether attaching would work, found by reading alone. `true` if the socket is open already.
pub fn foresee(target: &Target) -> Result<bool, Problem> {
    accepts_attach(target)?;
    if ownership::has_own_socket(target) {
        return may_ask(target).map(|()| true);
    }
    ownership::check(target)?;
    let tmp_is_writable = || -> io::Result<()> {
        let tmp = target.process.open_tmp()?;
        Ok(accessat(&tmp, ".", Access::WRITE_OK, AtFlags::EACCESS)?)
    };
    target.process.as_owner(tmp_is_writable).flatten().map_err(|error| Reason::TmpNotWritable.because(error))?;
    guard::may_signal(target, false).map(|()| false)
}

/// Sends a last diagnostic command, with no signal and little waiting. A stopped JVM runs it when it resumes.
pub fn farewell(target: &Target, line: &str) -> Result<(), Problem> {
    let Socket::Open(stream) = target.process.as_owner(|| socket::connect(target)).map_err(no_answer)?? else {
        return Err(Reason::SocketDeleted.into());
    };
    stream.set_read_timeout(Some(Duration::from_secs(2))).map_err(no_answer)?;
    socket::request(stream, "jcmd", line).and_then(Reply::text).map(drop).map_err(no_answer)
}

impl<'a> Attacher<'a> {
    pub fn new(target: &'a Target, stop: &'a Stop) -> Self {
        Self { target, stop, signals_sent: 0, next_signal_at: 0, failed_start: None, has_answered: false }
    }

    /// Starts the JDK's local management agent unless it runs already, and returns its JMX address.
    pub fn connector_address(&mut self, before_start: impl FnOnce()) -> Result<String, Problem> {
        // First, because even asking for the address runs Java code.
        self.check_memory(&memory::TO_CONNECT)?;
        if let Some(address) = self.published_address()? {
            return Ok(address);
        }
        self.failed_start.clone().map_or(Ok(()), Err)?;
        may_start_agent(self.target)?;
        self.check_memory(&memory::TO_START_AGENT)?;
        before_start();
        let output = self.diagnostic_command("ManagementAgent.start_local")?;
        let reason =
            if output.contains("OutOfMemoryError") { Reason::ShortOfMemory } else { Reason::NoManagementAgent };
        let failure = reason.because(output.lines().next().unwrap_or("it published no address"));
        self.published_address()?.ok_or_else(|| self.failed_start.insert(failure).clone())
    }

    pub fn diagnostic_command(&mut self, line: &str) -> Result<String, Problem> {
        self.command("jcmd", line)?.text().map_err(no_answer)
    }

    /// Takes one thread dump, which costs the target a safepoint.
    pub fn thread_names(&mut self) -> Result<Vec<(Tid, Text)>, Problem> {
        let mut names = dump::thread_names(self.command("threaddump", "")?.output).map_err(no_answer)?;
        let process = &self.target.process;
        let inner_tid = |tid: Tid| process.status(&format!("task/{tid}/status")).ok()?.nspid?.last().copied();
        let tids = Tasks::open(process).and_then(|tasks| tasks.list()).map_err(no_answer)?;
        Ok(tids.into_iter().filter_map(|tid| Some((tid, names.remove(&inner_tid(tid)?)?))).collect())
    }

    fn check_memory(&mut self, needs: &memory::Needs) -> Result<(), Problem> {
        memory::check_room(needs, |command, argument| self.command(command, argument)?.text().map_err(no_answer))
    }

    fn published_address(&mut self) -> Result<Option<String>, Problem> {
        let properties = self.command("agentProperties", "")?.text().map_err(no_answer)?;
        Ok(properties.lines().find_map(|line| line.strip_prefix(ADDRESS_PROPERTY)).map(|value| value.replace('\\', "")))
    }

    fn command(&mut self, command: &str, argument: &str) -> Result<Reply, Problem> {
        may_ask(self.target)?;
        let process = &self.target.process;
        let stream = process.as_owner(|| self.connect()).map_err(|error| Reason::PermissionDenied.because(error))??;
        socket::request(stream, command, argument).map_err(no_answer).inspect(|_| self.has_answered = true)
    }

    fn connect(&mut self) -> Result<UnixStream, Problem> {
        let target = self.target;
        let give_up_at = clock::now() + ANSWER_TIME;
        let mut trigger = None;
        // The last round holds the lock: another attacher may have started the listener while we waited for it.
        loop {
            let stale = match socket::connect(target) {
                Ok(Socket::Open(stream)) => {
                    trigger::remove_abandoned(target).ok();
                    return Ok(stream);
                }
                found => matches!(ownership::check(target).and(found)?, Socket::Stale),
            };
            if self.signals_sent >= MAX_SIGNALS
                || clock::now() < self.next_signal_at
                || clock::now() > give_up_at
                || self.stop.is_set()
            {
                return Err(Reason::NoAnswer.into());
            }
            if let Some(trigger) = trigger {
                guard::may_signal(target, stale)?;
                return self.signal_and_wait(trigger);
            }
            trigger = Trigger::take(target).map_err(|error| Reason::TmpNotWritable.because(error))?;
            if trigger.is_none() {
                std::thread::sleep(POLL);
            }
        }
    }

    fn signal_and_wait(&mut self, mut trigger: Trigger) -> Result<UnixStream, Problem> {
        let process = &self.target.process;
        trigger.await_answer().map_err(|error| Reason::TmpNotWritable.because(error))?;
        self.signals_sent += 1;
        if let Err(error) = process.signal(Signal::QUIT) {
            trigger.settle();
            return Err(Reason::PermissionDenied.because(error));
        }
        let mut deadline = clock::now() + ANSWER_TIME;
        while clock::now() < deadline {
            std::thread::sleep(POLL);
            if let Ok(Socket::Open(stream)) = socket::connect(self.target) {
                trigger.settle();
                return Ok(stream);
            }
            if process.has_exited() {
                trigger.settle();
                break;
            }
            if self.stop.is_set() {
                deadline = deadline.min(clock::now() + 2 * SECOND);
            } else if process.is_stopped()
                || process.status("status").is_ok_and(|status| status.shdpnd & guard::SIGQUIT_BIT != 0)
            {
                deadline = clock::now() + ANSWER_TIME;
            }
        }
        self.next_signal_at = clock::now() + FIRST_BACK_OFF * 5u64.pow(self.signals_sent - 1);
        Err(Reason::NoAnswer.into())
    }
}
