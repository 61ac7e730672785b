//! The Attach API, natively: start the JVM's listener if need be, then send commands over its socket.
//! The sources and the commands all attach through here.

pub mod agent;
mod attacher;
pub mod class_histogram;
pub mod dump;
#[cfg(test)]
mod fake;
mod guard;
mod heap_gauge;
pub mod heap_report;
pub mod jfr;
mod leftovers;
mod ports;
pub mod preflight;
mod socket;
mod trigger;

pub use self::attacher::{Attacher, Listener, Readiness, dry_run, send_without_signal};
