//! Which spans get which JVM's overlap.

use crate::support::otlp::proto::common::v1::KeyValue;
use crate::support::otlp::*;
use crate::support::{Jvm, Sandbox, Tap, needs, procfs, unique_tag, wait_until};

fn is_annotated(relay: &Relay, resource: &[KeyValue]) -> bool {
    !relay.annotate(resource, vec![span(now()..now())])[0].attributes.overlap_keys().is_empty()
}

fn container() -> Sandbox {
    Sandbox::default().own_pids().private_tmp()
}

#[test]
fn the_only_jvm_gets_the_spans_that_could_be_its_own() {
    let jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    assert!(is_annotated(&relay, &[]));
    assert!(is_annotated(&relay, &[text("telemetry.sdk.language", "java")]));
    assert!(!is_annotated(&relay, &[text("telemetry.sdk.language", "python")]));
    assert!(!is_annotated(&relay, &java_process(std::process::id())));
}

#[test]
fn each_of_two_jvms_gets_its_own_pauses_and_a_span_without_a_pid_gets_neither() {
    let tag = unique_tag();
    let [mut busy, idle] = [(); 2].map(|()| Jvm::builder().tag(&tag).start());
    let relay = Relay::start(Tap::matching(&tag).passive());
    relay.wait_for_timeline(&busy, PAUSE_TIME);
    relay.wait_for_timeline(&idle, PAUSE_TIME);
    let period = timed(|| busy.send("collect 1"));

    let resources = [java_process(busy.pid), java_process(idle.pid), vec![text("telemetry.sdk.language", "java")]];
    let request = resources.map(|resource| traces(&resource, vec![span(period.clone())])).concat();
    let received = spans_in(&relay.pass(Signal::Traces, &request));
    assert_eq!(received[0].attributes.int(PAUSE_COUNT), 1);
    assert_eq!(received[1].attributes.int(PAUSE_COUNT), 0);
    assert_eq!(received[2].attributes.0, []);
}

#[test]
fn a_jvm_in_a_container_is_known_by_its_own_pid() {
    let Some(()) = needs::root() else { return };
    let tag = unique_tag();
    let mut contained = Jvm::builder().tag(&tag).sandbox(container()).start();
    let other = Jvm::builder().tag(&tag).start();
    let relay = Relay::start(Tap::matching(&tag).passive());
    relay.wait_for_timeline(&contained, PAUSE_TIME);
    relay.wait_for_timeline(&other, PAUSE_TIME);

    assert_ne!(procfs::inner_pid(contained.pid), contained.pid);
    let period = timed(|| contained.send("collect 1"));
    assert_eq!(relay.overlap(&contained, period).int(PAUSE_COUNT), 1);
    assert!(!is_annotated(&relay, &java_process(contained.pid)), "the JVM would never give its outer pid");
}

#[test]
fn two_containers_with_the_same_pid_are_not_guessed_between() {
    let Some(()) = needs::root() else { return };
    let tag = unique_tag();
    let [first, second] = [(); 2].map(|()| Jvm::builder().tag(&tag).sandbox(container()).start());
    assert_eq!(procfs::inner_pid(first.pid), procfs::inner_pid(second.pid));
    let mut relay = Relay::start(Tap::matching(&tag).passive());
    relay
        .tap
        .wait_until("both JVMs", |scrape| [&first, &second].iter().all(|jvm| scrape.of(jvm.pid).is_up("perfdata")));
    assert!(!is_annotated(&relay, &java_process(procfs::inner_pid(first.pid))));
}

#[test]
fn a_span_outside_the_timeline_gets_nothing_and_waits_only_briefly() {
    let jvm = Jvm::builder().start();
    let before_watching = now();
    let mut relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let outside =
        |tap: &mut Tap| tap.scrape().with("outcome", "outside_timeline").sum_or_zero("jvmtap_relay_spans_total");
    let outside_before = outside(&mut relay.tap);

    let (start, hour) = (now(), 3600 * SECOND);
    let periods = [
        start - hour..start - hour + SECOND,
        before_watching..start,
        start..start + hour,
        start + hour..start + hour + SECOND,
        start..start - MILLISECOND,
        0..0,
        0..u64::MAX,
        u64::MAX..u64::MAX,
    ];
    let request = traces(&java_process(jvm.pid), periods.map(span).to_vec());
    assert_eq!(relay.pass(Signal::Traces, &request), request);
    assert!(now() - start < 4 * SECOND, "a request waits 2 s at most");
    assert_eq!(outside(&mut relay.tap) - outside_before, 8.0);
}

#[test]
fn a_span_waits_for_the_timeline_to_reach_its_end() {
    let mut jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let start = timed(|| jvm.send("collect 1")).start;
    assert_eq!(relay.overlap(&jvm, start..now() + 200 * MILLISECOND).int(PAUSE_COUNT), 1);
}

#[test]
fn the_timeline_forgets_what_is_older_than_its_retention() {
    let jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive().set("--timeline-retention", "2s"));
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let period = now()..now();
    wait_until("the span to be forgotten", || relay.overlap(&jvm, period.clone()).overlap_keys().is_empty());
    assert!(now() - period.start > SECOND);
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
}
