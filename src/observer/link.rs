//! The thread that talks to one JVM: it attaches, connects and polls. Only this thread can be held up by the target.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::poller::{Ending, Poller};
use super::{Mode, Observed, Options};
use crate::clock;
use crate::discovery::target::Target;
use crate::model::profile::StackSample;
use crate::model::reading::{Beans, Collection, CollectorTotals};
use crate::model::status::{Problem, Reason, Source, Status};
use crate::model::text::Text;
use crate::model::threads::roster::Roster;
use crate::model::{Nanos, Tid};
use crate::source::attach::{self, Attacher};
use crate::source::gclog::GcLog;
use crate::source::jmx::{self, Bridge, JavaHome, Session};
use crate::source::perfdata::CountersFile;

const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Each try at a hung connector may leave one more of the target's threads stuck.
const SLOWEST_RETRY: Duration = Duration::from_secs(300);
const MAX_DUMPS: u32 = 2;

/// What the link tells the sampler.
pub enum Update {
    Status(Source, Status),
    Attaching(bool),
    /// The JVM is about to load classes for jvmtap, and compile them.
    LoadingAgent,
    Subscribed(bool),
    DumpedNames(Vec<(Tid, Text)>),
    Polled {
        beans: Arc<Beans>,
        roster: Arc<Roster>,
    },
    Spent {
        cost: Nanos,
        once: bool,
    },
    Limited(bool),
    Stacks(Vec<StackSample>),
    Collections(Vec<Collection>, Option<Nanos>),
    GcLog(Box<GcLog>),
    CollectorTotals(Vec<CollectorTotals>, Nanos),
}

#[derive(Clone)]
pub struct Updates(pub Sender<Update>);

impl Updates {
    /// The sampler goes first when the JVM exits, and then nobody needs the update.
    pub fn send(&self, update: Update) {
        self.0.send(update).ok();
    }

    pub fn down(&self, sources: &[Source], problem: &Problem) {
        for &source in sources {
            self.send(Update::Status(source, Status::Down(problem.clone())));
        }
    }
}

/// Whether to talk to the JVM at all, and with which runtime.
pub fn permitted<'a>(target: &Target, options: &'a Options) -> Result<&'a JavaHome, Problem> {
    if options.mode == Mode::Passive {
        return Err(Reason::PassiveMode.into());
    }
    if !options.selected_explicitly && target.uid != rustix::process::geteuid().as_raw() {
        return Err(Reason::NotSelected.into());
    }
    options.java_home.as_ref().map_err(Clone::clone)
}

/// What rules JMX out for the JVM's whole life.
pub fn offers_jmx(target: &Target) -> Result<(), Problem> {
    jmx::is_reachable(target)?;
    if attach::lacks_management_agent(target) { Err(Reason::NoManagementAgent.into()) } else { Ok(()) }
}

/// The agent may run already, started by a flag or an earlier jvmtap. Its address is then in the counters file.
pub fn published_address(target: &Target) -> Option<String> {
    offers_jmx(target).ok().and(CountersFile::open(target).ok()?.connector_address())
}

/// The agent's address, from attaching or, if that failed, from the counters file.
pub fn agent_address(target: &Target, attached: Result<String, Problem>) -> Result<String, Problem> {
    match attached {
        Err(problem) if !problem.reason.is_caution() => {
            let address = published_address(target).ok_or(problem)?;
            attach::may_ask(target).map(|()| address)
        }
        attached => attached,
    }
}

pub struct Link<'a> {
    target: &'a Arc<Target>,
    options: &'a Options,
    updates: Updates,
    observed: &'a Observed,
    attacher: Attacher<'a>,
    dumps_left: u32,
    wants_log: bool,
    address: Option<String>,
}

impl<'a> Link<'a> {
    pub fn new(target: &'a Arc<Target>, options: &'a Options, updates: Updates, observed: &'a Observed) -> Self {
        let dumps_left = if target.vm_thread.is_some() { 0 } else { MAX_DUMPS };
        Self {
            target,
            options,
            updates,
            observed,
            attacher: Attacher::new(target, &observed.stop),
            dumps_left,
            wants_log: options.follow_log,
            address: None,
        }
    }

    pub fn run(mut self, java_home: &JavaHome) {
        let both = [Source::Attach, Source::Jmx];
        if let (Err(problem), true) = (offers_jmx(self.target), self.dumps_left == 0 && !self.wants_log) {
            return self.updates.down(&both, &problem);
        }
        if self.options.whole_run && self.dumps_left == 0 {
            return;
        }
        let wait = clock::until(self.target.jvm_started + clock::nanos(self.options.attach_delay));
        if !wait.is_zero() {
            self.updates.down(&both, &Reason::TooYoung.into());
            if !self.observed.stop.sleep(wait) {
                return;
            }
            self.updates.down(&both, &Reason::Starting.into());
        }
        if self.options.whole_run {
            // The management agent would add its own CPU to the run's.
            let names = attach::accepts_attach(self.target).and_then(|()| self.attacher.thread_names());
            return self.updates.send(Update::DumpedNames(names.unwrap_or_default()));
        }
        let mut poller = Poller::new(self.target, self.options, self.updates.clone(), self.observed);
        let mut retry = FIRST_RETRY;
        loop {
            let polls_before = poller.polls;
            let problem = match self.connect(java_home).and_then(|session| poller.run(&session)) {
                Ok(Ending::Stopped) => return,
                Ok(Ending::Reconnect) => continue,
                Err(problem) => problem,
            };
            // The target drops a client that has been idle for two minutes, which is no fault: just connect again.
            if poller.polls > polls_before && problem.reason == Reason::Unreachable {
                retry = FIRST_RETRY;
                if poller.was_idle() {
                    continue;
                }
            }
            self.updates.down(&[Source::Jmx], &problem);
            // Looking at a stopped JVM costs it nothing, so that needs no back-off.
            let wait = if problem.reason == Reason::Stopped {
                FIRST_RETRY
            } else {
                let longer = (retry * 2).min(SLOWEST_RETRY);
                std::mem::replace(&mut retry, longer)
            };
            if problem.reason.is_final() || !self.observed.stop.sleep(wait) {
                return;
            }
        }
    }

    fn connect(&mut self, java_home: &JavaHome) -> Result<Session, Problem> {
        if self.target.process.is_stopped() {
            return Err(Reason::Stopped.into());
        }
        if self.address.is_none() {
            self.updates.send(Update::Attaching(true));
            let attached = self.attach(java_home);
            self.updates.send(Update::Attaching(false));
            self.address = Some(agent_address(self.target, attached)?);
            self.updates.send(Update::LoadingAgent);
        }
        Session::open(Bridge::get(java_home)?, self.address.as_deref().unwrap_or_default())
    }

    fn attach(&mut self, java_home: &JavaHome) -> Result<String, Problem> {
        let updates = self.updates.clone();
        let sources: &[Source] = if self.wants_log { &[Source::Attach, Source::GcLog] } else { &[Source::Attach] };
        let failed = |problem: &Problem| updates.down(sources, problem);
        attach::accepts_attach(self.target).inspect_err(failed)?;
        // No agent is started in a target before it is certain that jvmtap can use it.
        Bridge::get(java_home).inspect_err(failed)?;
        if self.dumps_left > 0 {
            let names = self.attacher.thread_names();
            self.dumps_left = match &names {
                Ok(_) => 0,
                Err(problem) => self.dumps_left - u32::from(problem.reason == Reason::NoAnswer),
            };
            updates.send(Update::DumpedNames(names.inspect_err(failed)?));
            updates.send(Update::Status(Source::Attach, Status::Up));
        }
        if self.wants_log {
            match GcLog::switch_on(self.target, &mut self.attacher) {
                Ok(log) => updates.send(Update::GcLog(Box::new(log))),
                Err(problem) if matches!(problem.reason, Reason::NoVmLog | Reason::GcLogFailed) => {
                    updates.down(&[Source::GcLog], &problem);
                }
                Err(problem) => return Err(problem).inspect_err(failed),
            }
            self.wants_log = false;
            updates.send(Update::Status(Source::Attach, Status::Up));
        }
        offers_jmx(self.target)?;
        let address = self.attacher.connector_address(|| updates.send(Update::LoadingAgent));
        match &address {
            Err(problem) if !(problem.reason.is_caution() && self.attacher.has_answered) => failed(problem),
            _ => updates.send(Update::Status(Source::Attach, Status::Up)),
        }
        address
    }
}
