//! Where a management agent listens, and how to log in to it.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::rand::SystemRandom;

/// The only user of a locked agent.
pub const USER: &str = "jvmtap";
const PASSWORD_BYTES: usize = 32;

#[derive(Clone)]
pub struct Endpoint {
    /// A JMX service URL, which holds a stub or names an RMI registry.
    pub address: String,
    pub password: Option<Password>,
}

impl Endpoint {
    pub fn without_password(address: String) -> Self {
        Self { address, password: None }
    }

    pub fn locked(port: u16, password: Password) -> Self {
        Self { address: format!("service:jmx:rmi:///jndi/rmi://127.0.0.1:{port}/jmxrmi"), password: Some(password) }
    }
}

/// It has neither `Debug` nor `Display`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct Password(String);

impl Password {
    pub fn random() -> io::Result<Self> {
        let random = ring::rand::generate::<[u8; PASSWORD_BYTES]>(&SystemRandom::new());
        Ok(Self(const_hex::encode(random.map_err(|_| io::Error::other("the kernel gave no random bytes"))?.expose())))
    }

    /// Accepts only what [`Self::random`] could have made.
    pub fn parse(text: &str) -> Option<Self> {
        let is_valid = text.len() == 2 * PASSWORD_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then(|| Self(text.to_owned()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// The port that a JMX service URL leads to first.
pub fn port_of(address: &str) -> Option<u16> {
    match address.split_once("/stub/") {
        Some((_, stub)) => port_in_stub(&BASE64_STANDARD.decode(stub).ok()?),
        None => address.strip_suffix("/jmxrmi")?.rsplit_once(':')?.1.parse().ok(),
    }
}

/// A serialised stub has its reference's type, then the host with its length, then the port in four bytes.
fn port_in_stub(stub: &[u8]) -> Option<u16> {
    const TYPE: &[u8] = b"UnicastRef";
    let type_end = stub.windows(TYPE.len()).position(|bytes| bytes == TYPE)? + TYPE.len();
    let endpoint = match &stub[type_end..] {
        [b'2', _format, endpoint @ ..] => endpoint,
        endpoint => endpoint,
    };
    let (host_length, rest) = endpoint.split_first_chunk()?;
    let port = rest.get(usize::from(u16::from_be_bytes(*host_length))..)?.first_chunk()?;
    u32::from_be_bytes(*port).try_into().ok()
}

#[test]
fn finds_the_port_in_each_form_of_address() {
    let with_stub = |stub: &[u8]| format!("service:jmx:rmi://127.0.0.1/stub/{}", BASE64_STANDARD.encode(stub));
    assert_eq!(port_of("service:jmx:rmi:///jndi/rmi://[::1]:9010/jmxrmi"), Some(9010));
    for stub in [&b"w7\0\x0aUnicastRef\0\x04host\0\0\x9b\xbf"[..], b"w7\0\x0bUnicastRef2\0\0\x04host\0\0\x9b\xbf"] {
        assert_eq!(port_of(&with_stub(stub)), Some(39871));
        assert!((0..stub.len()).all(|length| port_of(&with_stub(&stub[..length])).is_none()));
    }
}
