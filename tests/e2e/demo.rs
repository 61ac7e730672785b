//! `jvmtap demo`.

use regex::Regex;
use rustix::process::Signal;

use crate::support::{GC_CPU, Tap, procfs, wait_for, wait_until};

/// Returns the demo and the pid of its JVM.
fn start() -> (Tap, u32) {
    let mut tap = Tap::builder().args(&["demo", "--listen", "127.0.0.1:0"]).spawn();
    let url = Regex::new(r"http://(127\.0\.0\.1:\d+)/metrics").unwrap();
    tap.address = tap.process.wait_for("the address", |process| Some(url.captures(&process.stdout())?[1].to_owned()));
    tap.process.wait_for("a first reading", |process| process.stdout().contains("GC CPU").then_some(()));
    let pid = tap.process.pid_of("java");
    (tap, pid)
}

#[test]
fn shows_a_jvm_with_a_gc_cost_and_ends_it_on_exit() {
    let (mut tap, pid) = start();
    let first = tap.wait_until("JMX and GC CPU", |scrape| scrape.is_up("jmx") && scrape.has(GC_CPU));
    assert_eq!(first.pids(), [pid]);
    assert!(!tap.log().contains("WARN"));
    tap.wait_until("GC CPU to grow", |scrape| scrape.value(GC_CPU) > first.value(GC_CPU));
    let page = wait_for("the allocating pool on the page", || {
        let page = String::from_utf8(tap.get("/", &[]).into_body()).unwrap();
        page.split_once("Pools by allocation, last")?.1.contains("checkout-worker-*").then_some(page)
    });
    assert!(!page.contains("overhead budget"), "{page}");

    tap.process.signal(Signal::TERM);
    assert_eq!(tap.process.wait_for_exit().code(), Some(0));
    wait_until("the sample JVM to end", || procfs::has_ended(pid));
}

#[test]
fn its_jvm_ends_even_if_it_is_killed() {
    let (mut tap, pid) = start();
    tap.process.signal(Signal::KILL);
    wait_until("the sample JVM to end", || procfs::has_ended(pid));
}
