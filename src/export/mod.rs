//! Renderings of snapshots.

mod catalogue;
mod family;
pub mod flame;
mod mbeans;
pub mod otlp;
pub mod profile;
pub mod prometheus;
#[cfg(test)]
mod reference;
