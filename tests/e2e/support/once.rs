//! Commands of jvmtap that end by themselves.

use tempfile::TempDir;

use super::jdk::install_fixtures;
use super::{Tap, TapBuilder, scratch};

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended jvmtap.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Waits for the end.
    #[track_caller]
    pub fn of(mut tap: Tap) -> Outcome {
        let code = tap.process.wait_for_exit().code();
        Outcome { code, stdout: tap.process.stdout(), stderr: tap.process.stderr() }
    }

    #[track_caller]
    pub fn succeeded(self) -> Outcome {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl TapBuilder {
    #[track_caller]
    pub fn finish(self) -> Outcome {
        Outcome::of(self.spawn())
    }
}

pub fn jvmtap(arguments: &[&str]) -> TapBuilder {
    Tap::builder().args(arguments)
}

/// A class path with the classes of tests/java, for a JVM that jvmtap itself starts.
pub fn class_path() -> TempDir {
    let folder = scratch();
    install_fixtures(folder.path());
    folder
}
