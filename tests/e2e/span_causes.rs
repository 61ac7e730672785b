//! What jvmtap's own spans say of causes: stacks and warm-up.

use crate::support::otlp::{Protocol, ReceivedSpan, Sink};
use crate::support::{Jvm, Tap, wait_for};

const STACK: &str = "code.stacktrace";

#[track_caller]
fn wait_for_span(sink: &Sink, name: &str, condition: impl Fn(&ReceivedSpan) -> bool) -> ReceivedSpan {
    wait_for(&format!("a {name} span"), || sink.spans().into_iter().find(|span| span.is(name) && condition(span)))
}

#[test]
fn a_thread_span_has_its_stack_only_when_asked() {
    let mut jvm = Jvm::builder().start();
    jvm.send("spin a-hot-thread-with-a-long-name");
    let is_hot = |span: &ReceivedSpan| span.attributes.text("thread.name") == "a-hot-thread-with-a-long-name";

    let sink = Sink::start();
    let mut tap = Tap::watching(&jvm).exporting_to(&sink.url(), Protocol::Http).start();
    tap.wait_for_polls(5);
    wait_for_span(&sink, "jvm.thread", is_hot);
    assert!(sink.spans().iter().all(|span| !span.attributes.has(STACK)));
    drop(tap);

    let _tap = Tap::watching(&jvm).exporting_to(&sink.url(), Protocol::Http).set("--span-stacks", "true").start();
    let span = wait_for_span(&sink, "jvm.thread", |span| is_hot(span) && span.attributes.has(STACK));
    let stack = span.attributes.text(STACK);
    assert!(stack.lines().next().unwrap().contains("Trouble.hotMethod"), "{stack}");
}

#[test]
fn a_window_says_that_its_jvm_is_warming_up() {
    let mut jvm = Jvm::builder().flags(&["-XX:TieredStopAtLevel=4"]).start();
    let sink = Sink::start();
    let _tap = Tap::watching(&jvm).passive().exporting_to(&sink.url(), Protocol::Http).start();
    jvm.send("warm-up 15");
    let key = "jvm.warming_up";
    wait_for_span(&sink, "jvm.window", |window| window.attributes.has(key) && window.attributes.bool(key));
}
