//! The families of Prometheus client_java, on which existing dashboards depend.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Collector, Jdk, Jvm, Tap, assert_near, needs, procfs};

const MIB: f64 = 1024.0 * 1024.0;

const OF_EVERY_SERIES: [&str; 3] = ["jvm", "pid", "service_name"];
/// Sample names, by the labels they have besides those.
const SAMPLES: &[(&[&str], &[&str])] = &[
    (&["area"], &["jvm_memory_used_bytes", "jvm_memory_committed_bytes", "jvm_memory_max_bytes"]),
    (&["area"], &["jvm_memory_init_bytes"]),
    (&["pool"], &["jvm_memory_pool_used_bytes", "jvm_memory_pool_committed_bytes", "jvm_memory_pool_max_bytes"]),
    (&["pool"], &["jvm_memory_pool_init_bytes", "jvm_memory_pool_collection_used_bytes"]),
    (&["pool"], &["jvm_buffer_pool_used_bytes", "jvm_buffer_pool_capacity_bytes", "jvm_buffer_pool_used_buffers"]),
    (&["gc"], &["jvm_gc_collection_seconds_count", "jvm_gc_collection_seconds_sum"]),
    (&["state"], &["jvm_threads_state"]),
    (&["runtime", "vendor", "version"], &["jvm_runtime_info"]),
    (&[], &["jvm_memory_objects_pending_finalization", "jvm_compilation_time_seconds_total"]),
    (&[], &["jvm_threads_current", "jvm_threads_daemon", "jvm_threads_peak", "jvm_threads_started_total"]),
    (&[], &["jvm_classes_currently_loaded", "jvm_classes_loaded_total", "jvm_classes_unloaded_total"]),
    (&[], &["process_cpu_seconds_total", "process_start_time_seconds", "process_open_fds", "process_max_fds"]),
    (&[], &["process_resident_memory_bytes", "process_virtual_memory_bytes"]),
];

fn check_families(jdk: &Jdk) {
    let mut jvm = Jvm::on(jdk).collector(Collector::Serial).start();
    let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    for command in ["hold-direct 8", "park idle- 50 WAITING", "retain 250000", "collect 3"] {
        jvm.send(command);
    }
    let scrape = Tap::watching(&jvm).at_default_budget().start().wait_for_polls(2);

    for (labels, names) in SAMPLES {
        for name in *names {
            let series = scrape.samples.keys().find(|series| series.name == *name);
            let found = &series.unwrap_or_else(|| panic!("{name} is missing")).labels;
            assert_eq!(
                found.keys().filter(|key| !OF_EVERY_SERIES.contains(&key.as_str())).collect::<Vec<_>>(),
                *labels,
                "{name}"
            );
        }
    }
    for series in scrape.samples.keys().filter(|series| !series.name.starts_with("jvmtap_")) {
        assert!(OF_EVERY_SERIES.iter().all(|&label| series.labels.contains_key(label)), "{series:?}");
    }
    assert!(scrape.value("jvmtap_process_resident_memory_bytes") > 0.0);

    assert_eq!(scrape.labels("jvm_memory_used_bytes", "area"), ["heap", "nonheap"]);
    // Serial leaves one survivor space out of the maximum.
    assert_near("the heap limit", scrape.with("area", "heap").value("jvm_memory_max_bytes"), 256.0 * MIB, 16.0 * MIB);
    assert!(scrape.with("pool", "Tenured Gen").value("jvm_memory_pool_used_bytes") > 8.0 * MIB);
    let direct = scrape.with("pool", "direct").value("jvm_buffer_pool_capacity_bytes");
    assert_near("direct buffers", direct, 8.0 * MIB, MIB);
    assert!((51.0..80.0).contains(&scrape.value("jvm_threads_current")));

    let (full, totals) = (scrape.with("gc", "MarkSweepCompact"), jvm.send("collections MarkSweepCompact"));
    assert_eq!(full.value("jvm_gc_collection_seconds_count"), totals[0]);
    assert_near("collection time", full.value("jvm_gc_collection_seconds_sum"), totals[1] / 1e3, 0.002);

    let version = if jdk.major == 8 { "1.8".to_owned() } else { jdk.major.to_string() };
    assert!(scrape.labels("jvm_runtime_info", "version")[0].starts_with(&version));
    assert_near("the start time", scrape.value("process_start_time_seconds"), started, 30.0);
    let resident = procfs::resident_bytes(jvm.pid);
    assert_near("resident memory", scrape.value("process_resident_memory_bytes"), resident, resident / 2.0);
}

#[test]
fn have_the_names_labels_and_units_of_client_java() {
    check_families(Jdk::system());
}

#[test]
fn are_the_same_on_jdk_8() {
    let Some(jdk) = needs::jdk("8") else { return };
    check_families(&jdk);
}
