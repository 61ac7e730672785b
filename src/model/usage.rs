//! A reading of a thread that serves requests.

use super::{Nanos, Tid};

/// What a thread has used since it started.
#[derive(Clone, Copy, Debug)]
pub struct ThreadUsage {
    pub tid: Tid,
    pub read_at: Nanos,
    pub allocated: u64,
    pub cpu: Nanos,
}
