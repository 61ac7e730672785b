//! The data that the other parts exchange, and small accounting types. Nothing here does I/O or reads a clock.

pub mod advice;
pub mod allocations;
pub mod class_name;
pub mod collectors;
pub mod components;
pub mod exit;
pub mod fact;
pub mod histogram;
pub mod identity;
pub mod mbeans;
pub mod memory;
pub mod needs;
pub mod profile;
pub mod ranking;
pub mod reading;
pub mod resident;
pub mod routes;
pub mod snapshot;
pub mod spaces;
pub mod status;
pub mod threads;
pub mod timeline;
pub mod usage;

/// A length of time, or a point on the monotonic clock, in nanoseconds.
pub type Nanos = u64;
/// A kernel thread id, as seen from jvmtap's pid namespace.
pub type Tid = i32;
/// The id that `Thread.getId()` returns.
pub type JavaId = i64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / SECOND as f64
}

/// The settings of property tests. A fixed seed keeps them repeatable.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(9414), failure_persistence: None, ..Config::default() }
}
