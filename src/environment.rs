//! The variables that jvmtap takes out of its environment, so that the libraries inside it do not act on them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

/// These are meant for applications: an agent or a collector named there would break the embedded JVM.
const JVM_OPTIONS: [&str; 3] = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS"];
/// OpenTelemetry's exporters would let these win over jvmtap's flags.
const OTEL_PREFIX: &str = "OTEL_";

pub struct Environment {
    hidden: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// Panics if the process has a second thread.
    #[allow(unsafe_code)]
    pub fn take() -> Self {
        let is_hidden = |name: &str| JVM_OPTIONS.contains(&name) || name.starts_with(OTEL_PREFIX);
        let hidden: BTreeMap<_, _> =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_hidden)).collect();
        for name in hidden.keys() {
            assert!(
                std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.count() == 1),
                "must run before any thread starts"
            );
            // SAFETY: the process has one thread, so nothing reads the environment meanwhile.
            unsafe { std::env::remove_var(name) };
        }
        Self { hidden }
    }

    /// A variable as the process was given it.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = self.hidden.get(OsStr::new(name)).cloned().or_else(|| std::env::var_os(name));
        value.map(|value| value.to_string_lossy().into_owned())
    }

    /// What a child process must be given back.
    pub fn hidden(&self) -> &BTreeMap<OsString, OsString> {
        &self.hidden
    }
}
