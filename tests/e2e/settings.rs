//! Flags, variables and the settings file.

use std::fs;

use tempfile::TempDir;

use crate::support::{Jvm, PROCESS_CPU, Tap, TapBuilder, scratch, unique_tag};

/// Passive, so that a selection that is wrongly ignored touches no other JVM.
fn with_file(folder: &TempDir, name: &str, text: &str) -> TapBuilder {
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    Tap::builder().passive().set("--config", path.to_str().unwrap())
}

#[track_caller]
fn assert_watches_as(builder: TapBuilder, jvm: &Jvm, name: &str) {
    let scrape = builder.start().wait_until("the JVM", |scrape| scrape.of(jvm.pid).has(PROCESS_CPU));
    assert_eq!(scrape.pids(), [jvm.pid]);
    assert_eq!(scrape.labels(PROCESS_CPU, "jvm"), [name]);
}

#[track_caller]
fn assert_refused(builder: TapBuilder, culprit: &str) {
    let mut tap = builder.set("--listen", "127.0.0.1:0").spawn();
    assert_eq!(tap.process.wait_for_exit().code(), Some(2));
    assert!(tap.log().contains(culprit), "the error does not name {culprit}");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let (jvm, folder) = (Jvm::builder().start(), scratch());
    let yaml = format!("pid: [{}]\nname: from-file\njmx_interval: 200ms\n", jvm.pid);
    let toml = format!("pid = [{}]\nname = 'from-file'\njmx_interval = '200ms'\n", jvm.pid);
    for (name, text) in [("jvmtap.yaml", yaml), ("jvmtap.toml", toml)] {
        let file = with_file(&folder, name, &text);
        let variable = file.clone().env("JVMTAP_NAME", "from-variable");
        let flag = variable.clone().set("--name", "from-flag");
        assert_watches_as(file, &jvm, "from-file");
        assert_watches_as(variable, &jvm, "from-variable");
        assert_watches_as(flag, &jvm, "from-flag");
    }
}

#[test]
fn targets_can_be_selected_in_every_layer() {
    let (tag, folder) = (unique_tag(), scratch());
    let jvm = Jvm::builder().tag(&tag).start();
    let _bystander = Jvm::builder().start();
    assert_watches_as(with_file(&folder, "jvmtap.yaml", &format!("match: {tag}")), &jvm, "Target");
    assert_watches_as(Tap::builder().passive().env("JVMTAP_MATCH", &tag), &jvm, "Target");
    assert_watches_as(Tap::builder().passive().env("JVMTAP_PID", &jvm.pid.to_string()), &jvm, "Target");
    assert_watches_as(Tap::builder().args(&["serve", "--match", &tag]).passive(), &jvm, "Target");
}

#[test]
fn an_unknown_key_in_the_file_is_named() {
    let folder = scratch();
    assert_refused(with_file(&folder, "jvmtap.yaml", "jmx_intervall: 1s"), "jmx_intervall");
    assert_refused(with_file(&folder, "jvmtap.toml", "top_thread = 3"), "top_thread");
}

#[test]
fn a_bad_value_is_refused_and_named() {
    let folder = scratch();
    let plain = || Tap::builder().passive().set("--match", &unique_tag());
    assert_refused(plain().set("--interval", "soon"), "interval");
    assert_refused(plain().set("--interval", "10ms"), "interval");
    assert_refused(plain().set("--mode", "eager"), "mode");
    assert_refused(plain().set("--match", "(unclosed"), "match");
    assert_refused(plain().env("JVMTAP_JMX_INTERVAL", "soon"), "soon");
    assert_refused(plain().set("--config", folder.path().join("absent.yaml").to_str().unwrap()), "absent.yaml");
    assert_refused(with_file(&folder, "broken.toml", "pid = ["), "broken.toml");
}

#[test]
fn an_empty_list_of_pids_does_not_select_every_jvm() {
    let folder = scratch();
    assert_refused(with_file(&folder, "jvmtap.yaml", "pid: []"), "empty list");
    assert_refused(with_file(&folder, "jvmtap.toml", "pid = []"), "empty list");
}

#[test]
fn span_stacks_without_spans_gets_a_warning() {
    let mut tap = Tap::matching(&unique_tag()).set("--span-stacks", "true").start();
    tap.process.wait_for("the warning", |process| process.stderr().contains("set --otlp-endpoint").then_some(()));
}

/// Kubernetes sets these in every pod beside a Service named jvmtap.
#[test]
fn service_variables_do_not_stop_start_up() {
    let mut tap = Tap::matching(&unique_tag())
        .env("JVMTAP_PORT", "tcp://127.0.0.1:9414")
        .env("JVMTAP_PORT_9414_TCP_ADDR", "127.0.0.1")
        .env("JVMTAP_SERVICE_HOST", "127.0.0.1")
        .env("JVMTAP_SERVICE_PORT", "9414")
        .start();
    tap.scrape();
}
