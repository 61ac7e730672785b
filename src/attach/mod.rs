//! The Attach API, natively: start the JVM's listener if need be, then send commands over its socket.
//! The sources and the commands all attach through here.

pub mod agent;
mod attacher;
pub mod dump;
#[cfg(test)]
mod fake;
mod guard;
pub mod heap_guard;
pub mod heap_report;
mod leftovers;
mod ports;
pub mod preflight;
mod socket;
mod trigger;

pub use self::attacher::{Attacher, Listener, Readiness, dry_run, send_without_signal};
