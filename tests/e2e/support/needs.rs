//! What a test needs beyond one JDK. Each function gives `None` after a skip note, or panics under CI.

use std::env;
use std::io::{Write, stderr};
use std::path::PathBuf;

use super::{Jdk, command};

/// For a requirement that has no function of its own.
pub fn that(is_met: bool, what: &str) -> Option<()> {
    if !is_met {
        assert!(!env::var("CI").is_ok_and(|value| value == "true"), "CI must provide {what}");
        let test = std::thread::current();
        // Unlike eprintln!, this is not captured and hidden when the test passes.
        let _ = writeln!(stderr(), "skipped {}: needs {what}", test.name().unwrap_or("a test"));
    }
    is_met.then_some(())
}

/// The installed test JDK with this version, such as `8.0.121`, or the newest of a feature release, such as `25`.
pub fn jdk(version: &str) -> Option<Jdk> {
    let folder = tools().join("jdks");
    let prefix = format!("{version}.");
    let home = (folder.read_dir().into_iter().flatten().flatten())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name == version || name.starts_with(&prefix))
        .max_by_key(|name| name.split('.').map(|part| part.parse::<u32>().ok()).collect::<Vec<_>>());
    that(home.is_some(), &format!("JDK {version} in {}", folder.display()))?;
    Some(Jdk { home: folder.join(home?), major: version.split('.').next()?.parse().unwrap() })
}

pub fn tool(name: &str) -> Option<PathBuf> {
    let path = Some(tools().join("bin").join(name)).filter(|path| path.exists()).or_else(|| which::which(name).ok());
    that(path.is_some(), name)?;
    path
}

/// A jar or shared library from the test tools.
pub fn library(name: &str) -> Option<PathBuf> {
    let path = tools().join("lib").join(name);
    that(path.exists(), &path.display().to_string()).map(|()| path)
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
