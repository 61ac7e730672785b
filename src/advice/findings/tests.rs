//! Each finding's decision, on a simulated JVM.

use super::roughly;
use crate::advice::simulated::{Load, Simulated, as_g1, in_container, with_direct_buffers};
use crate::model::SECOND;
use crate::model::advice::{Code, Finding, NoForecast};
use crate::model::memory::{MemoryArea, MemoryPool, MemoryUsage};
use crate::model::reading::Safepoints;
use crate::model::routes::{Cost, RouteCost, RouteReport};
use crate::model::snapshot::Snapshot;
use crate::model::spaces::Collector;
use crate::model::threads::deadlock::Deadlocked;
use crate::model::threads::waiting::{Waiting, WaitingGroup};
use crate::size::MIB;

/// The findings of a healthy JVM with a heap of 300 MiB, once `adjust` has changed it.
fn findings_with(adjust: fn(&mut Snapshot)) -> Vec<Finding> {
    let mut jvm = Simulated::default();
    jvm.adjust = adjust;
    jvm.run(60).advice().findings
}

#[track_caller]
fn only(code: Code, findings: Vec<Finding>) -> Finding {
    assert_eq!(findings.iter().map(|finding| finding.code).collect::<Vec<_>>(), [code]);
    findings.into_iter().next().unwrap()
}

fn age(jvm: &Snapshot) -> u64 {
    jvm.taken_at / SECOND
}

fn with_pool(jvm: &mut Snapshot, name: &str, mebibytes: u64, limit: Option<u64>) {
    let bytes = Some(mebibytes * MIB);
    let usage = MemoryUsage { used: bytes, committed: bytes, max: limit.map(|limit| limit * MIB), init: None };
    let pools = vec![MemoryPool { name: name.into(), usage, after_collection: MemoryUsage::default() }];
    jvm.non_heap = Some(MemoryArea { pools, ..MemoryArea::default() }.into());
}

fn long_pause_each(jvm: &mut Snapshot, seconds: u64) {
    let count = age(jvm) / seconds;
    jvm.pauses[0].1.add(count, count * SECOND / 10 * 11);
}

fn one_each_second(jvm: &mut Snapshot, cause: &str) {
    jvm.gc_causes.insert(cause.into(), age(jvm));
}

#[test]
fn a_healthy_jvm_has_none_at_any_time() {
    let mut jvm = Simulated::new(300.0, Load { long_lived: 0.05, ..Load::default() });
    for _ in 0..400 {
        assert_eq!(jvm.run(10).codes(), []);
    }
}

#[test]
fn a_crowded_heap_is_too_small_and_the_advised_one_is_not() {
    let load = Load { live: 180.0, long_lived: 0.08, ..Load::default() };
    let advice = Simulated::new(300.0, load).run(60).advice();
    assert_eq!([0, 1].map(|place| advice.findings[place].code), [Code::HeapNearlyFull, Code::HeapTooSmall]);
    assert!(advice.findings[1].evidence.contains("180 MiB of the old generation's 200 MiB"), "{advice:?}");
    let heap = advice.recommendation.unwrap().max_heap_bytes / MIB;
    assert!((480..=640).contains(&heap) && advice.findings[1].action.contains(&format!("-Xmx{heap}m")), "{heap}");
    assert_eq!(Simulated::new(heap as f64, load).run(600).codes(), []);
}

#[test]
fn a_full_heap_is_a_finding_however_cheap_gc_is() {
    let mut jvm = Simulated::new(300.0, Load { live: 192.0, long_lived: 0.2, ..Load::default() });
    jvm.run(5).load.allocation = 1.0;
    assert_eq!(jvm.run(1_000).codes(), [Code::HeapNearlyFull]);
    assert!(jvm.recommended().is_some());
}

#[test]
fn load_that_arrives_after_a_long_rest_is_judged_within_90_s() {
    let mut jvm = Simulated::new(300.0, Load { live: 150.0, long_lived: 0.2, allocation: 0.0, ..Load::default() });
    assert_eq!(jvm.run(720).codes(), []);
    jvm.load.allocation = 150.0;
    assert_eq!(jvm.run(60).codes()[0], Code::HeapTooSmall);
}

#[test]
fn a_leak_of_seven_minutes_is_told_a_minute_before_the_heap_is_full() {
    for adjust in [|_: &mut Snapshot| {}, as_g1] {
        let mut jvm = Simulated::new(300.0, Load { live: 20.0, leak: 0.65, long_lived: 0.05, ..Load::default() });
        jvm.adjust = adjust;
        assert_eq!(jvm.run(360).codes()[..2], [Code::Leak, Code::HeapNearlyFull]);
        assert_eq!(jvm.recommended(), None, "more heap is no cure");
    }
}

#[test]
fn a_leak_stays_a_finding_between_rare_collections() {
    let mut jvm = Simulated::new(300.0, Load { live: 20.0, leak: 0.4, long_lived: 0.02, ..Load::default() });
    let found: Vec<bool> = (0..80).map(|_| jvm.run(5).codes().contains(&Code::Leak)).collect();
    assert!(found[60] && found.is_sorted(), "{found:?}");
}

#[test]
fn one_full_collection_that_frees_nothing_shows_a_leak() {
    let mut jvm = Simulated::new(300.0, Load { leak: 1.0, long_lived: 0.0001, ..Load::default() });
    assert_eq!(jvm.run(130).codes(), []);
    assert_eq!(jvm.run(11).codes().first(), Some(&Code::Leak));
}

#[test]
fn each_leak_outside_the_heap_is_named_first() {
    let native = findings_with(|jvm| {
        jvm.resident.as_mut().unwrap().native += 100 * MIB * age(jvm) / 60;
        in_container(jvm, 490);
    });
    assert_eq!((native[0].code, native[1].code), (Code::NativeMemoryGrowth, Code::ContainerNearLimit));
    assert!(
        native[0].evidence.contains("of 490 MiB is reached in about 18 s") && native[0].action.contains("Deflater")
    );
    only(Code::DirectBufferLeak, findings_with(|jvm| with_direct_buffers(jvm, 2 * age(jvm), 300)));
    let classes = findings_with(|jvm| {
        with_pool(jvm, "Metaspace", 20 + age(jvm), None);
        jvm.resident.as_mut().unwrap().native += 2 * MIB * age(jvm);
        (jvm.activity.classes_loaded, jvm.activity.classes_unloaded) = (Some(100 * age(jvm)), Some(0));
    });
    only(Code::ClassLoaderLeak, classes);
}

#[test]
fn a_class_loader_leak_of_seven_minutes_is_near_its_limit_two_minutes_before() {
    let mut jvm = Simulated::default();
    jvm.adjust = |jvm| {
        with_pool(jvm, "Metaspace", age(jvm), Some(420));
        (jvm.activity.classes_loaded, jvm.activity.classes_unloaded) = (Some(100 * age(jvm)), Some(0));
    };
    assert_eq!(jvm.run(280).codes(), [Code::ClassLoaderLeak]);
    assert_eq!(jvm.run(20).codes(), [Code::ClassLoaderLeak, Code::MetaspaceNearLimit]);
}

#[test]
fn neither_a_slow_start_nor_a_later_burst_of_classes_is_a_leak() {
    let mut jvm = Simulated::default();
    jvm.adjust = |jvm| {
        let mebibytes = age(jvm).min(100) + age(jvm).saturating_sub(600).min(60) / 5;
        with_pool(jvm, "Metaspace", mebibytes, None);
        (jvm.activity.classes_loaded, jvm.activity.classes_unloaded) = (Some(100 * mebibytes), Some(0));
        jvm.warming_up = Some(age(jvm) < 100 && age(jvm) % 30 < 10);
    };
    for _ in 0..200 {
        assert_eq!(jvm.run(5).codes(), []);
    }
}

#[test]
fn beside_a_leak_no_finding_sets_a_size() {
    let mut jvm = Simulated::new(300.0, Load { live: 180.0, long_lived: 0.08, ..Load::default() });
    jvm.adjust = |jvm| with_direct_buffers(jvm, 2 * age(jvm), 128);
    let findings = jvm.run(60).advice().findings;
    assert_eq!(jvm.codes()[..3], [Code::DirectBufferLeak, Code::HeapNearlyFull, Code::DirectMemoryNearLimit]);
    assert!(findings.iter().all(|finding| !finding.action.contains("Set -X")), "{findings:?}");
}

#[test]
fn a_container_is_told_the_limit_for_the_advised_heap() {
    let mut jvm = Simulated::new(300.0, Load { live: 180.0, long_lived: 0.08, ..Load::default() });
    jvm.adjust = |jvm| in_container(jvm, 380);
    let near = jvm.run(60).advice().findings.into_iter().find(|it| it.code == Code::ContainerNearLimit).unwrap();
    assert!(near.action.ends_with(&format!(" {}Mi.", jvm.recommended().unwrap().1)), "{near:?}");
}

#[test]
fn heap_that_was_touched_since_the_account_is_not_outside_the_heap() {
    let findings = findings_with(|jvm| {
        in_container(jvm, 512);
        jvm.process.resident_bytes = jvm.cgroup.unreclaimable_bytes;
        jvm.resident.as_mut().unwrap().heap = 50 * MIB;
    });
    assert_eq!(findings, []);
}

#[test]
fn memory_that_is_freed_or_levels_off_or_belongs_to_start_up_is_no_leak() {
    let mut garbage = Simulated::default();
    garbage.adjust = |jvm| with_direct_buffers(jvm, age(jvm) % 300, 300);
    garbage.run(310);
    for _ in 0..100 {
        assert_eq!(garbage.run(10).codes(), []);
    }
    assert_eq!(findings_with(|jvm| jvm.resident.as_mut().unwrap().native += 5 * MIB * age(jvm).min(25)), []);
    let starting = findings_with(|jvm| {
        with_pool(jvm, "Metaspace", 20 + age(jvm), Some(256));
        (jvm.activity.classes_loaded, jvm.warming_up) = (Some(100 * age(jvm)), Some(true));
    });
    assert_eq!(starting, []);
}

#[test]
fn each_limit_outside_the_heap_is_named_with_its_flag() {
    let metaspace = findings_with(|jvm| {
        with_pool(jvm, "Metaspace", 31, Some(32));
        one_each_second(jvm, "Metadata GC Threshold");
    });
    assert!(only(Code::MetaspaceNearLimit, metaspace).action.starts_with("Set -XX:MaxMetaspaceSize=64m."));
    let code = only(Code::CodeCacheNearLimit, findings_with(|jvm| with_pool(jvm, "CodeCache", 46, Some(48))));
    assert!(code.action.contains("ReservedCodeCacheSize=96m"));
    let direct = only(Code::DirectMemoryNearLimit, findings_with(|jvm| with_direct_buffers(jvm, 62, 64)));
    assert!(direct.action.contains("MaxDirectMemorySize=128m"));
}

#[test]
fn long_pauses_and_g1s_full_collections_are_findings() {
    let long = findings_with(|jvm| long_pause_each(jvm, 40));
    assert!(only(Code::LongPauses, long).evidence.starts_with("1 pause in"));
    let mut jvm = Simulated::new(300.0, Load { long_lived: 0.05, ..Load::default() });
    jvm.adjust = as_g1;
    assert_eq!(jvm.run(60).codes(), [Code::FullCollections]);
}

#[test]
fn a_flag_that_the_jvm_has_is_not_advised_again() {
    let explicit = findings_with(|jvm| {
        as_g1(jvm);
        one_each_second(jvm, "System.gc()");
        jvm.heap_options.explicit_gc_is_concurrent = true;
    });
    assert!(!only(Code::ExplicitCollections, explicit).action.contains("Concurrent"));
    let metadata = findings_with(|jvm| {
        one_each_second(jvm, "Metadata GC Threshold");
        jvm.heap_options.metaspace_threshold = Some(256 * MIB);
    });
    assert!(!only(Code::MetadataCollections, metadata).action.contains("-XX"));
}

/// Each alert, the thresholds of its expression, and a JVM just past them.
#[test]
fn each_shipped_alert_has_a_finding_at_its_thresholds() {
    type Case = (&'static str, &'static [&'static str], Code, fn(&mut Snapshot));
    fn with_share(jvm: &mut Snapshot, percent: u64) {
        let cpu = jvm.taken_at / 1_000 * 51;
        (jvm.process_cpu, jvm.gc_cpu.as_mut().unwrap().0) = (Some(cpu), cpu / 100 * percent);
    }
    fn nearly_full(jvm: &mut Snapshot) {
        (jvm.live_bytes, jvm.live_readings) = (Some(161 * MIB), age(jvm));
    }
    let cases: [Case; 13] = [
        ("JvmGcCpuShareHigh", &["steady > 0.25"], Code::GcShareHigh, |jvm| with_share(jvm, 26)),
        ("JvmGcSpiral", &["[5m]) > 0.8"], Code::HeapNearlyFull, nearly_full),
        ("JvmLiveDataRising", &["[5m]) > 0.8"], Code::HeapNearlyFull, nearly_full),
        ("JvmContainerMemoryNearLimit", &["ratio > 0.9\n"], Code::ContainerNearLimit, |jvm| in_container(jvm, 399)),
        ("JvmDirectMemoryNearLimit", &["ratio > 0.9\n"], Code::DirectMemoryNearLimit, |jvm| {
            with_direct_buffers(jvm, 91, 100)
        }),
        ("JvmHeapNearlyFull", &["heap_nearly_full"], Code::HeapNearlyFull, nearly_full),
        ("JvmMetaspaceNearLimit", &["metaspace_near_limit"], Code::MetaspaceNearLimit, |jvm| {
            with_pool(jvm, "Metaspace", 91, Some(100))
        }),
        ("JvmStopped", &["== 1"], Code::Stopped, |jvm| jvm.stopped = Some(true)),
        ("JvmGcThrottled", &["steady > 0.1\n", ") > 0.1\n"], Code::GcThrottled, |jvm| {
            with_share(jvm, 11);
            jvm.cgroup.throttled = Some(jvm.taken_at / 100 * 11);
        }),
        ("JvmGcPausesLong", &[">= 1"], Code::LongPauses, |jvm| long_pause_each(jvm, 600)),
        ("JvmSafepointSlow", &["> 0.05\n"], Code::SlowSafepoints, |jvm| {
            jvm.safepoints =
                Some(Safepoints { count: age(jvm) / 100, time: 0, sync_time: age(jvm) / 100 * SECOND / 19 });
        }),
        ("JvmThreadsDeadlocked", &["> 0\n"], Code::Deadlock, |jvm| {
            jvm.deadlocked = Some(Deadlocked { threads: 2, ..Deadlocked::default() })
        }),
        ("JvmThreadsWaiting", &["jvm_threads_stuck > 0\n"], Code::ThreadsWaiting, |jvm| {
            let group = WaitingGroup { threads: 6, pool_threads: 8, scans: 3, ..WaitingGroup::default() };
            jvm.waiting = Some(Waiting { groups: vec![group], ..Waiting::default() }.into());
        }),
    ];
    let rules = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus/rules.yaml")).unwrap();
    // A JVM that has ended gets an incident report, and no advice.
    let is_of_running_jvm = |alert: &&str| !alert.starts_with("Jvmtap") && !alert.starts_with("JvmEndedAbnormally");
    let alerts: Vec<&str> = rules.split("- alert: ").skip(1).filter(is_of_running_jvm).collect();
    assert_eq!(alerts.len(), cases.len(), "an alert has no case");
    for (alert, (name, thresholds, code, adjust)) in alerts.into_iter().zip(cases) {
        assert!(
            alert.starts_with(name) && thresholds.iter().all(|it| alert.contains(it)),
            "{name} has changed: {alert}"
        );
        let mut jvm = Simulated::default();
        jvm.adjust = adjust;
        assert!(jvm.run(620).codes().contains(&code), "{name}: {:?}", jvm.codes());
    }
}

#[test]
fn virtual_threads_explain_a_crowded_heap_only_if_they_are_many() {
    let advice = |adjust| {
        let mut jvm = Simulated::new(300.0, Load { live: 180.0, long_lived: 0.08, ..Load::default() });
        jvm.adjust = adjust;
        jvm.run(60).advice()
    };
    let many = advice(|jvm| jvm.virtual_threads.live = Some(50_000));
    assert!(many.findings[0].code == Code::VirtualThreadsPileUp && many.recommendation.is_none(), "{many:?}");
    assert!(advice(|jvm| jvm.virtual_threads.live = Some(500)).recommendation.is_some());
    assert!(findings_with(|jvm| jvm.virtual_threads.live = Some(50_000)).is_empty());
}

#[test]
fn a_leak_has_its_time_left_and_no_forecast() {
    let mut jvm = Simulated::new(300.0, Load { leak: 0.5, long_lived: 0.2, ..Load::default() });
    let advice = jvm.run(120).advice();
    assert_eq!(advice.no_forecast, Some(NoForecast::LiveDataGrowing));
    // 120 MiB are live, of 200 that the old generation holds.
    assert!(only(Code::Leak, advice.findings).evidence.contains("full in about 3 minutes"));
}

#[test]
fn a_slow_leak_shows_over_an_hour_and_a_late_one_within_minutes() {
    let mut jvm = Simulated::new(300.0, Load { leak: 0.005, long_lived: 0.05, ..Load::default() });
    assert_eq!(jvm.run(600).codes(), []);
    assert_eq!(jvm.run(3_000).codes(), [Code::Leak]);
    jvm.load.leak = 0.0;
    assert_eq!(jvm.run(3_600).codes(), []);
    jvm.load.leak = 0.2;
    assert_eq!(jvm.run(240).codes(), [Code::Leak]);
}

#[test]
fn neither_promoted_garbage_nor_a_step_in_the_live_data_is_a_leak() {
    assert_eq!(Simulated::default().run(120).codes(), []);
    let mut jvm = Simulated::new(300.0, Load { long_lived: 0.05, ..Load::default() });
    jvm.run(300).load.live += 30.0;
    for _ in 0..100 {
        assert_eq!(jvm.run(10).codes(), []);
    }
}

#[test]
fn under_zgc_a_rise_within_the_garbage_of_a_cycle_is_no_leak() {
    let mut jvm = Simulated::new(300.0, Load { leak: 0.4, long_lived: 0.5, ..Load::default() });
    // Live data rises by 8 MiB in each third, and 10 MiB are allocated in a tenth of a second.
    let has_leak = |jvm: &mut Simulated, collector| {
        jvm.history.observation.jvm.spaces.as_mut().unwrap().collector = collector;
        jvm.codes().contains(&Code::Leak)
    };
    assert!(has_leak(jvm.run(60), Collector::G1) && !has_leak(&mut jvm, Collector::Zgc));
    assert!(has_leak(jvm.run(60), Collector::Zgc));
}

#[test]
fn garbage_that_gathers_in_regions_not_worth_collecting_is_no_leak() {
    let has_leak = |collector, rise_per_minute: u64| {
        let mut jvm = Simulated::new(1_000.0, Load { long_lived: 0.0, ..Load::default() });
        let mut history = crate::history::gc::GcHistory::default();
        for _ in 0..60 {
            let mut reading = jvm.run(1).snapshot();
            as_g1(&mut reading);
            reading.spaces.as_mut().unwrap().collector = collector;
            reading.live_bytes = Some((600 + rise_per_minute * age(&reading) / 60) * MIB);
            reading.live_readings = age(&reading);
            history.add(&reading);
        }
        crate::advice::advise(&history.observation, &[]).findings.iter().any(|finding| finding.code == Code::Leak)
    };
    assert_eq!([120, 240, 480].map(|rise| has_leak(Collector::G1, rise)), [false, true, true]);
    assert_eq!([120, 240, 480].map(|rise| has_leak(Collector::Zgc, rise)), [false, false, true]);
}

#[test]
fn a_soft_maximum_near_the_live_data_is_raised() {
    let findings = findings_with(|jvm| {
        as_g1(jvm);
        jvm.spaces.as_mut().unwrap().collector = Collector::Shenandoah;
        (jvm.live_bytes, jvm.gc_cpu.as_mut().unwrap().0) = (Some(60 * MIB), jvm.taken_at / 5);
        jvm.heap_options.soft_max_heap = Some(64 * MIB);
    });
    assert_eq!(only(Code::HeapTooSmall, findings).action, "Set -XX:SoftMaxHeapSize=256m.");
}

#[test]
fn live_data_that_has_just_been_loaded_is_not_passed_over() {
    let mut jvm = Simulated::new(4_096.0, Load { live: 10.0, allocation: 1_000.0, long_lived: 0.2, ..Load::default() });
    jvm.run(120).load.live = 1_500.0;
    let advice = jvm.run(20).advice();
    assert_eq!(advice.summary.unwrap().live.unwrap().high, 1_500 * MIB);
    assert_eq!(advice.no_forecast, Some(NoForecast::LiveDataGrowing));
    assert_eq!(jvm.run(200).advice().summary.unwrap().live.unwrap().high, 1_500 * MIB);
}

#[test]
fn a_crowded_heap_is_too_small_even_with_no_forecast() {
    let mut jvm = Simulated::new(300.0, Load { live: 125.0, long_lived: 0.2, ..Load::default() });
    jvm.adjust = |jvm| jvm.spaces.as_mut().unwrap().collector = Collector::Cms;
    assert_eq!(jvm.run(60).codes(), [Code::HeapTooSmall]);
}

#[test]
fn high_allocation_names_the_route_that_allocates_most() {
    let mut jvm =
        Simulated::new(300.0, Load { allocation: 900.0, long_lived: 0.0, application_cores: 1.0, ..Load::default() });
    jvm.adjust = |jvm| {
        let route = |name: &str, bytes| {
            let per_second = Cost { bytes: Some(bytes), ..Cost::default() };
            RouteCost { route: name.into(), requests: Some(1), per_second, ..RouteCost::default() }
        };
        let routes = vec![route("GET /report", 3.0), route("unattributed", 1.0)];
        jvm.routes = Some(RouteReport { routes, ..RouteReport::default() }.into());
    };
    let finding = format!("{:?}", jvm.run(30).advice().findings[0]);
    assert!(finding.contains("Traced requests to GET /report take 75% of it."), "{finding}");
}

#[test]
fn allocation_is_high_for_the_cores_that_the_jvm_uses() {
    let codes = |application_cores| {
        let load = Load { allocation: 900.0, long_lived: 0.0, application_cores, ..Load::default() };
        Simulated::new(300.0, load).run(30).codes()
    };
    assert_eq!((codes(1.0), codes(8.0)), (vec![Code::HighAllocation], vec![]));
}

#[test]
fn each_cause_has_its_finding() {
    only(Code::MetadataCollections, findings_with(|jvm| one_each_second(jvm, "Metadata GC Threshold")));
    only(Code::HumongousObjects, findings_with(|jvm| one_each_second(jvm, "G1 Humongous Allocation")));
    let explicit = only(Code::ExplicitCollections, findings_with(|jvm| one_each_second(jvm, "System.gc()")));
    assert!(explicit.action.contains("DisableExplicitGC"));
    assert_eq!(findings_with(|jvm| _ = jvm.gc_causes.insert("System.gc()".into(), 50)), [], "they came earlier");
}

#[test]
fn the_metadata_collections_of_a_start_are_no_finding() {
    let findings = findings_with(|jvm| {
        jvm.gc_causes.insert("Metadata GC Threshold".into(), age(jvm).min(20) / 5);
        jvm.warming_up = Some(age(jvm) < 25);
    });
    assert_eq!(findings, []);
}

#[test]
fn collections_for_direct_buffers_are_not_to_be_disabled() {
    let findings = findings_with(|jvm| {
        one_each_second(jvm, "System.gc()");
        with_direct_buffers(jvm, 50, 64);
    });
    assert!(only(Code::ExplicitCollections, findings).action.contains("MaxDirectMemorySize"));
}

#[test]
fn defaults_are_findings_only_where_no_option_chose_them() {
    assert_eq!(findings_with(|jvm| jvm.cgroup.memory_limit_bytes = Some(1_200 * MIB)), []);
    let heap = findings_with(|jvm| {
        (jvm.cgroup.memory_limit_bytes, jvm.heap_options.default_max_heap) = (Some(1_200 * MIB), true);
    });
    assert!(only(Code::DefaultHeapShare, heap).action.contains("-Xmx896m"));
    let collector = findings_with(|jvm| (jvm.processors, jvm.heap_options.default_collector) = (Some(1), true));
    assert!(only(Code::SerialByDefault, collector).evidence.contains("one processor"));
}

#[test]
fn gc_threads_may_round_the_cpu_limit_up() {
    fn with_workers(jvm: &mut Snapshot, workers: usize) {
        jvm.spaces.as_mut().unwrap().collector = Collector::Parallel;
        jvm.gc_threads.as_mut().unwrap().pause_workers = workers;
        jvm.cgroup.limit_cores = Some(1.5);
    }
    assert_eq!(findings_with(|jvm| with_workers(jvm, 2)), []);
    let finding = only(Code::GcThreadsExceedCpuLimit, findings_with(|jvm| with_workers(jvm, 8)));
    assert!(finding.action.contains("ParallelGCThreads=2"));
    let findings = findings_with(|jvm| {
        with_workers(jvm, 8);
        jvm.heap_options.concurrent_gc_threads = Some(4);
    });
    assert!(only(Code::GcThreadsExceedCpuLimit, findings).action.contains("ConcGCThreads=2"));
}

#[test]
fn times_have_one_unit() {
    let times = [0.2, 100.0, 400.0, 9_000.0, 400_000.0, f64::INFINITY].map(roughly);
    assert_eq!(times, ["1 s", "100 s", "7 minutes", "3 hours", "5 days", "over a year"]);
}
