//! Kernel tasks joined to Java threads, and their CPU by role, by pool and one by one.

mod allocation;
pub mod busiest;
pub mod busy_first;
pub mod deadlock;
pub mod java_threads;
pub mod kernel_name;
pub mod matching;
mod name_matching;
mod name_parts;
pub mod naming;
mod places;
pub mod pools;
pub mod recent;
pub mod role;
pub mod table;
mod task;
