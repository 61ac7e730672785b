//! A process's threads under `/proc/PID/task`. No file stays open, so any number of threads fits any descriptor limit.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use procfs::FromRead;
use procfs::process::Stat;
use rustix::fs::{Dir, Mode, OFlags, openat};

use super::process::{Process, numbered_entries};
use crate::model::{Nanos, Tid};

pub struct Tasks {
    dir: File,
}

impl Tasks {
    pub fn open(process: &Process) -> io::Result<Self> {
        Ok(Self { dir: process.open_proc("task", OFlags::RDONLY | OFlags::DIRECTORY)? })
    }

    /// The number of threads, at the same cost for any number.
    pub fn count(&self) -> io::Result<u64> {
        Ok(self.dir.metadata()?.nlink().saturating_sub(2))
    }

    /// The threads' ids, oldest first. A thread that ends during the listing can make the kernel skip another.
    pub fn list(&self) -> io::Result<Vec<Tid>> {
        numbered_entries(Dir::read_from(&self.dir)?)
    }

    /// The CPU that the thread has used.
    pub fn clock(&self, tid: Tid) -> io::Result<Nanos> {
        let mut buffer = [0; 96];
        let text = self.read(tid, "schedstat", &mut buffer)?;
        text.split(' ').next().unwrap_or_default().parse().map_err(io::Error::other)
    }

    pub fn name(&self, tid: Tid) -> io::Result<String> {
        let mut buffer = [0; 96];
        let text = self.read(tid, "comm", &mut buffer)?;
        Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
    }

    /// Whether the thread is on a CPU, or waits for one.
    pub fn is_running(&self, tid: Tid) -> bool {
        self.stat(tid).is_ok_and(|stat| stat.state == 'R')
    }

    /// How often the thread has gone to sleep.
    pub fn sleeps(&self, tid: Tid) -> Option<u64> {
        let mut buffer = [0; 4096];
        let status = self.read(tid, "status", &mut buffer).ok()?;
        status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?.trim().parse().ok()
    }

    pub fn stat(&self, tid: Tid) -> io::Result<Stat> {
        Stat::from_read(self.read(tid, "stat", &mut [0; 2048])?.as_bytes()).map_err(io::Error::other)
    }

    fn read<'a>(&self, tid: Tid, file: &str, buffer: &'a mut [u8]) -> io::Result<std::borrow::Cow<'a, str>> {
        let file = openat(&self.dir, format!("{tid}/{file}"), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let length = rustix::io::read(file, &mut *buffer)?;
        Ok(String::from_utf8_lossy(&buffer[..length]))
    }
}
