//! A recording's two files in the JVM's `/tmp`. Each is there for one command.
//!
//! Anything in `/tmp` may have been planted. So all is done with the JVM's ids, and no link is followed.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::fs::{AtFlags, MemfdFlags, Mode, OFlags, memfd_create, openat, unlinkat};

use crate::target::Target;
use crate::target::process::{Ids, path_of};

/// The files' extensions.
pub const SETTINGS: &str = "jfc";
pub const DUMP: &str = "jfr";

/// What a recording on disk keeps. It can go over that by a chunk, which is 12 MB unless configured.
pub const MAX_KEPT_BYTES: u64 = 24 << 20;
pub const MAX_DUMP_BYTES: u64 = 48 << 20;

/// Dropping it removes the files.
pub struct Files {
    tmp: File,
    ids: Ids,
    stem: String,
}

impl Files {
    pub fn of(target: &Target, stem: String) -> io::Result<Self> {
        Ok(Self { tmp: target.process.open_tmp()?, ids: target.process.ids()?, stem })
    }

    fn name(&self, extension: &str) -> String {
        format!(".{}.{extension}", self.stem)
    }

    pub fn path_in_jvm(&self, extension: &str) -> String {
        format!("/tmp/{}", self.name(extension))
    }

    /// Makes a file that only the JVM's user can read.
    pub fn create(&self, extension: &str, text: &str) -> io::Result<()> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let create = || openat(&self.tmp, self.name(extension), flags, Mode::RUSR | Mode::WUSR);
        File::from(self.ids.run(create)??).write_all(text.as_bytes())
    }

    /// Copies the dump into jvmtap's memory. Its type is checked before it is opened: a FIFO would block.
    pub fn copy_dump(&self) -> io::Result<File> {
        let open = || -> io::Result<File> {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let handle = File::from(openat(&self.tmp, self.name(DUMP), flags, Mode::empty())?);
            if !handle.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            File::open(path_of(&handle))
        };
        let dump = self.ids.run(open)??;
        let mut copy = File::from(memfd_create("recording", MemfdFlags::CLOEXEC)?);
        if io::copy(&mut dump.take(MAX_DUMP_BYTES + 1), &mut copy)? > MAX_DUMP_BYTES {
            return Err(io::Error::other(format!("it is over {} MiB. Try a shorter --duration", MAX_DUMP_BYTES >> 20)));
        }
        Ok(copy)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        for extension in [SETTINGS, DUMP] {
            self.ids.run(|| unlinkat(&self.tmp, self.name(extension), AtFlags::empty())).ok();
        }
    }
}

#[test]
fn a_dump_that_is_a_link_or_too_large_is_refused_and_removed() {
    let folder = tempfile::tempdir().unwrap();
    let ids = crate::attach::fake::target().process.ids().unwrap();
    let files = Files { tmp: File::open(&folder).unwrap(), ids, stem: "x".into() };
    let dump = folder.path().join(files.name(DUMP));
    files.create(SETTINGS, "text").unwrap();

    std::os::unix::fs::symlink(files.name(SETTINGS), &dump).unwrap();
    assert!(files.create(DUMP, "").is_err());
    assert!(files.copy_dump().unwrap_err().to_string().contains("not a regular file"));
    std::fs::remove_file(&dump).unwrap();
    File::create(&dump).unwrap().set_len(MAX_DUMP_BYTES + 1).unwrap();
    assert!(files.copy_dump().unwrap_err().to_string().contains("shorter --duration"));
    drop(files);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
