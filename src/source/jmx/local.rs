//! The one way from a JVM on this machine to a JMX session, for the daemon and the commands alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::peer::{JmxOptions, Peer};
use super::runtime::Bridge;
use super::session::Session;
use super::stacks::StackSampler;
use crate::attach::{Attacher, agent};
use crate::clock;
use crate::problem::Problem;

/// Connects to the JVM's management agent, and starts that if need be. `address` is that of a session which has just
/// ended without a fault; any other is asked for afresh.
pub fn connect(attacher: &Attacher, java_home: Option<&Path>, address: Option<String>) -> Result<Session, Problem> {
    // The JVM is not signalled, and no agent is started, before it is certain that jvmtap can use one.
    let prepare = || {
        agent::is_usable(&attacher.target)?;
        attacher.may_disturb()?;
        Bridge::get(java_home)
    };
    let bridge = prepare().inspect_err(|problem| attacher.explain_unused(problem))?;
    let address = address.map_or_else(|| agent::address(attacher), Ok)?;
    Session::open(Box::new(bridge), clock::monotonic(), address)
}

pub struct LocalPeer {
    attacher: Arc<Attacher>,
    java_home: Option<PathBuf>,
}

impl LocalPeer {
    pub fn new(attacher: Arc<Attacher>, options: &JmxOptions) -> Self {
        Self { attacher, java_home: options.java_home.clone() }
    }
}

impl Peer for LocalPeer {
    fn connect(&self, address: Option<String>) -> Result<Session, Problem> {
        connect(&self.attacher, self.java_home.as_deref(), address)
    }

    fn is_stopped(&self) -> bool {
        self.attacher.target.is_stopped() == Some(true)
    }

    fn stack_sampler(&self) -> StackSampler {
        StackSampler::new(&self.attacher.target)
    }
}
