//! The locked agent's folder in the JVM's `/tmp`, and the two locks by which jvmtaps share the agent.
//!
//! Each jvmtap that uses the agent holds a shared lock on the folder, which the kernel drops if that jvmtap is killed.
//! The lock on the file `turn` lets one jvmtap at a time join, start, stop or leave.
//!
//! Anything in `/tmp` may have been planted. So all is done with the JVM's ids, and no link is followed.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, unlinkat};
use rustix::io::Errno;

use super::endpoint::{Password, USER};
use crate::problem::{Problem, Reason, is_own_shortage, optional};
use crate::target::Target;
use crate::target::process::{Ids, path_of};

pub const PASSWORD: &str = "password";
pub const ACCESS: &str = "access";
pub const CONFIG: &str = "config";
const PORT: &str = "port";
const TURN: &str = "turn";

const MAX_FILE_BYTES: u64 = 256;
const GROUP_AND_OTHERS: u32 = 0o077;
/// Time between tries for the turn.
const POLL: Duration = Duration::from_millis(20);

fn name(target: &Target) -> String {
    format!(".jvmtap-agent-{}", target.inner_pid)
}

pub fn path_in_jvm(target: &Target, file: &str) -> String {
    format!("/tmp/{}/{file}", name(target))
}

pub fn failed(error: io::Error) -> Problem {
    if is_own_shortage(&error) { error.into() } else { Reason::AgentFiles.because(error) }
}

/// Where the folder goes. It stays of use after the JVM has ended.
pub struct Place {
    tmp: File,
    name: String,
    ids: Ids,
}

impl Place {
    pub fn of(target: &Target) -> io::Result<Self> {
        Ok(Self { tmp: target.process.open_tmp()?, name: name(target), ids: target.process.ids()? })
    }

    /// The folder, if it is there, without any lock.
    pub fn peek(&self) -> io::Result<Option<Folder>> {
        match self.ids.run(|| self.open())? {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            folder => folder.map(Some),
        }
    }

    /// Makes the folder if need be, and waits for the turn for as long as `keep_waiting` says.
    pub fn take_turn(&self, keep_waiting: impl Fn() -> bool) -> io::Result<Turn> {
        loop {
            if let Some(turn) = self.ids.run(|| self.try_turn())?? {
                return Ok(turn);
            }
            if !keep_waiting() {
                return Err(io::Error::other(format!("another process holds a lock in /tmp/{}", self.name)));
            }
            std::thread::sleep(POLL);
        }
    }

    /// Removes the folder with its files. Only the last user may.
    pub fn remove(&self, turn: Turn) -> io::Result<()> {
        turn.folder.clear()?;
        self.ids.run(|| {
            turn.folder.unlink(TURN)?;
            match unlinkat(&self.tmp, &self.name, AtFlags::REMOVEDIR) {
                // Another jvmtap has just come for its turn, and now looks after the folder.
                Err(Errno::NOTEMPTY | Errno::NOENT) => Ok(()),
                removed => Ok(removed?),
            }
        })?
    }

    /// `None` while another has the turn, or if the folder was removed under us.
    fn try_turn(&self) -> io::Result<Option<Turn>> {
        match mkdirat(&self.tmp, &self.name, Mode::RWXU) {
            Err(Errno::EXIST) => {}
            made => made?,
        }
        let open_both = || -> io::Result<(Folder, File)> {
            let folder = self.open()?;
            match folder.create(TURN) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => drop(created?),
            }
            let lock = folder.open_file(TURN)?;
            Ok((folder, lock))
        };
        let (folder, lock) = match open_both() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match lock.try_lock().and_then(|()| folder.dir.try_lock_shared()) {
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
            Ok(()) => Ok((lock.metadata()?.nlink() > 0).then_some(Turn { folder, _lock: lock })),
        }
    }

    fn open(&self) -> io::Result<Folder> {
        let not_private = || io::Error::other(format!("/tmp/{} is not a private folder of the JVM's user", self.name));
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let dir = match openat(&self.tmp, &self.name, flags, Mode::empty()) {
            Err(Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => return Err(not_private()),
            opened => File::from(opened?),
        };
        if is_private(&dir)? { Ok(Folder { dir, ids: self.ids }) } else { Err(not_private()) }
    }
}

/// Whether the file is the calling thread's user's, and closed to all others.
fn is_private(file: &File) -> io::Result<bool> {
    let metadata = file.metadata()?;
    Ok(metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & GROUP_AND_OTHERS == 0)
}

pub struct Folder {
    dir: File,
    ids: Ids,
}

impl Folder {
    /// The port that the agent was last given.
    pub fn port(&self) -> io::Result<Option<u16>> {
        Ok(self.read(PORT)?.and_then(|text| text.parse().ok()))
    }

    pub fn password(&self) -> io::Result<Option<Password>> {
        Ok(self.read(PASSWORD)?.and_then(|line| Password::parse(line.strip_prefix(USER)?.trim())))
    }

    /// `None` for a file that is missing, or is not what jvmtap would have left.
    fn read(&self, name: &str) -> io::Result<Option<String>> {
        let read = || -> io::Result<String> {
            let mut text = String::new();
            self.open_file(name)?.take(MAX_FILE_BYTES).read_to_string(&mut text)?;
            Ok(text)
        };
        optional(self.ids.run(read)?)
    }

    /// The file's type is checked before it is opened: opening a device can have effects, and a FIFO blocks.
    fn open_file(&self, name: &str) -> io::Result<File> {
        let handle =
            File::from(openat(&self.dir, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?);
        if !handle.metadata()?.is_file() || !is_private(&handle)? {
            return Err(io::Error::other(format!("`{name}` there is not a private file of the JVM's user")));
        }
        File::open(path_of(&handle))
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        Ok(openat(&self.dir, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn unlink(&self, name: &str) -> io::Result<()> {
        match unlinkat(&self.dir, name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    fn clear(&self) -> io::Result<()> {
        self.ids.run(|| [PORT, PASSWORD, ACCESS, CONFIG].into_iter().try_for_each(|name| self.unlink(name)))?
    }
}

/// The sole right to change the agent and its files. It includes a share.
pub struct Turn {
    pub folder: Folder,
    _lock: File,
}

impl Turn {
    /// Writes the files for a new agent, in place of any that are there.
    pub fn write(&self, port: u16, password: &Password) -> io::Result<()> {
        let files = [
            (PASSWORD, format!("{USER} {}\n", password.expose())),
            // `readonly` would forbid ThreadMXBean's operations. This still forbids creating and removing beans.
            (ACCESS, format!("{USER} readwrite\n")),
            // From JDK 10 the first login would replace the password with its hash, and no other jvmtap could join.
            (CONFIG, "com.sun.management.jmxremote.password.toHashes=false\n".to_owned()),
            (PORT, port.to_string()),
        ];
        let folder = &self.folder;
        folder.clear()?;
        folder.ids.run(|| files.iter().try_for_each(|(name, text)| folder.create(name)?.write_all(text.as_bytes())))?
    }

    /// Removes the files of an agent that is known not to run.
    pub fn clear(&self) -> io::Result<()> {
        self.folder.clear()
    }

    /// A share that outlasts the turn.
    pub fn share(&self) -> io::Result<Share> {
        self.folder.dir.try_clone().map(Share)
    }

    /// Gives up this jvmtap's share, and says whether no other has one.
    pub fn leave(&self, Share(earlier): Share) -> io::Result<bool> {
        earlier.unlock()?;
        self.folder.dir.unlock()?;
        match self.folder.dir.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Tells other jvmtaps that this one uses the agent.
pub struct Share(File);
