//! Each finding's decision, on a simulated JVM.

use super::roughly;
use crate::advice::simulated::{Load, Simulated};
use crate::model::SECOND;
use crate::model::advice::{Code, Finding, NoForecast};
use crate::model::memory::BufferPool;
use crate::model::snapshot::Snapshot;
use crate::model::spaces::Collector;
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

fn one_each_second(jvm: &mut Snapshot, cause: &str) {
    jvm.gc_causes.insert(cause.into(), jvm.taken_at / SECOND);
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
    let finding = only(Code::HeapTooSmall, Simulated::new(300.0, load).run(60).advice().findings);
    assert!(finding.evidence.contains("180 MiB of the old generation's 200 MiB"), "{finding:?}");
    assert!(finding.action.contains("-Xms736m -Xmx736m"), "{finding:?}");
    assert_eq!(Simulated::new(736.0, load).run(600).codes(), []);
}

#[test]
fn a_leak_has_its_time_left_and_no_forecast() {
    let mut jvm = Simulated::new(300.0, Load { leak: 0.5, long_lived: 0.2, ..Load::default() });
    let advice = jvm.run(120).advice();
    assert_eq!(advice.forecast, Err(NoForecast::LiveDataGrowing));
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
    jvm.run(60).adjust = |jvm| jvm.spaces.as_mut().unwrap().collector = Collector::G1;
    assert!(jvm.codes().contains(&Code::Leak));
    jvm.adjust = |jvm| jvm.spaces.as_mut().unwrap().collector = Collector::Zgc;
    assert!(!jvm.codes().contains(&Code::Leak));
    assert!(jvm.run(60).codes().contains(&Code::Leak));
}

#[test]
fn a_large_heap_is_larger_than_needed_only_under_load() {
    let load = Load { long_lived: 0.001, ..Load::default() };
    let finding = only(Code::HeapLargerThanNeeded, Simulated::new(4_096.0, load).run(60).advice().findings);
    assert!(finding.action.contains("-Xmx480m"), "{finding:?}");
    let mut jvm = Simulated::new(4_096.0, load);
    jvm.run(60).load.allocation = 0.0;
    assert_eq!(jvm.run(1_000).codes(), []);
}

#[test]
fn live_data_that_has_just_been_loaded_is_not_passed_over() {
    let mut jvm = Simulated::new(4_096.0, Load { live: 10.0, allocation: 1_000.0, long_lived: 0.2, ..Load::default() });
    jvm.run(120).load.live = 1_500.0;
    let advice = jvm.run(20).advice();
    assert_eq!(advice.summary.unwrap().live_bytes, Some(1_500 * MIB));
    assert_eq!(advice.forecast, Err(NoForecast::LiveDataGrowing));
    assert_eq!(jvm.run(200).advice().summary.unwrap().live_bytes, Some(1_500 * MIB));
}

#[test]
fn a_crowded_heap_is_too_small_even_with_no_forecast() {
    let mut jvm = Simulated::new(300.0, Load { live: 125.0, long_lived: 0.2, ..Load::default() });
    jvm.adjust = |jvm| jvm.spaces.as_mut().unwrap().collector = Collector::Cms;
    assert_eq!(jvm.run(60).codes(), [Code::HeapTooSmall]);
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
fn collections_for_direct_buffers_are_not_to_be_disabled() {
    let findings = findings_with(|jvm| {
        one_each_second(jvm, "System.gc()");
        jvm.direct_memory_max_bytes = Some(64 * MIB);
        jvm.buffers = [BufferPool { name: "direct".into(), count: None, used: None, capacity: Some(60 * MIB) }].into();
    });
    assert!(only(Code::ExplicitCollections, findings).action.contains("MaxDirectMemorySize"));
}

#[test]
fn what_is_used_outside_the_heap_counts_against_the_container() {
    let findings = findings_with(|jvm| {
        jvm.live_bytes = Some(60 * MIB);
        (jvm.cgroup.memory_limit_bytes, jvm.cgroup.unreclaimable_bytes) = (Some(492 * MIB), Some(490 * MIB));
    });
    assert_eq!(
        only(Code::HeapExceedsContainer, findings).action,
        "Set -Xmx224m, with no larger -Xms, or raise the container's memory limit to 576Mi."
    );
    assert_eq!(findings_with(|jvm| jvm.cgroup.memory_limit_bytes = Some(492 * MIB)), []);
}

#[test]
fn defaults_are_findings_only_where_no_option_chose_them() {
    assert_eq!(findings_with(|jvm| jvm.cgroup.memory_limit_bytes = Some(1_200 * MIB)), []);
    let heap = findings_with(|jvm| {
        (jvm.cgroup.memory_limit_bytes, jvm.heap_options.default_max_heap) = (Some(1_200 * MIB), true);
    });
    assert!(only(Code::DefaultHeapShare, heap).action.contains("MaxRAMPercentage=75.0"));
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
}

#[test]
fn times_have_one_unit() {
    let times = [0.2, 100.0, 400.0, 9_000.0, 400_000.0, f64::INFINITY].map(roughly);
    assert_eq!(times, ["1 s", "100 s", "7 minutes", "3 hours", "5 days", "over a year"]);
}
