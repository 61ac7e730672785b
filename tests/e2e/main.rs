//! Black-box tests: the jvmtap binary against real JVMs.
//!
//! They need one JDK, 17 or newer. A test that also needs root, or a JDK or tool from `$TEST_TOOLS` (filled by
//! `scripts/install-test-tools`), is skipped with a note where that is missing, and fails instead when `CI=true`.

mod support;

mod alerts;
mod attach;
mod budget;
mod cgroup;
mod dashboards;
mod deadlocks;
mod demo;
mod discovery;
mod doctor;
mod gc_cpu;
mod gc_cpu_bean;
mod harmless;
mod http;
mod isolation;
mod keep_alive;
mod page;
mod passive;
mod pauses;
mod prometheus;
mod protection;
mod resilience;
mod run;
mod settings;
mod stacks;
mod standard_metrics;
mod threads;
mod top;
mod virtual_threads;
mod warm_up;
