//! Passing signals on to the command, from the moment it starts.

use std::io;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use procfs::process::Process;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::flag;

const PASSED_ON: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
];
const WAIT_STEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Keeps a signal that comes while the command is being started. A mask would too, but the command would inherit it.
pub struct EarlySignal(Arc<AtomicUsize>);

impl EarlySignal {
    pub fn catch() -> io::Result<Self> {
        // Were it inherited as ignored, the kernel would discard the exit status.
        flag::register(Signal::SIGCHLD as i32, Arc::default())?;
        // The others stay ignored for the command to inherit, as under nohup.
        let ignored = Process::myself().and_then(|myself| myself.status()).map_err(io::Error::other)?.sigign;
        let caught = Arc::<AtomicUsize>::default();
        for signal in PASSED_ON.into_iter().filter(|&signal| ignored & (1 << (signal as u32 - 1)) == 0) {
            flag::register_usize(signal as i32, caught.clone(), signal as usize)?;
        }
        Ok(Self(caught))
    }

    /// Call before starting any thread, since each must inherit the mask.
    pub fn pass_on_to(self, child: &Child) -> io::Result<Signals> {
        let blocked: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
        blocked.thread_block()?;
        let queue = SignalFd::with_flags(&blocked, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let signals = Signals { queue, child: Pid::from_raw(child.id() as i32) };
        signals.send(self.0.load(Ordering::SeqCst) as u32);
        Ok(signals)
    }
}

pub struct Signals {
    queue: SignalFd,
    child: Pid,
}

impl Signals {
    /// Waits a moment for signals. The command's end is one too, and cuts the wait short.
    pub fn pass_on(&self) -> io::Result<()> {
        poll(&mut [PollFd::new(&self.queue, PollFlags::IN)], Some(&WAIT_STEP)).ok();
        while let Some(received) = self.queue.read_signal()? {
            // The terminal sends its signals to the whole process group, except a hang-up, which only the leader gets.
            if received.ssi_code != nix::libc::SI_KERNEL || received.ssi_signo == Signal::SIGHUP as u32 {
                self.send(received.ssi_signo);
            }
        }
        Ok(())
    }

    fn send(&self, number: u32) {
        if let Some(signal) = PASSED_ON.into_iter().find(|&signal| signal as u32 == number) {
            kill(self.child, signal).ok();
        }
    }
}
