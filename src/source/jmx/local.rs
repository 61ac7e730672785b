//! The one way from a JVM on this machine to a JMX session, for the daemon and the commands alike.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::peer::{JmxOptions, Peer};
use super::runtime::Bridge;
use super::session::{Session, Transport};
use super::stacks::StackSampler;
use crate::attach::Attacher;
use crate::attach::agent::{self, Agent, Endpoint};
use crate::clock;
use crate::problem::{Class, Problem};

/// Dropping it stops a locked agent that no other jvmtap uses, and with that its sessions.
pub struct LocalPeer {
    attacher: Arc<Attacher>,
    java_home: Option<PathBuf>,
    agent: Agent,
    last_endpoint: Mutex<Option<Endpoint>>,
}

impl LocalPeer {
    pub fn new(attacher: Arc<Attacher>, options: &JmxOptions) -> Self {
        let agent = Agent::new(attacher.clone(), options.agent);
        Self { attacher, java_home: options.java_home.clone(), agent, last_endpoint: Mutex::default() }
    }
}

impl Peer for LocalPeer {
    /// Connects to the JVM's management agent, and starts one if need be.
    fn connect(&self, address: Option<String>) -> Result<Session, Problem> {
        // The JVM is not signalled, and no agent is started, before it is certain that jvmtap can use one.
        let prepare = || {
            agent::is_usable(&self.attacher.target)?;
            self.attacher.may_disturb()?;
            Bridge::get(self.java_home.as_deref())
        };
        let bridge = prepare().inspect_err(|problem| self.explain_unused(problem))?;
        let known = self.last_endpoint.lock().take().filter(|last| Some(&last.address) == address.as_ref());
        let endpoint = known.map_or_else(|| self.agent.endpoint(), Ok)?;
        let transport = LocalTransport { bridge, attacher: self.attacher.clone() };
        let session = Session::log_in(Box::new(transport), clock::monotonic(), &endpoint);
        if session.as_ref().is_err_and(|problem| problem.reason.class() == Class::Final) {
            self.agent.release();
        }
        *self.last_endpoint.lock() = Some(endpoint);
        session
    }

    fn is_stopped(&self) -> bool {
        self.attacher.target.is_stopped() == Some(true)
    }

    fn is_heap_nearly_full(&self, thorough: bool) -> bool {
        self.attacher.is_heap_nearly_full(thorough)
    }

    fn explain_unused(&self, problem: &Problem) {
        self.attacher.explain_unused(problem);
    }

    fn stack_sampler(&self) -> StackSampler {
        StackSampler::new(&self.attacher.target, self.attacher.pause_meter())
    }
}

struct LocalTransport {
    bridge: &'static Bridge,
    attacher: Arc<Attacher>,
}

impl Transport for LocalTransport {
    fn call(&self, request: &str) -> Result<String, Problem> {
        self.bridge.call(request)
    }

    fn has_room(&self) -> bool {
        !self.attacher.is_heap_nearly_full(false)
    }
}
