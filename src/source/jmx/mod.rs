//! JMX over the target's local connector, through an embedded JVM and the bridge in `java/bridge`.

mod beans;
mod notifications;
mod runtime;
mod threads;

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::de::{DeserializeOwned, IgnoredAny};

pub use self::beans::{BeanReader, Wanted};
pub use self::notifications::Subscription;
pub use self::runtime::{Bridge, EMBEDDED_JVM_THREAD, JavaHome, take_option_variables};
pub use self::threads::ThreadReader;
use crate::discovery::target::Target;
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
}

impl Session {
    pub fn open(bridge: &'static Bridge, address: &str) -> Result<Self, Problem> {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        bridge.call::<IgnoredAny>(&format!("{key}\nopen\n{address}")).map_err(unreachable)?;
        Ok(Self { bridge, key, answers: Cell::new(true) })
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
    fn millis_as_nanos(self) -> Option<crate::model::Nanos> {
        self.0?.checked_mul(crate::model::MILLISECOND)
    }
}
