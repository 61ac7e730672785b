//! `jvmtap classes`.

use regex::Regex;
use rustix::process::Signal;

use crate::allocations::Allocator;
use crate::support::once::{Outcome, jvmtap};
use crate::support::{Collector, Jdk, Jvm, Tap, assert_near, on_each, wait_until};

fn classes(jvm: &Jvm, duration: &str) -> Tap {
    jvmtap(&["classes", &jvm.pid.to_string(), "--duration", duration, "--attach-delay", "0s"]).spawn()
}

/// In milliseconds, from `-Xlog:safepoint:stderr` or from `-XX:+PrintGCApplicationStoppedTime`.
pub fn logged_pauses(jvm: &Jvm) -> Vec<f64> {
    let line = Regex::new(r"Total: (\d+) ns|were stopped: ([\d.]+) seconds").unwrap();
    let log = jvm.process.stdout() + &jvm.process.stderr();
    let millis = |found: regex::Captures<'_>| match found.get(1) {
        Some(nanos) => nanos.as_str().parse::<f64>().unwrap() / 1e6,
        None => found[2].parse::<f64>().unwrap() * 1e3,
    };
    line.captures_iter(&log).map(millis).collect()
}

pub fn with_pause_log(jdk: &Jdk, collector: Collector) -> Allocator {
    let flags: &[&str] = match jdk.major {
        8 => &["-XX:+PrintGCApplicationStoppedTime", "-XX:-UseBiasedLocking"],
        _ => &["-Xlog:safepoint:stderr"],
    };
    // With no safepoints on a timer, each one in the log is jvmtap's.
    let no_timer = ["-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0", "-Xmn150m"];
    Allocator::start(Jvm::on(jdk).collector(collector).flags(flags).flags(&no_timer), &["keep steady 300000"])
}

mod names_what_grew_and_says_how_long_it_paused_the_jvm {
    use super::*;

    fn check(jdk: &Jdk, collector: Collector) {
        let mut app = with_pause_log(jdk, collector);
        let jvm = &mut app.jvm;
        let earlier = logged_pauses(jvm).len();
        let mut tap = classes(jvm, "3s");
        wait_until("the first pause", || logged_pauses(jvm).len() > earlier);
        assert!(tap.log().contains("This pauses"), "no warning came first");
        tap.process.signal(Signal::STOP);
        jvm.send("keep sessions 50000");
        tap.process.signal(Signal::CONT);
        let outcome = Outcome::of(tap).succeeded();

        let first = outcome.stdout.lines().skip_while(|line| !line.ends_with("  class")).nth(1).unwrap();
        let cells: Vec<_> = first.split_whitespace().collect();
        assert_eq!(cells, ["+1.14", "MiB", "+50000", "1.14", "MiB", "50000", "Allocator$Session"], "{outcome:#?}");
        assert!(!outcome.mentions("Steady"), "{outcome:#?}");

        let said = Regex::new(r"Paused the JVM for ([\d.]+) ms and then for ([\d.]+) ms").unwrap();
        let said = said.captures(&outcome.stderr).unwrap_or_else(|| panic!("{outcome:#?}")).extract::<2>().1;
        let logged: f64 = logged_pauses(jvm)[earlier..].iter().sum();
        assert_near("the pauses", said.iter().map(|millis| millis.parse::<f64>().unwrap()).sum(), logged, 0.2 * logged);
        jvm.assert_unharmed();
    }

    on_each!(check {
        jdk8: "8.0.121", Parallel;
        jdk25: "25", G1;
    });
}

#[test]
fn ctrl_c_spares_the_jvm_the_second_pause() {
    let app = with_pause_log(Jdk::system(), Collector::Serial);
    let histograms = || app.jvm.process.stderr().matches("GC_HeapInspection").count();
    let mut tap = classes(&app.jvm, "1h");
    wait_until("the first pause", || histograms() > 0);
    tap.process.signal(Signal::INT);
    let outcome = Outcome::of(tap);
    assert!(outcome.code == Some(1) && outcome.stderr.contains("Paused the JVM for"), "{outcome:#?}");
    assert_eq!(histograms(), 1);
}
