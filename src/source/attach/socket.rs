//! Version 1 of the attach protocol, which every JDK from 8 on speaks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};

use crate::discovery::process::path_of;
use crate::discovery::target::Target;
use crate::model::status::{Problem, Reason};

/// Starting the management agent takes seconds of CPU, which a throttled JVM gets slowly.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 64 << 20;

pub enum Socket {
    Open(UnixStream),
    Missing,
    /// A file is there, but nobody listens on it.
    Stale,
}

pub fn path(target: &Target) -> PathBuf {
    format!("/tmp/.java_pid{}", target.inner_pid).into()
}

/// Must run with the target's ids: JDK 8 turns away even root.
pub fn connect(target: &Target) -> Result<Socket, Problem> {
    let attempt = || -> io::Result<(UnixStream, bool)> {
        let file = target.process.open_in_root(&path(target), OFlags::PATH | OFlags::NOFOLLOW)?;
        let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        set_socket_timeout(&socket, Timeout::Send, Some(TIMEOUT))?;
        set_socket_timeout(&socket, Timeout::Recv, Some(TIMEOUT))?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(path_of(&file))?)?;
        let is_targets = socket_peercred(&socket).is_ok_and(|peer| peer.pid.as_raw_pid() == target.process.pid);
        Ok((socket.into(), is_targets))
    };
    match attempt() {
        Ok((stream, true)) => Ok(Socket::Open(stream)),
        Ok((_, false)) => Err(Reason::SocketDeleted.because("another process listens on it")),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(Socket::Missing),
            io::ErrorKind::ConnectionRefused => Ok(Socket::Stale),
            io::ErrorKind::PermissionDenied => Err(Reason::PermissionDenied.because(error)),
            _ => Err(Reason::NoAnswer.because(error)),
        },
    }
}

pub struct Reply {
    pub output: BufReader<io::Take<UnixStream>>,
}

impl Reply {
    pub fn text(mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.output.by_ref().take(1 << 20).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

pub fn request(mut stream: UnixStream, command: &str, argument: &str) -> io::Result<Reply> {
    stream.write_all(format!("1\0{command}\0{argument}\0\0\0").as_bytes())?;
    let mut output = BufReader::new(stream.take(MAX_REPLY_BYTES));
    let mut code = String::new();
    output.by_ref().take(32).read_line(&mut code)?;
    // The code is 0 even for a diagnostic command that failed, so callers judge by the output.
    code.trim().parse::<i32>().map_err(|_| io::Error::other("the JVM closed the attach socket without a reply"))?;
    Ok(Reply { output })
}
