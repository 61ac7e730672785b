//! How jvmtap reaches its collector: TLS, headers, compression and the standard variables.

use serde_json::json;
use tempfile::TempDir;

use crate::support::otlp::*;
use crate::support::{Jvm, Tap, TapBuilder, command, needs, run, scratch, wait_for, wait_until};

over_both!(
    trusts_a_private_ca_and_no_other,
    shows_a_client_certificate,
    sends_headers_and_gzip,
    flags_come_before_variables_for_its_own_spans
);

/// Two authorities, `ca` and `other-ca`, and a `server` and a `client` that the first has signed.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Option<Certificates> {
        let (openssl, folder) = (needs::tool("openssl")?, scratch());
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        for (name, options) in [("ca", ""), ("other-ca", ""), ("server", signed), ("client", signed)] {
            let arguments = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} \
                 -keyout {name}.key -out {name}.pem {options}"
            );
            run(command(&openssl).current_dir(&folder).args(arguments.split_whitespace()));
        }
        Some(Certificates(folder))
    }

    fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().unwrap().to_owned()
    }

    fn collector(&self, wants_client_certificate: bool) -> Option<Otelcol> {
        let mut tls = json!({ "cert_file": self.path("server.pem"), "key_file": self.path("server.key") });
        if wants_client_certificate {
            tls["client_ca_file"] = self.path("ca.pem").into();
        }
        Otelcol::recording_with_tls(tls)
    }
}

fn relay_one_span(tap: &mut Tap) -> Reply {
    tap.client(Protocol::Http).send(Signal::Traces, &traces(&[], vec![span(1..2)]))
}

fn assert_is_turned_away(tap: TapBuilder, collector: &Otelcol, protocol: Protocol) {
    let reply = relay_one_span(&mut tap.only_relaying().exporting_to(&collector.url(protocol), protocol).start());
    assert!(!reply.is_accepted());
    assert!(collector.spans().is_empty());
}

fn assert_everything_arrives(tap: TapBuilder, collector: &Otelcol, protocol: Protocol) {
    let mut tap = tap.relaying().exporting_to(&collector.url(protocol), protocol).start();
    relay_one_span(&mut tap).assert_accepted();
    for name in ["GET /cart", "jvm.window"] {
        wait_until(name, || collector.spans().iter().any(|span| span.is(name)));
    }
    wait_until("metrics", || !collector.metrics().is_empty());
}

fn trusts_a_private_ca_and_no_other(protocol: Protocol) {
    let Some(files) = Certificates::new() else { return };
    let Some(collector) = files.collector(false) else { return };
    assert_is_turned_away(Tap::without_jvm(), &collector, protocol);
    assert_is_turned_away(Tap::without_jvm().set("--otlp-ca-file", &files.path("other-ca.pem")), &collector, protocol);
    let jvm = Jvm::builder().start();
    let tap = Tap::watching(&jvm).passive().set("--otlp-ca-file", &files.path("ca.pem"));
    assert_everything_arrives(tap, &collector, protocol);
}

fn shows_a_client_certificate(protocol: Protocol) {
    let Some(files) = Certificates::new() else { return };
    let Some(collector) = files.collector(true) else { return };
    let jvm = Jvm::builder().start();
    let tap = Tap::watching(&jvm).passive().env("OTEL_EXPORTER_OTLP_CERTIFICATE", &files.path("ca.pem"));
    assert_is_turned_away(tap.clone(), &collector, protocol);
    let tap = (tap.env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &files.path("client.pem")))
        .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &files.path("client.key"));
    assert_everything_arrives(tap, &collector, protocol);
}

fn sends_headers_and_gzip(protocol: Protocol) {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    let mut tap = (Tap::watching(&jvm).passive().relaying().exporting_to(&sink.url(), protocol))
        .args(&["--otlp-header", "Authorization=Basic c2VjcmV0==", "--otlp-header", "x-tenant=a,b"])
        .set("--otlp-compression", "gzip")
        .start();
    tap.client(protocol).send(Signal::Logs, &field(1, &[])).assert_accepted();
    for signal in Signal::ALL {
        let request = wait_for("a request", || sink.accepted(signal).pop());
        assert_eq!((request.protocol, request.was_gzipped), (protocol, true));
        assert_eq!(request.headers["authorization"], "Basic c2VjcmV0==");
        assert_eq!(request.headers["x-tenant"], "a,b");
    }
    let page = String::from_utf8(tap.get("/", &[]).into_body()).unwrap();
    assert!(!(tap.log() + &page).contains("c2VjcmV0"), "a header's value was shown");
}

#[test]
fn the_standard_variables_are_enough() {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    let _tap = (Tap::watching(&jvm).passive())
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("{}/base/", sink.url()))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=two%20words, x-other = b")
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .env("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging,team=a%2Cb")
        .start();
    for (signal, path) in [(Signal::Traces, "/base/v1/traces"), (Signal::Metrics, "/base/v1/metrics")] {
        let request = wait_for("a request", || sink.accepted(signal).pop());
        assert_eq!((request.protocol, &*request.path, request.was_gzipped), (Protocol::Http, path, true));
        assert_eq!([&request.headers["x-key"], &request.headers["x-other"]], ["two words", "b"]);
    }
    for resource in [&sink.spans()[0].resource, &sink.metrics()[0].resource] {
        assert_eq!([resource.text("deployment.environment.name"), resource.text("team")], ["staging", "a,b"]);
    }
}

#[test]
fn a_signals_own_variables_come_before_the_general_ones() {
    let [general, for_traces, for_logs] = [(); 3].map(|()| Sink::start());
    let mut tap = (Tap::without_jvm().only_relaying())
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &general.url())
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=general")
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/as/given", for_traces.url()))
        .env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
        .env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-key=traces")
        .env("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", &for_logs.url())
        .env("OTEL_EXPORTER_OTLP_LOGS_COMPRESSION", "gzip")
        .start();
    for (signal, sink, path, key, gzipped) in [
        (Signal::Traces, &for_traces, "/as/given", "traces", false),
        (Signal::Metrics, &general, Signal::Metrics.path(Protocol::Grpc), "general", false),
        (Signal::Logs, &for_logs, Signal::Logs.path(Protocol::Grpc), "general", true),
    ] {
        tap.client(Protocol::Http).send(signal, &field(1, &[])).assert_accepted();
        let request = sink.take().remove(0);
        assert_eq!((&*request.path, request.was_gzipped), (path, gzipped));
        assert_eq!(request.headers["x-key"], key);
    }
}

#[test]
fn flags_come_before_variables() {
    let unused = Sink::start();
    let tap = Tap::without_jvm().env("OTEL_EXPORTER_OTLP_ENDPOINT", &unused.url());
    let relay = Relay::over(Protocol::Http, tap.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"));
    relay.client.send(Signal::Logs, &field(1, &[])).assert_accepted();
    assert_eq!((relay.sink.take()[0].protocol, unused.arrivals()), (Protocol::Http, 0));
}

fn flags_come_before_variables_for_its_own_spans(protocol: Protocol) {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    let _tap = (Tap::watching(&jvm).passive().exporting_to(&sink.url(), protocol))
        .args(&["--otlp-header", "x-key=100%41", "--otlp-compression", "none"])
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=variable")
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .start();
    let request = wait_for("spans", || sink.accepted(Signal::Traces).pop());
    assert_eq!(Vec::from_iter(request.headers.get_all("x-key")), ["100%41"]);
    assert!(!request.was_gzipped);
}

#[test]
fn what_the_specification_and_the_java_agent_allow_is_followed() {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    let tap = (Tap::watching(&jvm).passive())
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url().trim_start_matches("http://"))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("OTEL_EXPORTER_OTLP_INSECURE", "true")
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
        .env("OTEL_METRIC_EXPORT_INTERVAL", "1s")
        .start();
    wait_until("spans and metrics", || !sink.spans().is_empty() && !sink.metrics().is_empty());
    assert!(!tap.log().contains("WARN"), "{}", tap.log());
}

#[test]
fn a_bad_variable_is_a_warning_and_holds_back_only_what_it_must() {
    let (jvm, sink) = (Jvm::builder().start(), Sink::start());
    let mut tap = (Tap::watching(&jvm).passive().relaying())
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &sink.url())
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "no scheme")
        .start();
    tap.wait_for_log("OTEL_EXPORTER_OTLP_PROTOCOL");
    tap.wait_for_log("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    tap.wait_until("/metrics", |scrape| scrape.has("process_cpu_seconds_total"));
    wait_until("several exports", || sink.accepted(Signal::Metrics).len() >= 3);
    assert_eq!(relay_one_span(&mut tap).code, 404);
    assert!(sink.spans().is_empty());
}

#[test]
fn either_signal_of_its_own_can_be_switched_off_or_slowed() {
    let jvm = Jvm::builder().start();
    for (variable, value, going_on, held_back, allowed) in [
        ("OTEL_TRACES_EXPORTER", "none", Signal::Metrics, Signal::Traces, 0),
        ("OTEL_METRICS_EXPORTER", "none", Signal::Traces, Signal::Metrics, 0),
        ("OTEL_METRIC_EXPORT_INTERVAL", "3600000", Signal::Traces, Signal::Metrics, 1),
    ] {
        let sink = Sink::start();
        let _tap = Tap::watching(&jvm).passive().exporting_to(&sink.url(), Protocol::Http).env(variable, value).start();
        wait_until("several exports", || sink.accepted(going_on).len() >= 4);
        assert!(sink.accepted(held_back).len() <= allowed, "{variable} had no effect");
    }
}

#[test]
fn a_bad_flag_stops_the_start_and_is_named() {
    let (sink, folder) = (Sink::start(), scratch());
    let missing = folder.path().join("missing.pem");
    let tap = Tap::without_jvm().set("--listen", "127.0.0.1:0").set("--otlp-endpoint", &sink.url());
    let with_tls = tap.clone().set("--otlp-endpoint", &sink.url().replace("http", "https"));
    for (tap, named) in [
        (tap.clone().set("--otlp-endpoint", "not a url"), "--otlp-endpoint"),
        (tap.set("--otlp-header", "no-equals-sign"), "header"),
        (with_tls.set("--otlp-ca-file", missing.to_str().unwrap()), "missing.pem"),
    ] {
        let mut tap = tap.spawn();
        assert!(!tap.process.wait_for_exit().success());
        assert!(tap.log().contains(named), "the error does not name {named}");
    }
}
