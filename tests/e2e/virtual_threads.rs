//! `ThreadMXBean` sees only the carriers of virtual threads, so their CPU must show there.

use crate::support::once::jvmtap;
use crate::support::{Jvm, Tap, needs};

const CARRIERS: &str = "ForkJoinPool-*-worker-*";

#[test]
fn the_cpu_of_virtual_threads_shows_on_their_carriers() {
    let Some(jdk) = needs::jdk("21") else { return };
    let mut jvm = Jvm::on(&jdk).start();
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_polls(1);
    jvm.send("virtual-threads 10000");
    let scrape = tap.wait_until("the carriers' CPU", |scrape| {
        scrape.with("pool", CARRIERS).sum("jvm_thread_pool_cpu_seconds_total") > 1.0
    });
    assert!(scrape.sum("jvm_thread_pool_threads") < 200.0);
    drop(tap);

    let arguments = ["stacks", &jvm.pid.to_string(), "--duration", "1s", "--attach-delay", "0s", "--format", "folded"];
    let outcome = jvmtap(&arguments).finish().succeeded();
    let is_carrying = |line: &str| line.starts_with(CARRIERS) && line.contains(";[virtual thread] ");
    assert!(outcome.stdout.lines().any(is_carrying), "{outcome:#?}");
    jvm.assert_unharmed();
}
