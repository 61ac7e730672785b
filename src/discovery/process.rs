//! A handle on one process that stays true when its pid is reused, and bounded access to its files.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use procfs::process::{Stat, Status};
use procfs::{FromBufRead, FromRead};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat, openat2, readlinkat};
use rustix::process::{Gid, Pid, PidfdFlags, Signal, Uid, getegid, geteuid, pidfd_open, pidfd_send_signal};
use rustix::thread::{CapabilitySet, capabilities, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

const MAX_TEXT_BYTES: u64 = 8 << 20;

pub struct Process {
    pub pid: i32,
    pidfd: OwnedFd,
    dir: OwnedFd,
}

impl Process {
    pub fn open(pid: i32) -> io::Result<Self> {
        let pidfd = pidfd_open(Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?;
        let dir = rustix::fs::open(format!("/proc/{pid}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let process = Self { pid, pidfd, dir };
        // While the process lives its pid is not reused, so the folder is its own.
        if process.has_exited() { Err(io::ErrorKind::NotFound.into()) } else { Ok(process) }
    }

    pub fn has_exited(&self) -> bool {
        poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.pidfd, signal)?)
    }

    /// Opens a file under `/proc/PID`.
    pub fn open_proc(&self, path: &str, flags: OFlags) -> io::Result<File> {
        self.with_access(|| Ok(openat(&self.dir, path, flags | OFlags::CLOEXEC, Mode::empty())?.into()))
    }

    pub fn read_proc(&self, path: &str) -> io::Result<String> {
        read_text(self.open_proc(path, OFlags::RDONLY)?)
    }

    pub fn proc_link(&self, path: &str) -> io::Result<PathBuf> {
        self.with_access(|| Ok(readlinkat(&self.dir, path, Vec::new())?.to_string_lossy().into_owned().into()))
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Stat::from_read(self.read_proc("stat")?.as_bytes()).map_err(io::Error::other)
    }

    /// `path` is `status`, or that of a task.
    pub fn status(&self, path: &str) -> io::Result<Status> {
        let file = openat(&self.dir, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        Status::from_buf_read(read_text(file.into())?.as_bytes()).map_err(io::Error::other)
    }

    /// Whether a signal, a debugger or the cgroup v1 freezer holds the process.
    pub fn is_stopped(&self) -> bool {
        self.stat().is_ok_and(|stat| matches!(stat.state, 'T' | 't' | 'D'))
    }

    /// Opens a path as the process sees it. No link can lead out of its root, and a FIFO does not block.
    pub fn open_in_root(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let root = self.open_proc("root", OFlags::PATH)?;
        let flags = if flags.contains(OFlags::PATH) { flags } else { flags | OFlags::NONBLOCK | OFlags::NOCTTY };
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        self.with_access(|| Ok(openat2(&root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?.into()))
    }

    pub fn open_tmp(&self) -> io::Result<File> {
        self.open_in_root(Path::new("/tmp"), OFlags::PATH | OFlags::DIRECTORY)
    }

    /// Opens a regular file in the process's root. Its type is checked first: opening a device can have effects.
    pub fn open_regular(&self, path: &Path) -> io::Result<File> {
        let handle = self.open_in_root(path, OFlags::PATH)?;
        if !handle.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not a regular file"));
        }
        self.with_access(|| File::open(path_of(&handle)))
    }

    pub fn read_in_root(&self, path: &Path) -> io::Result<String> {
        read_text(self.open_regular(path)?)
    }

    /// Runs `work` with the process's effective ids: directly if they are ours, else on a thread that takes them.
    pub fn as_owner<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let status = self.status("status")?;
        let (uid, gid) = (Uid::from_raw(status.euid), Gid::from_raw(status.egid));
        if (uid, gid) == (geteuid(), getegid()) {
            return Ok(work());
        }
        if !capabilities(None)?.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("it runs as {}:{}", status.euid, status.egid),
            ));
        }
        let switched = || -> io::Result<T> {
            set_thread_groups(&[])?;
            set_thread_res_gid(None, gid, None)?;
            set_thread_res_uid(None, uid, None)?;
            Ok(work())
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, switched)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Root without CAP_SYS_PTRACE or CAP_DAC_READ_SEARCH gets in by taking the process's ids.
    fn with_access<T: Send>(&self, work: impl Fn() -> io::Result<T> + Sync) -> io::Result<T> {
        match work() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => self.as_owner(&work)?,
            result => result,
        }
    }
}

/// A path that leads to what `handle` is open on, for calls that take no descriptor.
pub fn path_of(handle: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle.as_fd())).into()
}

fn read_text(file: File) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(2048);
    file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// In a pid namespace of its own, where the next pid can be chosen, a process is replaced under the same pid.
    #[test]
    fn a_process_that_reuses_the_pid_is_never_signalled() {
        if std::process::id() != 1 {
            let unshare = || {
                let mut command = Command::new("unshare");
                command.args(["--map-root-user", "--pid", "--fork", "--mount-proc"]);
                command
            };
            if !unshare().arg("true").status().is_ok_and(|status| status.success()) {
                assert!(std::env::var_os("CI").is_none(), "CI needs pid namespaces");
                return eprintln!("skipped: no pid namespaces here");
            }
            let name = std::thread::current().name().unwrap().to_owned();
            let inner = unshare().arg(std::env::current_exe().unwrap()).args(["--exact", &name]).output().unwrap();
            let report = String::from_utf8_lossy(&inner.stdout);
            return assert!(report.contains("1 passed"), "{report}");
        }
        let mut first = Command::new("sleep").arg("60").spawn().unwrap();
        let discovered = Process::open(first.id() as i32).unwrap();
        first.kill().unwrap();
        first.wait().unwrap();
        std::fs::write("/proc/sys/kernel/ns_last_pid", (first.id() - 1).to_string()).unwrap();
        let mut second = Command::new("sleep").arg("60").spawn().unwrap();
        assert_eq!(second.id(), first.id());

        assert!(discovered.has_exited() && discovered.stat().is_err());
        assert!(discovered.signal(Signal::QUIT).is_err());
        second.kill().unwrap();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&second.wait().unwrap()), Some(Signal::KILL.as_raw()));
    }
}
