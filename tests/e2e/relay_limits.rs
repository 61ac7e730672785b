//! Requests that the relay must refuse: quickly, clearly, and with no effect on the next one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;

use crate::support::otlp::*;
use crate::support::{Jvm, Tap, get, procfs, wait_until};

const MIB: usize = 1 << 20;

over_both!(
    refuses_a_malformed_request,
    takes_16_mib_and_no_more,
    refuses_a_gzip_bomb_without_inflating_it,
    refuses_a_33rd_request_in_flight,
    refuses_more_than_96_mib_in_flight,
);

/// A valid request of exactly this size, from 3 MiB up.
fn request_of(bytes: usize) -> Vec<u8> {
    let request = field(999, &vec![0; bytes - 6]);
    assert_eq!(request.len(), bytes);
    request
}

#[track_caller]
fn assert_refused(reply: &Reply, code: u16) {
    assert_eq!(reply.code, code, "{}", reply.message());
    assert!(!reply.is_retryable());
    assert!(!reply.message().is_empty(), "the refusal gives no reason");
}

#[track_caller]
fn assert_forwarded_nothing_and_still_works(relay: &Relay) {
    assert_eq!(relay.sink.arrivals(), 0);
    relay.annotate(&[], vec![span(1..2)]);
}

fn refuses_a_malformed_request(protocol: Protocol) {
    let mut relay = Relay::over(protocol, Tap::without_jvm());
    let invalid = protocol.pick(400, code::INVALID_ARGUMENT);
    let good = traces(&java_process(1), vec![span(1..2)]);
    let zipped = gzip(&good);
    let client = &relay.client;
    for reply in [
        client.send(Signal::Traces, b"\xff\xff\xff not protobuf"),
        client.send(Signal::Traces, &good[..good.len() - 3]),
        client.send(Signal::Traces, &field(1, b"\x12\xff\xff\xff\xff\x0f")),
        client.send_encoded(Signal::Traces, &good, "gzip"),
        client.send_encoded(Signal::Traces, &zipped[..zipped.len() - 9], "gzip"),
    ] {
        assert_refused(&reply, invalid);
    }
    assert_refused(&client.send_encoded(Signal::Traces, &good, "rot13"), protocol.pick(415, code::UNIMPLEMENTED));
    assert_eq!(relay.tap.scrape().with("outcome", "refused").sum("jvmtap_relay_requests_total"), 6.0);
    assert_forwarded_nothing_and_still_works(&relay);
}

#[test]
fn refuses_a_malformed_span_of_a_watched_jvm() {
    let jvm = Jvm::builder().start();
    let relay = Relay::start(Tap::watching(&jvm).passive());
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    // The group's own tag and one-byte length are cut off, to add a scope to it.
    let group = traces(&java_process(jvm.pid), Vec::new()).split_off(2);
    let cut_in_its_start_time = b"\x39\x01\x02";
    let request = field(1, &[group, field(2, &field(2, cut_in_its_start_time))].concat());
    assert_refused(&relay.client.send(Signal::Traces, &request), 400);
}

#[test]
fn refuses_what_is_not_otlp_over_http() {
    let relay = Relay::start(Tap::without_jvm());
    let post = |path, kind, body: &str| relay.client.post(path, &[("content-type", kind)], body.into());
    let bad_id = r#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"not hex"}]}]}]}"#;
    let too_deep = format!(
        r#"{{"resourceSpans":[{{"resource":{{"attributes":[{{"key":"k","value":{}"#,
        r#"{"arrayValue":{"values":["#.repeat(50_000)
    );
    for body in ["{", r#"{"resourceSpans":7}"#, bad_id, &too_deep] {
        let reply = post("/v1/traces", "application/json", body);
        assert_refused(&reply, 400);
        assert!(reply.json().is_object());
    }
    assert_eq!(post("/v1/traces", "text/plain", "hello").code, 415);
    assert_eq!(post("/v1/unknown", "application/x-protobuf", "").code, 404);
    assert_eq!(get(&format!("{}/v1/traces", relay.client.url), &[]).status(), 405);
    assert_forwarded_nothing_and_still_works(&relay);
}

#[test]
fn refuses_what_is_not_otlp_over_grpc() {
    let relay = Relay::over(Protocol::Grpc, Tap::without_jvm());
    let post = |path, body: &[u8]| relay.client.post(path, &[("content-type", "application/grpc")], body.to_vec());
    for frame in [&b""[..], b"\0\0", b"\0\0\0\0\x09short"] {
        let reply = post(Signal::Traces.path(Protocol::Grpc), frame);
        assert!([code::INVALID_ARGUMENT, code::INTERNAL].contains(&reply.code), "{reply:?}");
    }
    assert_eq!(post("/some.Other/Method", &[0; 5]).code, code::UNIMPLEMENTED);
    assert_forwarded_nothing_and_still_works(&relay);
}

#[test]
fn a_client_that_reads_only_after_sending_everything_still_gets_the_refusal() {
    let relay = Relay::start(Tap::without_jvm());
    let mut stream = TcpStream::connect(relay.client.url.trim_start_matches("http://")).unwrap();
    let (body, kind) = (request_of(17 * MIB), "application/x-protobuf");
    write!(stream, "POST /v1/traces HTTP/1.1\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n", body.len())
        .unwrap();
    stream.write_all(&body).unwrap();
    assert!(BufReader::new(stream).lines().next().unwrap().unwrap().starts_with("HTTP/1.1 413"));
}

fn takes_16_mib_and_no_more(protocol: Protocol) {
    let relay = Relay::over(protocol, Tap::without_jvm());
    for send in [Client::send, Client::send_gzipped] {
        let reply = send(&relay.client, Signal::Traces, &request_of(16 * MIB + 1));
        assert_refused(&reply, protocol.pick(413, code::RESOURCE_EXHAUSTED));
        send(&relay.client, Signal::Traces, &request_of(16 * MIB)).assert_accepted();
        assert_eq!(relay.forwarded().len(), 16 * MIB);
    }
}

fn refuses_a_gzip_bomb_without_inflating_it(protocol: Protocol) {
    let relay = Relay::over(protocol, Tap::without_jvm());
    // Gzip members may follow each other, which spares compressing the whole gibibyte.
    let bomb = gzip(&request_of(4 * MIB)).repeat(256);
    assert!(bomb.len() < 8 * MIB);
    let reply = relay.client.send_encoded(Signal::Traces, &bomb, "gzip");
    assert_refused(&reply, protocol.pick(413, code::RESOURCE_EXHAUSTED));
    let peak = procfs::peak_resident_bytes(relay.tap.pid());
    assert!(peak < 128e6, "jvmtap grew to {peak} bytes");
    assert_forwarded_nothing_and_still_works(&relay);
}

/// Has upstream sit on `count` requests, and checks that one more is turned away until they are done.
fn check_is_full_with(protocol: Protocol, count: usize, request: &[u8]) {
    let mut relay = Relay::over(protocol, Tap::without_jvm().env("OTEL_EXPORTER_OTLP_TIMEOUT", "40000"));
    relay.sink.answer(Answer::Hold);
    thread::scope(|scope| {
        let send = || relay.client.send(Signal::Traces, request);
        let send_and_wait = |number| {
            let reply = scope.spawn(send);
            wait_until("the request to reach upstream", || relay.sink.arrivals() == number);
            reply
        };
        let held: Vec<_> = (1..=count).map(send_and_wait).collect();

        let reply = send();
        assert_eq!(reply.code, protocol.pick(503, code::UNAVAILABLE), "{}", reply.message());
        assert!(reply.retry_seconds().is_some());
        assert_eq!(relay.sink.arrivals(), count);
        relay.tap.scrape();

        relay.sink.answer(Answer::OK);
        held.into_iter().for_each(|reply| reply.join().unwrap().assert_accepted());
        send().assert_accepted();
    });
}

fn refuses_a_33rd_request_in_flight(protocol: Protocol) {
    check_is_full_with(protocol, 32, &traces(&[], vec![span(1..2)]));
}

fn refuses_more_than_96_mib_in_flight(protocol: Protocol) {
    // gRPC needs room for a passing copy of the newest.
    check_is_full_with(protocol, protocol.pick(6, 5), &request_of(15 * MIB));
}

#[test]
fn a_signal_that_is_full_does_not_shut_out_the_others() {
    let relay = Relay::start(Tap::without_jvm());
    relay.sink.answer(Answer::Hold);
    thread::scope(|scope| {
        for (signal, requests, arrivals) in [(Signal::Traces, 32, 32), (Signal::Logs, 1, 33)] {
            let client = &relay.client;
            (0..requests).for_each(|_| _ = scope.spawn(move || client.send(signal, &[]).assert_accepted()));
            wait_until("the requests to reach upstream", || relay.sink.arrivals() == arrivals);
        }
        relay.sink.answer(Answer::OK);
    });
}

#[test]
fn refuses_a_second_grpc_message_without_unpacking_it() {
    let relay = Relay::over(Protocol::Grpc, Tap::without_jvm());
    let body = [grpc::frame(&[], false), grpc::frame(&gzip(&request_of(15 * MIB)), true)].concat();
    let headers = [("content-type", "application/grpc"), ("grpc-encoding", "gzip")];
    let reply = relay.client.post(Signal::Logs.path(Protocol::Grpc), &headers, body);
    assert!(!reply.is_retryable() && reply.message().contains("one message"), "{reply:?}");
    assert_eq!(relay.sink.arrivals(), 0);
}

#[test]
fn will_not_start_with_nowhere_to_forward_to() {
    let mut tap = Tap::without_jvm().relaying().set("--listen", "127.0.0.1:0").spawn();
    assert!(!tap.process.wait_for_exit().success());
    assert!(tap.log().contains("--otlp-endpoint"), "the error names no remedy");
}
