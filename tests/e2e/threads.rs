//! CPU, allocation and states by thread and by pool.

use crate::support::{Jdk, Jvm, Scrape, Tap, assert_near, needs, procfs};

const THREAD_CPU: &str = "jvm_thread_cpu_seconds_total";
const POOL_CPU: &str = "jvm_thread_pool_cpu_seconds_total";
const POOL_ALLOCATION: &str = "jvm_thread_pool_allocated_bytes_total";
const POOL_THREADS: &str = "jvm_thread_pool_threads";
const MIB: f64 = 1024.0 * 1024.0;

fn is_near(actual: f64, expected: f64) -> bool {
    (actual - expected).abs() <= 0.02
}

/// The two names are the same in the 15 bytes that the kernel keeps.
fn check_full_names(jdk: &Jdk) {
    let mut jvm = Jvm::on(jdk).start();
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_polls(1);
    for (name, millis) in [("order-processing-inbound", 200), ("order-processing-outbound", 400)] {
        let reply = jvm.send(&format!("work {name} {millis} 0"));
        let (id, seconds) = (reply[0].to_string(), reply[1] / 1e9);
        tap.wait_until(&format!("{name}, id {id}, with {seconds} s"), |scrape| {
            is_near(scrape.with("thread", name).with("thread_id", &id).sum(THREAD_CPU), seconds)
        });
    }
}

#[test]
fn busy_threads_have_their_full_names_and_java_ids() {
    check_full_names(Jdk::system());
}

#[test]
fn busy_threads_have_their_full_names_where_the_kernel_has_none() {
    let Some(jdk) = needs::jdk("8.0.121") else { return };
    check_full_names(&jdk);
}

#[test]
fn pools_sum_their_threads_and_keep_those_that_ended() {
    let mut jvm = Jvm::builder().start();
    let names = ["pool-1-thread-1", "pool-1-thread-2", "pool-27-thread-1"];
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_polls(1);
    let seconds: f64 = names.iter().map(|name| jvm.send(&format!("work {name} 150 32"))[1] / 1e9).sum();

    let pool = |scrape: &Scrape| scrape.with("pool", "pool-*-thread-*");
    tap.wait_until(&format!("three threads with {seconds} s and 96 MiB"), |scrape| {
        let pool = pool(scrape);
        pool.sum(POOL_THREADS) == 3.0 && is_near(pool.sum(POOL_CPU), seconds) && pool.sum(POOL_ALLOCATION) >= 96.0 * MIB
    });

    jvm.send("release");
    let after = pool(&tap.wait_until("the threads to go", |scrape| pool(scrape).sum_or_zero(POOL_THREADS) == 0.0));
    assert_near("the pool's CPU", after.value(POOL_CPU), seconds, 0.02);
    assert_near("the pool's allocation", after.value(POOL_ALLOCATION), 96.0 * MIB, 2.0 * MIB);
}

#[test]
fn counts_threads_by_state() {
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_polls(1);
    let states = [("WAITING", 5.0), ("TIMED_WAITING", 4.0), ("BLOCKED", 3.0)];
    for (state, count) in states {
        jvm.send(&format!("park worker- {count} {state}"));
    }
    tap.wait_until("the pool's states", |scrape| {
        let pool = scrape.with("pool", "worker-*");
        states.iter().all(|(state, count)| pool.with("state", state).sum(POOL_THREADS) == *count)
            && scrape.with("state", "BLOCKED").sum("jvm_threads_state") == 3.0
    });
}

#[test]
fn only_the_busiest_threads_have_series() {
    let mut jvm = Jvm::builder().start();
    jvm.send("park idle- 30 WAITING");
    let mut tap = Tap::watching(&jvm).passive().set("--top-threads", "3").start();
    tap.catch_up_with(&jvm);
    jvm.send("work hog 800 0");
    tap.wait_until("the busiest thread", |scrape| {
        assert!(scrape.count(THREAD_CPU) <= 3);
        scrape.with("thread", "hog").has(THREAD_CPU)
    });
}

/// That the pools' counters never fall is checked by every scrape.
#[test]
fn series_and_memory_stay_bounded_under_churn() {
    const MAX_POOLS: usize = 40;
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).set("--max-pools", &MAX_POOLS.to_string()).start();
    tap.wait_for_polls(1);

    let mut resident = Vec::new();
    for _ in 0..6 {
        // Half of the threads end before a poll can see them.
        for command in ["churn 400", "release", "churn 400"] {
            jvm.send(command);
        }
        let scrape = tap.wait_for_polls(2);
        jvm.send("release");
        for family in [POOL_CPU, POOL_ALLOCATION, POOL_THREADS] {
            let pools = scrape.labels(family, "pool");
            let named = pools.iter().filter(|pool| !["other", "unattributed"].contains(pool)).count();
            assert!(named <= MAX_POOLS, "{family} has {named} pools");
            for prefix in ["job-", "request-"] {
                assert!(pools.iter().filter(|pool| pool.starts_with(prefix)).count() <= 1, "unfolded: {pools:?}");
            }
        }
        assert!(scrape.count(THREAD_CPU) <= 20);
        resident.push(procfs::resident_bytes(tap.pid()) / MIB);
    }
    let scrape = tap.scrape();
    assert!(scrape.with("pool", "other").value(POOL_CPU) > 0.0);
    assert!(scrape.with("pool", "unattributed").value(POOL_CPU) > 0.0);
    // Loose, because the embedded JVM is still warming up.
    assert!(resident[5] - resident[1] < 48.0, "resident MiB after each round: {resident:?}");
}

#[test]
fn any_thread_name_stays_text() {
    let long = "long".repeat(2500);
    let names = [
        (r#"say "hi" \ {a="b"},"#, r#"say "hi" \ {a="b"},"#),
        ("two\nlines\tand\u{1b}[m", "two\u{fffd}lines\u{fffd}and\u{fffd}[m"),
        ("<script>alert()</script>", "<script>alert()</script>"),
        ("crabs 🦀🦀🦀🦀 é", "crabs 🦀🦀🦀🦀 é"),
        (&long, &long[..120]),
    ];
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).start();
    for (name, _) in names {
        jvm.send_words(&["work", name, "150", "0"]);
    }
    let scrape = tap.wait_until("every name", |scrape| {
        let threads = scrape.labels(THREAD_CPU, "thread");
        names.iter().all(|(_, shown)| threads.iter().any(|thread| thread.starts_with(shown)))
    });
    for value in scrape.samples.keys().flat_map(|series| series.labels.values()) {
        assert!(value.chars().count() <= 128 && !value.contains(char::is_control), "{value:?}");
    }
    let open_metrics = tap.get("/metrics", &[("Accept", "application/openmetrics-text")]);
    Scrape::parse(str::from_utf8(open_metrics.body()).unwrap());
    assert!(!String::from_utf8_lossy(tap.get("/", &[]).body()).contains("<script>alert"));
}
