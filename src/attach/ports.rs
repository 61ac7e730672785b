//! The TCP ports that a JVM listens on, as the kernel tells them, and finding it a free one.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use procfs::FromBufReadSI;
use procfs::net::TcpNetEntries;
use rustix::fs::{Dir, OFlags};
use rustix::net::sockopt::set_socket_reuseaddr;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, getsockname, socket_with};

use crate::problem::optional;
use crate::target::process::{Process, numbered_entries};

/// The state of a listening socket in `/proc/net/tcp`.
const LISTEN: &str = "0A";
/// A port whose queue of connections is empty at none of so many looks has lost its accepting thread.
const LOOKS_AT_QUEUE: u32 = 5;
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(200);

pub struct Listener {
    address: IpAddr,
    /// Connections that wait to be accepted.
    queued: u32,
}

impl Listener {
    pub fn is_loopback_only(&self) -> bool {
        self.address == Ipv4Addr::LOCALHOST
    }

    pub fn takes_loopback(&self) -> bool {
        self.is_loopback_only() || self.address.is_unspecified()
    }
}

/// Like [`listener`], but `None` if no thread accepts there any more, which shows only once a client has come.
pub fn accepting_listener(process: &Process, port: u16) -> io::Result<Option<Listener>> {
    for _ in 0..LOOKS_AT_QUEUE {
        match listener(process, port)? {
            Some(listener) if listener.queued > 0 => std::thread::sleep(TIME_BETWEEN_LOOKS),
            found => return Ok(found),
        }
    }
    Ok(None)
}

/// The process's own socket that listens on `port`.
pub fn listener(process: &Process, port: u16) -> io::Result<Option<Listener>> {
    // A kernel without IPv6 lacks the second table.
    for table in [process.read_proc("net/tcp")?, optional(process.read_proc("net/tcp6"))?.unwrap_or_default()] {
        // A server's table is long and may be cut short, so only its heading and its listeners are parsed.
        let listening = table.lines().filter(|row| row.split_whitespace().nth(3) == Some(LISTEN));
        let rows: Vec<&str> = table.lines().take(1).chain(listening).collect();
        let sockets = TcpNetEntries::from_buf_read(rows.join("\n").as_bytes(), procfs::current_system_info());
        for socket in sockets.map_err(io::Error::other)?.0 {
            if socket.local_address.port() == port && holds_any_socket(process, &[socket.inode])? {
                return Ok(Some(Listener {
                    address: socket.local_address.ip().to_canonical(),
                    queued: socket.rx_queue,
                }));
            }
        }
    }
    Ok(None)
}

/// Whether the process has a descriptor for a socket with one of these inodes.
pub fn holds_any_socket(process: &Process, inodes: &[u64]) -> io::Result<bool> {
    if inodes.is_empty() {
        return Ok(false);
    }
    let sockets: Vec<PathBuf> = inodes.iter().map(|inode| format!("socket:[{inode}]").into()).collect();
    let fds = numbered_entries(Dir::new(process.open_proc("fd", OFlags::RDONLY | OFlags::DIRECTORY)?)?)?;
    Ok(fds.iter().any(|fd| process.proc_link(&format!("fd/{fd}")).is_ok_and(|link| sockets.contains(&link))))
}

/// A free loopback port, bound but not listened on. The kernel then gives it to nobody who asks for just any port,
/// while a JVM can still bind it by number.
pub struct ReservedPort {
    pub port: u16,
    _socket: OwnedFd,
}

impl ReservedPort {
    pub fn take() -> io::Result<Self> {
        let socket = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        set_socket_reuseaddr(&socket, true)?;
        let port = SocketAddr::try_from(getsockname(&socket)?)?.port();
        Ok(Self { port, _socket: socket })
    }
}
