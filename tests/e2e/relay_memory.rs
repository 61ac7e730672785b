//! An attached jvmtap under the sidecar's memory limit, with requests that are meant to exceed it.

use std::thread;

use serde_json::json;

use crate::support::otlp::*;
use crate::support::{Cgroup, Jvm, Sandbox, Tap, procfs, unique_tag, wait_until};

const MIB: usize = 1 << 20;
const JSON: (&str, &str) = ("content-type", "application/json");

over_both!(no_mix_of_requests_gets_it_killed);

/// The fields are dropped in this order.
struct Sidecar {
    relay: Relay,
    jvm: Jvm,
    _cgroup: Cgroup,
}

impl Sidecar {
    fn start(protocol: Protocol) -> Option<Sidecar> {
        let cgroup = Cgroup::new("memory", &unique_tag())?;
        cgroup.leave_memory(256);
        let jvm = Jvm::builder().start();
        let tap = Tap::watching(&jvm).sandbox(Sandbox::default().launched_by(&cgroup.launcher()));
        let mut relay = Relay::over(protocol, tap.env("OTEL_EXPORTER_OTLP_TIMEOUT", "0"));
        relay.tap.wait_for_jmx();
        Some(Sidecar { relay, jvm, _cgroup: cgroup })
    }

    fn peak_mebibytes(&self) -> f64 {
        procfs::peak_resident_bytes(self.relay.tap.pid()) / MIB as f64
    }
}

/// About 4 MB.
fn ordinary_json_batch() -> Vec<u8> {
    let attributes =
        Vec::from_iter((0..12).map(|n| json!({ "key": format!("k.{n}"), "value": { "stringValue": "GET" } })));
    let time = now().to_string();
    let span = json!({ "traceId": "ab".repeat(16), "spanId": "cd".repeat(8), "name": "GET /x", "kind": 2,
        "startTimeUnixNano": time, "endTimeUnixNano": time, "attributes": attributes });
    let spans = vec![span.to_string(); 5600].join(",");
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{spans}]}}]}}]}}"#).into()
}

#[test]
fn large_json_batches_and_millions_of_resource_attributes_are_passed_on() {
    let Some(sidecar) = Sidecar::start(Protocol::Http) else { return };
    let (before, client, batch) = (sidecar.peak_mebibytes(), &sidecar.relay.client, ordinary_json_batch());
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| client.post("/v1/traces", &[JSON], batch.clone()).assert_accepted());
        }
    });
    assert_eq!(sidecar.relay.sink.spans().len(), 2 * 5600);
    client.send_gzipped(Signal::Traces, &field(1, &field(1, &field(1, &[]).repeat(4_000_000)))).assert_accepted();
    let growth = sidecar.peak_mebibytes() - before;
    assert!(growth < 48.0, "jvmtap grew by {growth} MiB");
}

#[test]
fn answers_that_nobody_reads_take_no_more_than_the_4_kib_that_they_count_as() {
    let relay = Relay::over(Protocol::Grpc, Tap::without_jvm());
    relay.sink.answer(Answer::Accept(field(1, &field(2, &[b'x'; 10_000]))));
    let first = relay.client.leave_answers_unread(64);
    let before = procfs::peak_resident_bytes(relay.tap.pid());
    let others = [(); 32].map(|()| relay.client.leave_answers_unread(64));
    let each = (procfs::peak_resident_bytes(relay.tap.pid()) - before) / (32.0 * 64.0);
    assert!(each < 4096.0, "{each} bytes for each");
    drop((first, others));
}

/// The collector sits on every request, so that whatever the relay admits stays in its memory.
fn no_mix_of_requests_gets_it_killed(upstream: Protocol) {
    let Some(mut sidecar) = Sidecar::start(upstream) else { return };
    let [http, grpc] = Protocol::BOTH.map(|protocol| sidecar.relay.tap.client(protocol));
    let (before, sink) = (sidecar.peak_mebibytes(), &sidecar.relay.sink);
    let large = field(999, &vec![7; 15 * MIB]);
    let (bomb, batch) = (gzip(&large), ordinary_json_batch());
    let growing = traces(&java_process(sidecar.jvm.pid), vec![span(now()..now()); 40_000]);
    let senders: [&(dyn Fn() -> Reply + Sync); 6] = [
        &|| http.send(Signal::Logs, &large),
        &|| grpc.send(Signal::Metrics, &large),
        &|| http.send_encoded(Signal::Traces, &bomb, "gzip"),
        &|| grpc.send_encoded(Signal::Logs, &bomb, "gzip"),
        &|| http.post("/v1/traces", &[JSON], batch.clone()),
        &|| grpc.send(Signal::Traces, &growing),
    ];
    for _ in 0..2 {
        sink.answer(Answer::Hold);
        let arrivals = sink.arrivals();
        thread::scope(|scope| {
            let sent = Vec::from_iter(senders.iter().cycle().take(24).map(|send| scope.spawn(send)));
            let refused = || sent.iter().filter(|sender| sender.is_finished()).count();
            wait_until("each to be held or refused", || refused() + sink.arrivals() - arrivals >= sent.len());
            assert!(refused() > 0 && refused() < sent.len());
            sink.answer(Answer::OK);
            for reply in sent.into_iter().map(|sender| sender.join().unwrap()) {
                assert!(reply.is_accepted() || reply.retry_seconds().is_some(), "{}", reply.message());
            }
        });
        sink.take();
    }
    senders.iter().for_each(|send| send().assert_accepted());
    let growth = sidecar.peak_mebibytes() - before;
    assert!(growth < 96.0 + 24.0, "jvmtap grew by {growth} MiB");
    sidecar.relay.tap.wait_for_jmx();
}
