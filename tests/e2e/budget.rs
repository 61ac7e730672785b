//! The overhead budget.

use std::time::Instant;

use crate::support::{Jvm, Scrape, Tap, needs, procfs};

const LIMITED: &str = "jvmtap_overhead_limited";
const SUBSCRIBED: &str = "jvmtap_gc_notifications_subscribed";

fn serving_seconds(jvm: &Jvm) -> f64 {
    let serves = |tid: u32| {
        std::fs::read_to_string(format!("/proc/{}/task/{tid}/comm", jvm.pid))
            .is_ok_and(|name| name.starts_with("RMI TCP Conn"))
    };
    procfs::thread_clocks(jvm.pid).into_iter().filter(|&(tid, _)| serves(tid)).map(|(_, seconds)| seconds).sum()
}

/// A slow machine only makes polls rarer here, so the bound is no test of speed.
#[test]
fn polls_keep_to_the_budget_where_bulk_calls_are_quadratic() {
    let Some(jdk) = needs::jdk("8") else { return };
    let mut jvm = Jvm::on(&jdk).flags(&["-Xss256k"]).start();
    // With the memory source, JMX would have nothing to ask about these threads.
    let mut tap =
        Tap::watching(&jvm).without_reading_memory().set("--overhead-budget", "5%").set("--interval", "5s").start();
    tap.wait_for_polls(1);
    jvm.send("park idle- 6400 WAITING");
    tap.wait_for_polls(1);

    let steady = |scrape: &Scrape| {
        scrape.value("jvmtap_target_cpu_seconds_total") - scrape.value("jvmtap_target_attach_cpu_seconds_total")
    };
    let (start, spent_before, reported_before) = (Instant::now(), serving_seconds(&jvm), steady(&tap.scrape()));
    // One at a time, because the budget may put ten seconds or more between two.
    let [.., scrape] = [(); 3].map(|()| tap.wait_for_polls(1));
    let (spent, elapsed) = (serving_seconds(&jvm) - spent_before, start.elapsed().as_secs_f64());
    // Up to ten seconds' credit may have been saved, and asking about all the threads would cost seconds.
    assert!(spent <= 0.05 * (elapsed + 10.0), "{spent} s in {elapsed} s");
    assert!(steady(&scrape) - reported_before > spent / 3.0, "jvmtap reports too little of the {spent} s");
    assert_eq!(scrape.value(LIMITED), 1.0);
    assert!(scrape.sum("jvm_threads_state") >= 6400.0, "threads not yet asked about count as UNKNOWN");
}

#[test]
fn costly_notifications_give_way_to_totals_and_no_pause_is_lost() {
    let mut jvm = Jvm::builder().without_counters().flags(&["-Xmn4m"]).start();
    let mut tap = Tap::watching(&jvm).set("--overhead-budget", "0.5%").set("--jmx-interval", "1s").start();
    assert_eq!(tap.wait_for_polls(1).value(SUBSCRIBED), 1.0);
    tap.wait_until("it to unsubscribe", |scrape| {
        jvm.send("allocate 100");
        scrape.value(SUBSCRIBED) == 0.0
    });

    jvm.send("allocate 50");
    let scrape = tap.wait_until("the totals", |scrape| {
        let collections = jvm.send_words(&["collections", "G1 Young Generation"])[0];
        scrape.with("gc", "G1 Young Generation").sum("jvm_gc_pause_seconds_count") == collections
    });
    assert!(scrape.is_up("jmx") && scrape.value(LIMITED) == 1.0);
}
