//! Renderings of snapshots.

pub mod prometheus;
#[cfg(test)]
mod reference;
