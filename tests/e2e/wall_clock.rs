//! A wall clock that steps. libfaketime steps it for jvmtap alone, and the test stamps spans as an SDK then would.

use std::fs;
use std::ops::Range;

use crate::support::gc_log::{GcLog, seconds_inside};
use crate::support::otlp::*;
use crate::support::{Jvm, JvmBuilder, Tap, assert_near, needs, scratch, wait_for, wait_until};

fn shifted(period: &Range<u64>, seconds: i64) -> Range<u64> {
    let shift = |time: u64| time.checked_add_signed(seconds * SECOND as i64).unwrap();
    shift(period.start)..shift(period.end)
}

fn check_follows_steps(builder: JvmBuilder) {
    let Some(libfaketime) = needs::library("libfaketimeMT.so.1") else { return };
    let folder = scratch();
    let (setting, draft) = (folder.path().join("offset"), folder.path().join("draft"));
    let set_clock =
        |seconds: i64| fs::write(&draft, format!("{seconds:+}")).and_then(|()| fs::rename(&draft, &setting));
    set_clock(0).unwrap();

    let log = GcLog::new();
    let mut jvm = builder.flags(&[&log.flag(), "-Xms256m", "-Xmn128m"]).start();
    jvm.send("retain 250000");
    let sink = Sink::start();
    let mut tap = (Tap::watching(&jvm).relaying().exporting_to(&sink.url(), Protocol::Http))
        .env("LD_PRELOAD", libfaketime.to_str().unwrap())
        .env("FAKETIME_TIMESTAMP_FILE", setting.to_str().unwrap())
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .env("FAKETIME_FORCE_MONOTONIC_FIX", "0")
        .start();
    let (client, resource) = (tap.client(Protocol::Http), java_process(jvm.pid));
    let overlap = |period: Range<u64>| {
        let sent = span(period);
        client.send(Signal::Traces, &traces(&resource, vec![sent.clone()])).assert_accepted();
        sink.spans().into_iter().rfind(|received| received.span.span_id == sent.span_id).unwrap().attributes
    };

    let mut collections = Vec::new();
    for step in [0, 3600, -3600] {
        set_clock(step).unwrap();
        wait_until("spans on the new clock to be known", || overlap(shifted(&(now()..now()), step)).has(PAUSE_TIME));
        let period = timed(|| jvm.send("collect 1"));
        let on_that_clock = shifted(&period, step);
        let pause = wait_for("the pause's span on the new clock", || {
            sink.spans().into_iter().find(|span| span.is("jvm.gc.pause") && on_that_clock.contains(&span.period().end))
        });
        let logged = seconds_inside(&log.pauses(), &period);
        assert_near("the pause's span", pause.seconds(), logged, 0.2 * logged + 0.005);

        // An SDK may send a span that ended before a step only after it.
        collections.push((on_that_clock, pause.seconds()));
        for (period, paused) in &collections {
            let attributes = overlap(period.clone());
            assert_eq!(attributes.int(PAUSE_COUNT), 1);
            assert_near("the pause time", attributes.double(PAUSE_TIME), *paused, 0.001);
        }
    }

    let skipped = shifted(&collections[0].0, 1800);
    assert_eq!(overlap(skipped).0, [], "the clock never showed this time");
    for span in sink.spans() {
        assert!(span.seconds() < 600.0, "a step became part of a duration: {span:?}");
    }
    // libfaketime removes its shared memory only on a clean exit.
    tap.process.signal(rustix::process::Signal::TERM);
    assert!(tap.process.wait_for_exit().success());
}

#[test]
fn spans_and_overlap_follow_steps_with_the_counters_file() {
    check_follows_steps(Jvm::builder());
}

#[test]
fn spans_and_overlap_follow_steps_with_notifications() {
    check_follows_steps(Jvm::builder().without_counters());
}
