//! Hands the daemon's history of a JVM to `jvmtap advise`, which finds it by the JVM alone.
//!
//! The daemon listens on an abstract socket that is named after the JVM's process, and answers each connection with the
//! history as JSON. It reads nothing, and never waits. Each side accepts only root, its own user and the JVM's.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::history::gc::Observation;
use crate::target::Target;
use crate::text::clean;

/// The daemon looks for connections once a second.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const MAX_BYTES: u64 = 1 << 20;
/// The most connections that one look answers.
const MAX_ANSWERS: usize = 4;

pub struct Handover {
    name: String,
    jvm_uid: u32,
    listener: Option<UnixListener>,
}

impl Handover {
    pub fn new(target: &Target) -> io::Result<Self> {
        let (version, namespace) = (env!("CARGO_PKG_VERSION"), std::fs::metadata("/proc/self/ns/pid")?.ino());
        let name = format!("jvmtap/{version}/history/{namespace}/{}/{}", target.process.pid, target.anchor.started);
        Ok(Self { name, jvm_uid: target.uid, listener: None })
    }

    /// Answers those who have asked. While another jvmtap holds the name, that one answers.
    pub fn answer(&mut self, observation: &Observation) {
        if self.listener.is_none() {
            self.listener = self.listen().ok();
        }
        for mut asker in self.listener.iter().flat_map(|it| it.incoming().take(MAX_ANSWERS).map_while(Result::ok)) {
            if self.trusts(&asker) && asker.set_nonblocking(true).is_ok() {
                serde_json::to_vec(observation).iter().for_each(|json| _ = asker.write_all(json));
            }
        }
    }

    /// The history of a daemon that watches the JVM, if there is one.
    pub fn ask(&self) -> Option<Observation> {
        // A blocking `connect` would wait for ever on a daemon that is stopped, once its backlog is full.
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
        rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(self.name.as_bytes()).ok()?).ok()?;
        let daemon = Some(UnixStream::from(socket)).filter(|daemon| self.trusts(daemon))?;
        daemon.set_nonblocking(false).and_then(|()| daemon.set_read_timeout(Some(LONGEST_WAIT))).ok()?;
        let mut observation: Observation = serde_json::from_reader(io::BufReader::new(daemon.take(MAX_BYTES))).ok()?;
        let allocators = observation.jvm.allocating_pool.iter_mut().chain(&mut observation.jvm.allocating_route);
        allocators.for_each(|(name, _)| *name = clean(name));
        Some(observation)
    }

    fn listen(&self) -> io::Result<UnixListener> {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&self.name)?)?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    fn trusts(&self, peer: &UnixStream) -> bool {
        let trusted = [0, rustix::process::geteuid().as_raw(), self.jvm_uid];
        rustix::net::sockopt::socket_peercred(peer).is_ok_and(|peer| trusted.contains(&peer.uid.as_raw()))
    }
}
