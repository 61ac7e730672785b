//! `jvmtap keep-alive`, which keeps a sidecar's container running whatever becomes of the daemon.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Tap, TapBuilder, procfs, unique_tag};

fn kept_alive() -> TapBuilder {
    Tap::builder().args(&["keep-alive"]).passive().set("--match", &unique_tag())
}

fn wait_for_log(tap: &mut Tap, text: &str, times: usize) {
    tap.process.wait_for(text, |process| (process.stderr().matches(text).count() >= times).then_some(()));
}

#[test]
fn a_killed_daemon_is_started_again_and_gets_the_stop_signal() {
    let mut tap = kept_alive().start();
    let parent = tap.process.pid();
    let daemon = procfs::family(parent).into_iter().find(|&pid| pid != parent).unwrap();
    kill_process(Pid::from_raw(daemon as i32).unwrap(), Signal::KILL).unwrap();
    wait_for_log(&mut tap, "listening on", 2);
    tap.wait_for_log("SIGKILL");

    tap.process.signal(Signal::TERM);
    assert!(tap.process.wait_for_exit().success());
    assert!(tap.log().contains("stopping"));
}

#[test]
fn bad_settings_are_logged_and_do_not_end_it() {
    for builder in [kept_alive().env("JVMTAP_INTERVAL", "soon"), kept_alive().args(&["--soon"])] {
        let mut tap = builder.set("--listen", "127.0.0.1:0").spawn();
        wait_for_log(&mut tap, "starting it again in 2s", 1);
        tap.wait_for_log("soon");
        tap.process.signal(Signal::TERM);
        assert!(tap.process.wait_for_exit().success());
    }
}
