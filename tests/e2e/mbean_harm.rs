//! Readings of MBeans under default settings leave a JVM that is short of something as well off as an unwatched twin.

use std::path::Path;

use crate::support::{Cgroup, Collector, Jvm, JvmBuilder, RuleFile, Scrape, Tap, needs, unique_tag, wait_until};

const EXIT_ON_OOM: &str = "-XX:+ExitOnOutOfMemoryError";
const READINGS: &str = "crowd_Counter_Readings";
const FAILED: &str = "jvmtap_mbeans_failed_attributes";
const STUCK: &str = "jvmtap_mbeans_stuck_calls";

/// Only the waits are shorter than by default.
fn watch(jvm: &Jvm, rules: &RuleFile) -> Tap {
    let tap = Tap::at_defaults(jvm).set("--mbean-rules", &rules.path);
    tap.set("--attach-delay", "0s").set("--interval", "200ms").set("--mbean-interval", "100ms").start()
}

/// The JVM to watch and its twin, after the same commands.
fn twins(builder: impl Fn() -> JvmBuilder, commands: &[&str]) -> [Jvm; 2] {
    [builder().spawn(), builder().spawn()].map(|mut jvm| {
        jvm.wait_until_ready();
        commands.iter().for_each(|command| _ = jvm.send(command));
        jvm
    })
}

fn after_readings(tap: &mut Tap, count: u32) -> Scrape {
    let first = tap.wait_until("a reading", |scrape| scrape.has(READINGS)).value(READINGS);
    tap.wait_until("more readings", |scrape| scrape.sum_or_zero(READINGS) >= first + f64::from(count))
}

#[test]
fn a_list_that_may_not_fit_in_the_heap_is_not_asked_for_and_costs_no_other() {
    let tight = || Jvm::builder().flags(&["-Xms96m", "-Xmx96m", EXIT_ON_OOM]);
    let mut jvms = twins(tight, &["register-crowd 50000", "fill 14"]);
    let last = "{pattern: 'crowd\\.log<type=Log, .*partition=(49999)><>A', name: last}";
    let rules = RuleFile::new(&format!("rules: [{{pattern: 'crowd<type=.+><>Readings'}}, {last}]"));
    let mut tap = watch(&jvms[0], &rules);
    let scrape = after_readings(&mut tap, 3);
    assert!(!scrape.has("last") && scrape.value(FAILED) == 1.0);
    tap.wait_for_log("of crowd.log:*");

    rules.replace(&format!("rules: [{last}]"));
    tap.wait_for_problem("mbeans", "short_of_memory");
    jvms.iter_mut().for_each(Jvm::assert_unharmed);
}

#[test]
fn getters_stop_short_of_the_end_of_metaspace_and_the_others_go_on() {
    const PLUGINS: &str = "register-plugins 250";
    let Some(jdk) = needs::jdk("11") else { return };
    let capped = |bytes: f64| Jvm::on(&jdk).flags(&[&format!("-XX:MaxMetaspaceSize={bytes}"), EXIT_ON_OOM]);
    let own = capped(1e9).start().send(PLUGINS)[0];
    let mut jvms = twins(|| capped(own + 19e6), &["register-crowd 0", PLUGINS]);
    let rules = RuleFile::new("includeObjectNames: ['crowd:*', 'plugins:*']");
    let mut tap = watch(&jvms[0], &rules);
    // Reflection generates a class for each getter at its 16th call.
    let scrape = after_readings(&mut tap, 17);
    assert!(scrape.value(FAILED) > 0.0 && scrape.has("plugins_Plugin_A"));
    tap.wait_for_log("may not fit in the JVM's metaspace");
    jvms.iter_mut().for_each(Jvm::assert_unharmed);
}

#[test]
fn getters_that_hang_leave_the_application_threads() {
    let cgroups = [(); 2].map(|()| Cgroup::new("pids", &unique_tag()));
    let [Some(_), Some(_)] = &cgroups else { return };
    let mut jvms = twins(|| Jvm::builder().collector(Collector::Serial), &["register-pools 16"]);
    for (cgroup, jvm) in cgroups.iter().flatten().zip(&jvms) {
        cgroup.add(jvm);
        cgroup.leave_threads(16);
    }
    let rules = RuleFile::new("rules: [{pattern: 'pools<.*><>Hanging'}]");
    let mut tap = watch(&jvms[0], &rules);
    tap.wait_for_problem("mbeans", "short_of_threads");
    assert!(jvms[0].send("faulty-calls")[0] > 0.0, "no getter was called");
    assert_eq!(jvms.each_mut().map(|jvm| jvm.send("start-threads 3")[0]), [3.0; 2]);
    jvms[0].send("mend-faulty");
    jvms.iter_mut().for_each(Jvm::assert_unharmed);
}

#[test]
fn a_restart_does_not_call_a_getter_that_still_hangs() {
    let mut jvms = twins(Jvm::builder, &["register-crowd 0", "register-pools 1"]);
    let rules = RuleFile::new("rules: [{pattern: 'pools<.*><>Hanging'}, {pattern: 'crowd<.*><>Readings'}]");
    let mut tap = watch(&jvms[0], &rules);
    let stuck = after_readings(&mut tap, 1).value(STUCK);
    assert!(stuck > 0.0);
    for is_killed in [false, true] {
        after_readings(&mut tap, 1);
        if is_killed {
            tap.process.kill();
        } else {
            tap.stop();
        }
        tap = watch(&jvms[0], &rules);
    }
    assert_eq!((after_readings(&mut tap, 2).value(STUCK), jvms[0].send("faulty-calls")[0]), (stuck, stuck));

    jvms[0].send("mend-faulty");
    tap.wait_until("the mended getter", |scrape| scrape.has("pools_Pool0_Hanging") && scrape.sum(STUCK) == 0.0);
    wait_until("the record to go", || !jvms[0].files.stuck_calls().exists());
    jvms.iter_mut().for_each(Jvm::assert_unharmed);
}

#[test]
fn the_record_of_stuck_calls_goes_with_the_jvm() {
    let mut jvm = Jvm::builder().start();
    jvm.send("register-pools 1");
    let rules = RuleFile::new("rules: [{pattern: 'pools<.*><>Hanging'}]");
    let _tap = watch(&jvm, &rules);
    // Not through the JVM's `/proc` folder, which goes with it.
    let record = Path::new("/tmp").join(jvm.files.stuck_calls().file_name().unwrap());
    wait_until("the record", || record.exists());
    jvm.process.kill();
    wait_until("the record to go", || !record.exists());
}

#[test]
fn readings_wait_for_a_full_heap_that_has_no_counters() {
    let mut jvms = twins(
        || Jvm::builder().without_counters().flags(&["-Xms128m", "-Xmx128m", EXIT_ON_OOM]),
        &["register-crowd 0"],
    );
    let rules = RuleFile::new("includeObjectNames: ['crowd:*']");
    let mut tap = watch(&jvms[0], &rules);
    after_readings(&mut tap, 1);
    jvms.iter_mut().for_each(|jvm| _ = jvm.send("fill 5"));
    tap.wait_for_problem("mbeans", "short_of_memory");
    let readings = jvms[0].send("crowd-readings");
    tap.assert_stays("no getter is called", |_| jvms[0].send("crowd-readings") == readings);
    jvms.iter_mut().for_each(|jvm| _ = jvm.send("drop"));
    after_readings(&mut tap, 1);
    jvms.iter_mut().for_each(Jvm::assert_unharmed);
}

#[test]
fn a_getters_exception_is_logged_without_its_message() {
    let mut jvms = twins(Jvm::builder, &["register-database"]);
    let rules = RuleFile::new("includeObjectNames: ['crowd:*']");
    let mut tap = watch(&jvms[0], &rules);
    tap.wait_for_log("Value (java.lang.IllegalStateException) of crowd:type=Database");
    let pages = ["/", "/metrics"].map(|path| String::from_utf8(tap.get(path, &[]).into_body()).unwrap());
    assert!(!(pages.concat() + &tap.log()).contains("swordfish"));
    jvms.iter_mut().for_each(Jvm::assert_unharmed);
}
