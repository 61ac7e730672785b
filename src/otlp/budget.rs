//! The memory that requests in flight may hold. Each copy of a message takes its share before it is allocated, and
//! gives it back when the last reference to it goes.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::Refusal;

/// With the connections' buffers and the embedded JVM, this leaves a margin under the sidecar's 256 MiB.
pub const BUDGET_BYTES: usize = 96 << 20;

#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }

    pub fn take(&self, bytes: usize) -> Result<Share, Refusal> {
        let permit = self.0.clone().try_acquire_many_owned(u32::try_from(bytes).unwrap_or(u32::MAX));
        let full = |_| Refusal::busy(format!("requests in flight fill the relay's {} MiB; retry", BUDGET_BYTES >> 20));
        permit.map(Share).map_err(full)
    }

    /// An empty buffer that holds `capacity` bytes without growing.
    pub fn buffer(&self, capacity: usize) -> Result<Buffer, Refusal> {
        let share = self.take(capacity)?;
        Ok(Buffer { bytes: Vec::with_capacity(capacity), share, budget: self.clone() })
    }
}

pub struct Share(OwnedSemaphorePermit);

impl Share {
    /// Holds the share for as long as the bytes live.
    pub fn attach_to(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Counted { bytes, _share: self })
    }
}

struct Counted {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Bytes whose capacity is counted.
pub struct Buffer {
    bytes: Vec<u8>,
    share: Share,
    budget: Budget,
}

impl Buffer {
    /// Grows by doubling, up to `limit`.
    pub fn append(&mut self, more: &[u8], limit: usize) -> Result<(), Refusal> {
        let (length, capacity) = (self.bytes.len() + more.len(), self.bytes.capacity());
        if length > limit {
            return Err(Refusal::too_large(limit));
        }
        if length > capacity {
            let grown = (2 * capacity).clamp(length, limit);
            self.share.0.merge(self.budget.take(grown - capacity)?.0);
            self.bytes.reserve_exact(grown - self.bytes.len());
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    /// For a writer that stays within the capacity.
    pub fn as_vec(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Gives back the capacity that was not used.
    pub fn freeze(mut self) -> Bytes {
        debug_assert!(self.bytes.capacity() <= self.share.0.num_permits(), "a writer outgrew its share");
        self.bytes.shrink_to_fit();
        drop(self.share.0.split(self.share.0.num_permits().saturating_sub(self.bytes.len())));
        self.share.attach_to(self.bytes.into())
    }
}

/// Makes the allocator return large buffers to the kernel as they are freed. By default glibc learns to keep up to
/// 64 MiB of them for each thread, which no budget would see.
#[allow(unsafe_code)]
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (parameter, bytes) in [(nix::libc::M_MMAP_THRESHOLD, 1 << 20), (nix::libc::M_TRIM_THRESHOLD, 4 << 20)] {
        // SAFETY: it takes two integers, and the allocator's own lock.
        unsafe { nix::libc::mallopt(parameter, bytes) };
    }
}

#[test]
fn a_share_follows_a_buffers_capacity_and_lasts_as_long_as_its_bytes() {
    let budget = Budget::new(100);
    let free = || budget.0.available_permits();
    let mut buffer = budget.buffer(30).unwrap();
    buffer.append(&[0; 31], 1000).unwrap();
    assert_eq!(free(), 40);
    assert!(buffer.append(&[0; 30], 1000).unwrap_err().is_retryable());
    assert!(!buffer.append(&[0; 30], 60).unwrap_err().is_retryable());
    let part = buffer.freeze().slice(..1);
    assert_eq!(free(), 69);
    drop(part);
    assert_eq!(free(), 100);
}
