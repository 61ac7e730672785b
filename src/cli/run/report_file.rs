//! The file of `run --json`. It is opened first, so that a bad path costs no run, and changed last, so that a command
//! that cannot start costs no earlier report.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Context;

use super::report::Report;

pub struct ReportFile {
    path: PathBuf,
    file: File,
    /// Made here and still empty, which is no JSON.
    is_placeholder: bool,
}

impl ReportFile {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let is_placeholder = path.symlink_metadata().is_err();
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, is_placeholder })
    }

    pub fn write(mut self, report: &Report) -> io::Result<()> {
        // Given as /dev/stdout or by name, the file may hold the command's own output.
        if let Some(stream) = own_stream_to(&self.file) {
            self.file = stream;
        } else if self.file.metadata()?.is_file() {
            self.file.set_len(0)?;
        }
        writeln!(self.file, "{}", serde_json::to_string_pretty(report)?)?;
        self.is_placeholder = false;
        Ok(())
    }
}

fn own_stream_to(file: &File) -> Option<File> {
    let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino())).ok();
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    streams.into_iter().flatten().map(File::from).find(|stream| identity(stream) == identity(file))
}

impl Drop for ReportFile {
    fn drop(&mut self) {
        if self.is_placeholder {
            fs::remove_file(&self.path).ok();
        }
    }
}
