//! Where a JVM's resident memory goes.

use super::Nanos;

/// The most native memory that classes take for each byte of their metaspace.
pub const NATIVE_PER_METASPACE: f64 = 3.0;

/// Resident bytes by part. A page that is mapped several times, as ZGC's are, counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ResidentMemory {
    pub read_at: Nanos,
    pub heap: u64,
    pub metaspace: u64,
    pub code: u64,
    pub stacks: u64,
    pub direct_buffers: u64,
    /// Mapped files, which the kernel can drop and read again.
    pub files: u64,
    /// The rest: the collector's tables, the compilers' arenas, and what libraries have from `malloc`.
    pub native: u64,
}

impl ResidentMemory {
    /// Each part with its `part` label.
    pub fn parts(&self) -> [(&'static str, u64); 7] {
        [
            ("heap", self.heap),
            ("metaspace", self.metaspace),
            ("code", self.code),
            ("stacks", self.stacks),
            ("direct_buffers", self.direct_buffers),
            ("files", self.files),
            ("native", self.native),
        ]
    }

    pub fn total(&self) -> u64 {
        self.parts().iter().map(|&(_, bytes)| bytes).fold(0, u64::saturating_add)
    }
}
