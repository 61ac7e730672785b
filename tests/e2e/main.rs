//! Black-box tests: the jvmtap binary against real JVMs.
//!
//! They need one JDK, 17 or newer. A test that also needs root, or a JDK or tool from `$TEST_TOOLS` (filled by
//! `scripts/install-test-tools`), is skipped where that is missing, and fails instead when `CI=true`. The harness lists
//! a skipped test as ok, so a summary after its result says how many were not run.

#[cfg_attr(not(feature = "full-tests"), allow(dead_code, unused_imports, unused_macros))]
mod support;

mod attach;
mod cgroup;
mod deadlocks;
mod defaults;
mod demo;
mod doctor;
mod ended_threads;
mod gc_cpu;
mod generations;
mod harmless;
mod http;
mod keep_alive;
mod memory_source;
mod otlp_conventions;
mod passive;
mod relay_forwarding;
mod relay_limits;
mod relay_matching;
mod released;
mod resident;
mod route_names;
mod run;
mod service_name;
mod settings;
mod standard_metrics;
mod threads;
mod top;

// These take long, or need more than a JDK.
#[cfg(feature = "full-tests")]
mod advise;
#[cfg(feature = "full-tests")]
mod alerts;
#[cfg(feature = "full-tests")]
mod allocations;
#[cfg(feature = "full-tests")]
mod auto_mode;
#[cfg(feature = "full-tests")]
mod bridge;
#[cfg(feature = "full-tests")]
mod budget;
#[cfg(feature = "full-tests")]
mod classes;
#[cfg(feature = "full-tests")]
mod dashboards;
#[cfg(feature = "full-tests")]
mod discovery;
#[cfg(feature = "full-tests")]
mod fragile;
#[cfg(feature = "full-tests")]
mod gc_cpu_bean;
#[cfg(feature = "full-tests")]
mod gc_events_log;
#[cfg(feature = "full-tests")]
mod incident_files;
#[cfg(feature = "full-tests")]
mod incidents;
#[cfg(feature = "full-tests")]
mod isolation;
#[cfg(feature = "full-tests")]
mod launch_options;
#[cfg(feature = "full-tests")]
mod leaks;
#[cfg(feature = "full-tests")]
mod locked_agent;
#[cfg(feature = "full-tests")]
mod mbean_differential;
#[cfg(feature = "full-tests")]
mod mbean_harm;
#[cfg(feature = "full-tests")]
mod mbeans;
#[cfg(feature = "full-tests")]
mod other_agents;
#[cfg(feature = "full-tests")]
mod otlp_agent;
#[cfg(feature = "full-tests")]
mod otlp_export;
#[cfg(feature = "full-tests")]
mod otlp_proxy;
#[cfg(feature = "full-tests")]
mod otlp_settings;
#[cfg(feature = "full-tests")]
mod overlap_accuracy;
#[cfg(feature = "full-tests")]
mod overlap_honesty;
#[cfg(feature = "full-tests")]
mod own_failures;
#[cfg(feature = "full-tests")]
mod packaging;
#[cfg(feature = "full-tests")]
mod page;
#[cfg(feature = "full-tests")]
mod pauses;
#[cfg(feature = "full-tests")]
mod prometheus;
#[cfg(feature = "full-tests")]
mod protection;
#[cfg(feature = "full-tests")]
mod reasons;
#[cfg(feature = "full-tests")]
mod rechecks;
#[cfg(feature = "full-tests")]
mod relay_differential;
#[cfg(feature = "full-tests")]
mod relay_failures;
#[cfg(feature = "full-tests")]
mod relay_memory;
#[cfg(feature = "full-tests")]
mod remote_jmx;
#[cfg(feature = "full-tests")]
mod resilience;
#[cfg(feature = "full-tests")]
mod restart_queries;
#[cfg(feature = "full-tests")]
mod routes;
#[cfg(feature = "full-tests")]
mod serialization;
#[cfg(feature = "full-tests")]
mod span_causes;
#[cfg(feature = "full-tests")]
mod stacks;
#[cfg(feature = "full-tests")]
mod surroundings;
#[cfg(feature = "full-tests")]
mod thread_dumps;
#[cfg(feature = "full-tests")]
mod thread_pools;
#[cfg(feature = "full-tests")]
mod tune;
#[cfg(feature = "full-tests")]
mod virtual_threads;
#[cfg(feature = "full-tests")]
mod waiting_threads;
#[cfg(feature = "full-tests")]
mod wall_clock;
#[cfg(feature = "full-tests")]
mod warm_up;
#[cfg(feature = "full-tests")]
mod without_help;
