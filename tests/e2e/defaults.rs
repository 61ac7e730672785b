//! A JVM's troubles, seen by a jvmtap that is given nothing but a pid. Most other tests shorten its intervals.

use crate::support::once::jvmtap;
use crate::support::oracle::{GcThreads, accepted};
use crate::support::{GC_CPU, Jvm, Tap, assert_near};

const MIB: f64 = 1024.0 * 1024.0;

#[test]
fn gc_cpu_pauses_and_pools_are_right_and_the_agent_comes_and_goes() {
    let mut jvm = Jvm::builder().start();
    jvm.send("name-log-manager");
    jvm.send("use-mbean-server");
    let mut tap = Tap::at_defaults(&jvm).start();
    tap.wait_for_jmx();
    jvm.exercise_gc();
    jvm.send("work worker-1 300 100");

    let threads = GcThreads::of(&jvm);
    let expected = || accepted(threads.seconds() - threads.dump_seconds, threads.seconds());
    tap.wait_until("GC CPU", |scrape| expected().contains(&scrape.value(GC_CPU)));
    tap.wait_for_every_pause(&mut jvm, "G1 Young Generation");
    let allocated = "jvm_thread_pool_allocated_bytes_total";
    let pool = tap.wait_until("the pool", |scrape| scrape.with("pool", "worker-*").sum_or_zero(allocated) > 0.0);
    assert_near("its allocation", pool.with("pool", "worker-*").value(allocated), 100.0 * MIB, 5.0 * MIB);

    assert!(!tap.stop().contains("WARN"), "{}", tap.log());
    jvm.assert_no_agent_is_left();
    jvm.assert_unharmed();
}

#[test]
fn a_deadlock_is_found_and_the_jvms_end_is_counted() {
    let mut jvm = Jvm::builder().start();
    let mut tap = Tap::at_defaults(&jvm).start();
    tap.wait_until("no deadlock", |scrape| scrape.find("jvm_threads_deadlocked") == Some(0.0));
    jvm.send("deadlock debit credit mixed");
    tap.wait_until("the deadlock", |scrape| scrape.find("jvm_threads_deadlocked") == Some(2.0));
    let dump = jvmtap(&["threads", &jvm.pid.to_string()]).finish();
    assert!(dump.mentions("eadlock") && dump.mentions("debit"), "{}", dump.stdout);

    jvm.process.close_stdin();
    let ended = tap.wait_until("its end", |scrape| scrape.sum("jvmtap_jvm_exits_total") == 1.0);
    assert_eq!(ended.with("reason", "exited").value("jvmtap_jvm_exits_total"), 1.0);
    assert!(!ended.has(GC_CPU));
}
