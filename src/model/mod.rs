//! Readings in, snapshots out. Nothing here does I/O, so every decision is tested without a JVM.

pub mod budget;
pub mod catalogue;
pub mod cpu;
pub mod history;
pub mod ledger;
pub mod overview;
pub mod pauses;
pub mod profile;
pub mod reading;
pub mod snapshot;
pub mod status;
pub mod text;
pub mod threads;
pub mod timeline;
pub mod warm_up;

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

/// A fixed seed keeps property tests repeatable.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(9414), failure_persistence: None, ..Config::default() }
}
