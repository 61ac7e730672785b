//! GC CPU, and the split of the process's CPU into components.

pub mod components;
pub mod gc_total;
pub mod vm_share;
