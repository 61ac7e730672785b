//! jvmtap as Prometheus's own programs see it.

use serde_json::json;

use crate::support::{Jvm, Process, Prometheus, Tap, command, needs, wait_for};

/// A target that fills every family, with a thread name that needs escaping.
fn observed_jvm() -> (Jvm, Tap) {
    let mut jvm = Jvm::builder().start();
    jvm.exercise_gc();
    jvm.send_words(&["work", "a \"quoted\" \\ name\nwith 🦀", "100", "1"]);
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_polls(2);
    (jvm, tap)
}

#[test]
fn prometheus_scrapes_and_answers_the_gc_share_query() {
    let Some(program) = needs::tool("prometheus") else { return };
    let (mut jvm, tap) = observed_jvm();
    let prometheus = Prometheus::start(&program, &[&tap], &json!({}), "");

    let query = "rate(jvm_gc_cpu_time_seconds_total[1m]) / rate(process_cpu_seconds_total[1m])";
    let (labels, share) = wait_for("a GC share above zero", || {
        jvm.send("collect 1");
        jvm.send("work application 20 0");
        prometheus.first(query).filter(|&(_, share)| share > 0.0)
    });
    assert!(share < 1.0, "the GC share is {share}");
    assert_eq!(labels["jvm"], "Target");
    assert_eq!(labels["pid"], jvm.pid.to_string());
}

#[test]
fn promtool_objects_only_to_names_from_client_java() {
    const INHERITED: [&str; 5] =
        ["jvm_gc_collection_seconds", "jvm_memory_", "jvm_buffer_pool_", "jvm_threads_", "jvm_classes_"];
    const LINT_PROBLEMS: i32 = 3;
    let Some(program) = needs::tool("promtool") else { return };
    let (_jvm, tap) = observed_jvm();

    let mut promtool = Process::spawn("promtool", command(program).args(["check", "metrics"]));
    promtool.write_line(str::from_utf8(tap.get("/metrics", &[]).body()).unwrap());
    promtool.close_stdin();
    assert!(matches!(promtool.wait_for_exit().code(), Some(0 | LINT_PROBLEMS)));
    for finding in (promtool.stdout() + &promtool.stderr()).lines().filter(|line| !line.is_empty()) {
        assert!(INHERITED.iter().any(|prefix| finding.starts_with(prefix)), "{finding}");
    }
}
