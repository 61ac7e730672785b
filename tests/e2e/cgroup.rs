//! CPU limits, throttling and pod labels, in a real cgroup.

use crate::support::{Cgroup, Jvm, PROCESS_CPU, Tap, scratch, unique_tag, wait_until};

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
