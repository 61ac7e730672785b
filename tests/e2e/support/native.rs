//! The C programs of tests/fixtures/c, compiled with the `cc` that Rust links with.

use std::path::Path;

use tempfile::TempDir;

use super::{Jdk, command, run, scratch};

/// A compiled file, which is removed on drop.
pub struct Native(TempDir);

impl Native {
    pub fn program(source: &str) -> Native {
        Native::compile(source, &[])
    }

    pub fn jni_library(source: &str) -> Native {
        let headers = Jdk::system().home.join("include");
        let headers = headers.display();
        Native::compile(source, &["-shared", "-fPIC", &format!("-I{headers}"), &format!("-I{headers}/linux")])
    }

    pub fn path(&self) -> String {
        self.0.path().join("compiled").to_str().unwrap().to_owned()
    }

    fn compile(source: &str, flags: &[&str]) -> Native {
        let native = Native(scratch());
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/c").join(source);
        run(command("cc").args(["-Wall", "-Werror", "-o", &native.path()]).args(flags).arg(source));
        native
    }
}
