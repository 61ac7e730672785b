//! Renderings of snapshots.

pub mod bytes;
mod catalogue;
mod family;
pub mod flame;
pub mod otlp;
pub mod profile;
pub mod prometheus;
#[cfg(test)]
mod reference;
