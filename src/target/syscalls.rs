//! The system calls that an old kernel may lack, or a seccomp profile block. Each is tried once, harmlessly.

use std::sync::LazyLock;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syscall {
    PidfdOpen,
    PidfdSendSignal,
    Openat2,
}

static MISSING: LazyLock<Vec<(Syscall, Errno)>> = LazyLock::new(|| {
    let calls = [Syscall::PidfdOpen, Syscall::PidfdSendSignal, Syscall::Openat2];
    let errors = calls.into_iter().filter_map(|call| Some((call, call.probe().err()?)));
    errors.filter(|(_, error)| matches!(*error, Errno::NOSYS | Errno::PERM | Errno::ACCESS)).collect()
});

impl Syscall {
    pub fn works(self) -> bool {
        MISSING.iter().all(|&(call, _)| call != self)
    }

    fn probe(self) -> Result<(), Errno> {
        match self {
            Self::PidfdOpen => pidfd_open(getpid(), PidfdFlags::empty()).map(drop),
            // With a descriptor that is no process, a kernel that has the call says EBADF and sends nothing.
            Self::PidfdSendSignal => pidfd_send_signal(CWD, Signal::URG),
            Self::Openat2 => {
                openat2(CWD, "/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::empty()).map(drop)
            }
        }
    }

    /// The call's name, and what is lost without it.
    fn description(self) -> (&'static str, &'static str) {
        match self {
            Self::PidfdOpen => ("pidfd_open", "Nothing is lost: processes are held by their folders in /proc"),
            Self::PidfdSendSignal => ("pidfd_send_signal", "Only JVMs whose attach socket is open can be attached to"),
            Self::Openat2 => ("openat2", "A JVM's files are read only where no symbolic link leads to them"),
        }
    }
}

/// Logs each call that does not work here.
pub fn warn_of_missing() {
    for &(call, error) in MISSING.iter() {
        let (name, loss) = call.description();
        tracing::warn!(
            "{name} is missing or blocked ({error}): Linux is older than 5.6, or seccomp forbids it. {loss}"
        );
    }
}
