//! Renderings of snapshots.

pub mod otlp;
pub mod prometheus;
#[cfg(test)]
mod reference;
