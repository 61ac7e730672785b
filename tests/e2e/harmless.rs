//! Polling must not stop the target.

use crate::support::{Collector, Jvm, Tap, needs};

/// Older JDKs answer any activity with housekeeping safepoints of their own.
#[test]
fn polling_many_threads_causes_no_safepoint() {
    let Some(jdk) = needs::jdk("25") else { return };
    // A young generation that the polls cannot fill, because a collection is a safepoint too.
    let mut jvm = Jvm::on(&jdk).collector(Collector::Serial).flags(&["-Xms1g", "-Xmx1g", "-Xmn900m"]).start();
    jvm.send("park parked- 1600 WAITING");
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_polls(1);

    let before = jvm.send("safepoints")[0];
    let scrape = tap.wait_for_polls(11);
    assert_eq!(jvm.send("safepoints")[0], before);
    assert_eq!(scrape.with("pool", "parked-*").sum("jvm_thread_pool_threads"), 1600.0);
}

/// RMI can ask for a full collection at this interval for as long as a client holds a remote object.
#[test]
fn a_connection_causes_no_full_collection() {
    let mut jvm = Jvm::builder().collector(Collector::Serial).flags(&["-Dsun.rmi.dgc.server.gcInterval=2000"]).start();
    let mut tap = Tap::watching(&jvm).set("--jmx-interval", "1s").start();
    tap.wait_for_polls(6);
    assert_eq!(jvm.send("collections MarkSweepCompact")[0], 0.0);
}
