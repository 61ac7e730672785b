//! The file that turns SIGQUIT into a request to start the attach listener. It is also the lock between attachers.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};

use crate::discovery::target::Target;

pub struct Trigger {
    tmp: File,
    name: String,
    _locked: File,
}

impl Trigger {
    /// `None` while another attacher holds it. It goes in `/tmp`, where the JVM must be able to write its socket too.
    pub fn take(target: &Target) -> io::Result<Option<Self>> {
        let tmp = target.process.open_in_root(Path::new("/tmp"), OFlags::PATH | OFlags::DIRECTORY)?;
        let name = format!(".attach_pid{}", target.inner_pid);
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&tmp, &name, flags, Mode::RUSR | Mode::WUSR)?);
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => return Ok(None),
            result => result?,
        }
        let metadata = file.metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other(format!("/tmp/{name} belongs to another user")));
        }
        // The previous holder may have removed the file between our opening and locking it.
        Ok((metadata.nlink() > 0).then(|| Self { tmp, name, _locked: file }))
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        if let Err(error) = unlinkat(&self.tmp, &self.name, AtFlags::empty()) {
            tracing::debug!("cannot remove /tmp/{}: {error}", self.name);
        }
    }
}
