//! JMX as a source, through an embedded JVM and the bridge in `java/bridge`.

mod beans;
mod budget;
mod local;
mod mbeans;
mod notifications;
mod own_pauses;
mod peer;
mod poller;
mod recording_reader;
mod remote;
mod runtime;
mod session;
mod stacks;
#[cfg(test)]
mod tests;
mod threads;

pub use self::local::LocalPeer;
pub use self::mbeans::{MBeanOptions, MBeanSource, RuleFile, RuleFileSetting};
pub use self::peer::{JmxOptions, Peer};
pub use self::poller::JmxSource;
pub use self::recording_reader::RecordingReader;
pub use self::remote::{RemotePeer, RemoteSource};
pub use self::runtime::JavaHome;
pub use self::session::Session;
pub use self::stacks::StackSampler;
pub use self::threads::ThreadReader;
