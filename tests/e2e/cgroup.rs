//! CPU limits, throttling and pod labels, in a real cgroup of whichever version the machine has.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Jvm, PROCESS_CPU, Tap, needs, scratch, unique_tag, wait_until};

pub struct Cgroup {
    path: PathBuf,
    is_v1: bool,
}

impl Cgroup {
    pub fn with_half_a_core(name: &str) -> Option<Cgroup> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let v1_parent = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == "cpu").then(|| Path::new("/sys/fs/cgroup/cpu").join(path))
        });
        let is_v1 = v1_parent.is_some();
        // In v2, only the root can both hold processes and give its children a controller.
        let path = v1_parent.unwrap_or_else(|| "/sys/fs/cgroup".into()).join(format!("jvmtap-e2e-{name}"));
        fs::create_dir(&path).ok()?;
        let cgroup = Cgroup { path, is_v1 };
        let (file, limit) = if is_v1 { ("cpu.cfs_quota_us", "50000") } else { ("cpu.max", "50000 100000") };
        fs::write(cgroup.path.join(file), limit).ok()?;
        Some(cgroup)
    }

    pub fn add(&self, jvm: &Jvm) {
        fs::write(self.path.join("cgroup.procs"), jvm.pid.to_string()).unwrap();
    }

    fn throttled_seconds(&self) -> f64 {
        let (key, per_second) = if self.is_v1 { ("throttled_time ", 1e9) } else { ("throttled_usec ", 1e6) };
        let stat = fs::read_to_string(self.path.join("cpu.stat")).unwrap();
        stat.lines().find_map(|line| line.strip_prefix(key)).unwrap().parse::<f64>().unwrap() / per_second
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

#[test]
fn reports_the_limit_and_the_time_throttled() {
    let cgroup = Cgroup::with_half_a_core(&unique_tag());
    let Some(cgroup) = needs::that(cgroup.is_some(), "the right to make a CPU cgroup").and(cgroup) else { return };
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
    let cgroup = Cgroup::with_half_a_core(&format!("{id}.scope"));
    let Some(cgroup) = needs::that(cgroup.is_some(), "the right to make a CPU cgroup").and(cgroup) else { return };
    let (jvm, links) = (Jvm::builder().start(), scratch());
    fs::write(cgroup.path.join("cgroup.procs"), jvm.pid.to_string()).unwrap();
    let mut tap = Tap::watching(&jvm).passive().set("--pod-labels-from", links.path().to_str().unwrap()).start();
    let scrape = tap.wait_until("the JVM", |scrape| scrape.has(PROCESS_CPU));
    assert!(scrape.labels(PROCESS_CPU, "pod").is_empty());

    std::os::unix::fs::symlink("absent", links.path().join(format!("web-0_shop_app-{id}.log"))).unwrap();
    tap.wait_until("the labels", |scrape| {
        scrape.with("namespace", "shop").with("pod", "web-0").with("container", "app").has(PROCESS_CPU)
    });
}
