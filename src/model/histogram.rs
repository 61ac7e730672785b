//! The distribution of a collector's pauses.

use super::{Nanos, seconds};

/// Upper bounds in seconds, from ZGC's pauses to a full collection of a large heap.
pub const BUCKETS: [f64; 15] =
    [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The count in each bucket, not cumulative. The last is for pauses above every bound.
    pub buckets: [u64; BUCKETS.len() + 1],
    pub count: u64,
    pub sum: Nanos,
    pub longest: Longest,
}

/// The bounds on the longest pause. They differ while it may be among pauses of which only the total is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Longest {
    pub at_least: Nanos,
    pub at_most: Nanos,
}

impl Longest {
    /// The longest of both sets of pauses.
    pub fn max(self, other: Self) -> Self {
        Self { at_least: self.at_least.max(other.at_least), at_most: self.at_most.max(other.at_most) }
    }
}

impl Histogram {
    /// Adds `count` pauses that lasted `total` together. They go into the bucket of their mean.
    pub fn add(&mut self, count: u64, total: Nanos) {
        let Some(mean) = total.checked_div(count) else { return };
        self.buckets[BUCKETS.partition_point(|&bound| bound < seconds(mean))] += count;
        self.count += count;
        self.sum = self.sum.saturating_add(total);
        self.longest = self.longest.max(Longest { at_least: mean, at_most: total });
    }
}
