//! What a test needs beyond one JDK. Each function gives `None` after a skip note, or panics under CI.

use std::collections::BTreeMap;
use std::env;
use std::ffi::c_int;
use std::io::{Write, stderr};
use std::path::PathBuf;
use std::sync::Once;

use parking_lot::Mutex;

use super::{Collector, Jdk, command};

/// The first thing that each skipped test lacked, by the test's name.
static SKIPPED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// For a requirement that has no function of its own.
pub fn that(is_met: bool, what: &str) -> Option<()> {
    if !is_met {
        assert!(!env::var("CI").is_ok_and(|value| value == "true"), "CI must provide {what}");
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        // Unlike eprintln!, this is not captured and hidden when the test passes.
        let _ = writeln!(stderr(), "skipped {test}: needs {what}");
        SKIPPED.lock().entry(test).or_insert_with(|| what.to_owned());
        print_summary_at_exit();
    }
    is_met.then_some(())
}

/// The test harness counts a skipped test as passed, and has no hook for its end, so this uses the C library's.
#[expect(unsafe_code)]
fn print_summary_at_exit() {
    // SAFETY: this is the signature of atexit(3), which may be given any such function.
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> c_int;
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| assert_eq!(atexit(print_summary), 0));
}

extern "C" fn print_summary() {
    let skipped = SKIPPED.lock();
    let mut counts = BTreeMap::<&str, usize>::new();
    for need in skipped.values() {
        *counts.entry(need).or_default() += 1;
    }
    let mut summary = format!("{} of the tests above were NOT RUN, though listed as ok:\n", skipped.len());
    for (need, count) in counts {
        summary += &format!("{count:>5} for want of {need}\n");
    }
    let folder = tools();
    let advice =
        format!("scripts/install-test-tools installs the JDKs and tools in {} ($TEST_TOOLS).", folder.display());
    let _ = writeln!(stderr(), "{summary}{advice}\n");
}

/// The JDK with this version, such as `8.0.121`, or the newest of a feature release, such as `25`. It comes from the
/// test tools, or else is the system's if that is of the feature release. The version `system` always gives that one.
pub fn jdk(version: &str) -> Option<Jdk> {
    let system = Some(Jdk::system()).filter(|jdk| version == "system" || version == jdk.major.to_string());
    let jdk = installed_jdk(version).or(system.cloned());
    that(jdk.is_some(), &format!("JDK {version}"))?;
    jdk
}

/// Like `jdk`, for a test of one collector. Some vendors build their JDKs without Shenandoah.
pub fn jdk_with(version: &str, collector: Collector) -> Option<Jdk> {
    let jdk = jdk(version)?;
    if matches!(collector, Collector::Shenandoah | Collector::GenerationalShenandoah) {
        let trial = command(jdk.tool("java")).args(collector.flags()).arg("-version").output().unwrap();
        that(trial.status.success(), "a JDK with Shenandoah")?;
    }
    Some(jdk)
}

fn installed_jdk(version: &str) -> Option<Jdk> {
    let folder = tools().join("jdks");
    let prefix = format!("{version}.");
    let name = (folder.read_dir().ok()?.flatten())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name == version || name.starts_with(&prefix))
        .max_by_key(|name| name.split('.').map(|part| part.parse::<u32>().ok()).collect::<Vec<_>>())?;
    Some(Jdk { home: folder.join(name), major: version.split('.').next()?.parse().unwrap() })
}

pub fn tool(name: &str) -> Option<PathBuf> {
    let path = Some(tools().join("bin").join(name)).filter(|path| path.exists()).or_else(|| which::which(name).ok());
    that(path.is_some(), name)?;
    path
}

/// A jar or shared library from the test tools.
pub fn library(name: &str) -> Option<PathBuf> {
    let path = tools().join("lib").join(name);
    that(path.exists(), name).map(|()| path)
}

/// Root that may make namespaces and change its ids, which root in a container often may not.
pub fn root() -> Option<()> {
    let probe = ["--mount-proc", "--pid", "--net", "--fork", "setpriv", "--reuid=65534", "true"];
    let works = command("unshare").args(probe).output().is_ok_and(|output| output.status.success());
    that(works, "root, with unshare and setpriv")
}

fn tools() -> PathBuf {
    env::var_os("TEST_TOOLS").map_or_else(|| "/var/tmp/jvmtap-test-tools".into(), PathBuf::from)
}
