//! A collector that can be reached only through a proxy. Its name is never looked up.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use crate::support::otlp::*;
use crate::support::{Jvm, Tap, wait_for};

const COLLECTOR: &str = "collector.invalid:4317";
/// `me:s3cret`
const CREDENTIALS: &str = "Basic bWU6czNjcmV0";

/// Relays a log through the proxy at `address`, and returns a request of each signal as the sink got it.
fn requests_through(variable: &str, address: &str, protocol: Protocol, sink: &Sink) -> [Received; 3] {
    let jvm = Jvm::builder().start();
    let mut tap = (Tap::watching(&jvm).passive().relaying().exporting_to(&format!("http://{COLLECTOR}"), protocol))
        .env(variable, &format!("http://me:s3cret@{address}"))
        .env("NO_PROXY", "other.invalid")
        .start();
    tap.client(Protocol::Http).send(Signal::Logs, &field(1, &[])).assert_accepted();
    let requests = Signal::ALL.map(|signal| wait_for("a request", || sink.accepted(signal).pop()));
    assert!(!tap.log().contains("s3cret"));
    requests
}

#[test]
fn plain_http_is_handed_to_the_proxy() {
    let proxy = Sink::start();
    for request in requests_through("HTTP_PROXY", proxy.url().trim_start_matches("http://"), Protocol::Http, &proxy) {
        assert_eq!(request.authority.as_deref(), Some(COLLECTOR));
        assert_eq!(request.headers["proxy-authorization"], CREDENTIALS);
    }
}

#[test]
fn grpc_goes_through_a_tunnel() {
    let (sink, proxy) = (Sink::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, behind) = (proxy.local_addr().unwrap().to_string(), sink.url().replace("http://", ""));
    let (seen, heads) = mpsc::channel();
    thread::spawn(move || {
        for mut client in proxy.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            seen.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&behind).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    for request in requests_through("HTTPS_PROXY", &address, Protocol::Grpc, &sink) {
        assert!(!request.headers.contains_key("proxy-authorization"));
    }
    let head = heads.recv().unwrap();
    assert_eq!(head[0], format!("CONNECT {COLLECTOR} HTTP/1.1"));
    assert!(head.iter().any(|line| line.ends_with(CREDENTIALS)), "{head:?}");
}
