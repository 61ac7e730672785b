//! Limits, throttling, memory and pod labels, in a real cgroup.

use crate::support::{
    Cgroup, Jvm, PROCESS_CPU, Sandbox, Scrape, Tap, assert_near, command, run, scratch, unique_tag, wait_until,
};

#[test]
fn reports_the_limit_and_the_time_throttled() {
    let Some(cgroup) = Cgroup::with_half_a_core(&unique_tag()) else { return };
    let mut jvm = Jvm::builder().start();
    cgroup.add(&jvm);
    let mut tap = Tap::watching(&jvm).passive().start();

    wait_until("the JVM to be throttled", || {
        jvm.send("work hog 300 0");
        cgroup.throttled_seconds() > 0.1
    });
    let scrape = tap.wait_until("the kernel's figure", |scrape| {
        (scrape.sum("jvm_cpu_throttled_seconds_total") - cgroup.throttled_seconds()).abs() < 0.001
    });
    assert_eq!(scrape.value("jvm_cpu_limit_cores"), 0.5);
}

#[test]
fn reports_the_memory_limit_and_tells_file_cache_from_the_rest() {
    const WORKING_SET: &str = "jvm_container_memory_working_set_bytes";
    const UNRECLAIMABLE: &str = "jvm_container_memory_unreclaimable_bytes";
    let mebibytes = |scrape: &Scrape, name: &str| scrape.value(name) / f64::from(1 << 20);
    let Some(cgroup) = Cgroup::new("memory", &unique_tag()) else { return };
    let mut jvm = Jvm::builder().sandbox(Sandbox::default().launched_by(&cgroup.launcher())).start();
    let limit = cgroup.leave_memory(400);
    let mut tap = Tap::watching(&jvm).passive().start();
    let before = tap.wait_until("the working set", |scrape| scrape.has(WORKING_SET));
    assert_eq!(before.value("jvm_container_memory_limit_bytes"), limit as f64);
    let growth = |scrape: &Scrape, name: &str| mebibytes(scrape, name) - mebibytes(&before, name);

    // A file that is only written stays in the inactive cache. One that is read again and again becomes active.
    let folder = scratch();
    let script = "head -c 80M /dev/zero >cold; head -c 40M /dev/zero >hot; cat hot hot hot >/dev/null";
    run(command("env").args(cgroup.launcher()).args(["sh", "-c", script]).current_dir(&folder));
    jvm.send("hold-direct 100");

    let after = tap.wait_until("the buffer to count", |scrape| (95.0..110.0).contains(&growth(scrape, UNRECLAIMABLE)));
    // With multi-generational LRU, the kernel has other rules for what is active.
    if std::fs::read_to_string("/sys/kernel/mm/lru_gen/enabled").map_or(true, |flags| flags.trim() == "0x0000") {
        assert_near("the working set's growth in MiB", growth(&after, WORKING_SET), 140.0, 15.0);
    }
    assert!(after.value(WORKING_SET) >= after.value(UNRECLAIMABLE));
}

#[test]
fn a_containers_jvm_gets_pod_labels_even_if_its_link_comes_late() {
    let id = unique_tag().trim_start_matches("tag").repeat(4);
    let Some(cgroup) = Cgroup::with_half_a_core(&format!("{id}.scope")) else { return };
    let (jvm, links) = (Jvm::builder().start(), scratch());
    cgroup.add(&jvm);
    let mut tap = Tap::watching(&jvm).passive().set("--pod-labels-from", links.path().to_str().unwrap()).start();
    let scrape = tap.wait_until("the JVM", |scrape| scrape.has(PROCESS_CPU));
    assert!(scrape.labels(PROCESS_CPU, "pod").is_empty());

    std::os::unix::fs::symlink("absent", links.path().join(format!("web-0_shop_app-{id}.log"))).unwrap();
    tap.wait_until("the labels", |scrape| {
        scrape.with("namespace", "shop").with("pod", "web-0").with("container", "app").has(PROCESS_CPU)
    });
}
