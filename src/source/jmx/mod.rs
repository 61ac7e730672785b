//! JMX over the target's local connector, through an embedded JVM and the bridge in `java/bridge`.

mod beans;
mod notifications;
mod runtime;
mod stacks;
mod threads;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::de::{DeserializeOwned, IgnoredAny};

pub use self::beans::{BeanReader, Wanted};
pub use self::notifications::Subscription;
pub use self::runtime::{Bridge, JavaHome, take_option_variables};
pub use self::stacks::StackSampler;
pub use self::threads::ThreadReader;
use crate::discovery::target::Target;
use crate::model::Nanos;
use crate::model::status::{Problem, Reason};

/// In another network namespace, the connector's port number would lead to whatever listens on it in ours.
pub fn is_reachable(target: &Target) -> Result<(), Problem> {
    let theirs = target.process.proc_link("ns/net").map_err(|error| Reason::PermissionDenied.because(error))?;
    let same = std::fs::read_link("/proc/self/ns/net").is_ok_and(|ours| ours == theirs);
    if same { Ok(()) } else { Err(Reason::OtherNetworkNamespace.into()) }
}

pub struct Session {
    bridge: &'static Bridge,
    key: u64,
    answers: Cell<bool>,
    /// The clock of the target's thread that serves this connection, when its cost was last taken.
    paid_until: Cell<Nanos>,
}

impl Session {
    pub fn open(bridge: &'static Bridge, address: &str) -> Result<Self, Problem> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        bridge.call::<IgnoredAny>(&format!("{key}\nopen\n{address}")).map_err(unreachable)?;
        Ok(Self { bridge, key, answers: Cell::new(true), paid_until: Cell::new(0) })
    }

    /// CPU that the target has spent on this connection since [`Self::take_cost`].
    pub fn unpaid_cost(&self) -> Result<Nanos, Problem> {
        let clock: HashMap<String, Figure> = self.attributes("java.lang:type=Threading", "CurrentThreadCpuTime")?;
        let now = clock.values().next().and_then(|clock| clock.0).unwrap_or(0);
        // A clock that fell is that of a new thread, serving a new socket.
        if now < self.paid_until.get() {
            self.paid_until.set(0);
        }
        Ok(now - self.paid_until.get())
    }

    pub fn take_cost(&self) -> Result<Nanos, Problem> {
        self.unpaid_cost().inspect(|cost| self.paid_until.set(self.paid_until.get() + cost))
    }

    fn call<T: DeserializeOwned>(&self, request: &[&str]) -> Result<T, Problem> {
        let reply = self.bridge.call(&format!("{}\n{}", self.key, request.join("\n")));
        self.answers.set(reply.is_ok());
        reply.map_err(unreachable)
    }

    fn attributes<T: DeserializeOwned>(&self, bean: &str, names: &str) -> Result<T, Problem> {
        self.call(&["get", bean, names])
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.call::<IgnoredAny>(&["close", &self.answers.get().to_string()]).ok();
    }
}

fn unreachable(error: anyhow::Error) -> Problem {
    Reason::Unreachable.because(format!("{error:#}"))
}

/// A number from a bean, where a negative one means that it is not known.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(from = "Option<i64>")]
struct Figure(Option<u64>);

impl From<Option<i64>> for Figure {
    fn from(value: Option<i64>) -> Self {
        Self(value.and_then(|value| value.try_into().ok()))
    }
}

impl Figure {
    fn millis_as_nanos(self) -> Option<Nanos> {
        self.0?.checked_mul(crate::model::MILLISECOND)
    }
}
