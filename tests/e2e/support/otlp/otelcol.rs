//! A real OpenTelemetry Collector, built from tests/otelcol.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Port, Protocol, ReceivedMetric, ReceivedSpan, metrics_in, spans_in};
use crate::support::{Process, command, needs, scratch};

pub struct Otelcol {
    #[allow(dead_code, reason = "only the benchmark reads it")]
    pub process: Process,
    http: Port,
    grpc: Port,
    scheme: &'static str,
    folder: TempDir,
}

impl Otelcol {
    /// Writes what it gets to files.
    pub fn recording() -> Option<Otelcol> {
        Otelcol::recording_with_tls(Value::Null)
    }

    /// `tls` holds the receiver's settings.
    pub fn recording_with_tls(tls: Value) -> Option<Otelcol> {
        Otelcol::start(tls, |signal| {
            (format!("file/{signal}"), json!({ "path": signal, "format": "proto", "flush_interval": "50ms" }))
        })
    }

    /// Passes each request on as the relay does: at once, uncompressed, and with upstream's answer.
    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn forwarding(url: &str, protocol: Protocol) -> Option<Otelcol> {
        let off = json!({ "enabled": false });
        let settings = json!({
            "endpoint": url,
            "tls": { "insecure": true },
            "compression": "none",
            "sending_queue": off,
            "retry_on_failure": off,
        });
        Otelcol::start(Value::Null, |_| (protocol.pick("otlp_http", "otlp_grpc").to_owned(), settings.clone()))
    }

    fn start(tls: Value, exporter_for: impl Fn(&str) -> (String, Value)) -> Option<Otelcol> {
        let binary = needs::tool("otelcol")?;
        let (http, grpc, folder) = (Port::reserve(), Port::reserve(), scratch());
        let mut config = json!({ "service": { "telemetry": { "metrics": { "level": "none" } } } });
        for (name, port) in [("http", &http), ("grpc", &grpc)] {
            let receiver = &mut config["receivers"]["otlp"]["protocols"][name];
            receiver["endpoint"] = json!(port.address());
            if !tls.is_null() {
                receiver["tls"] = tls.clone();
            }
        }
        for signal in ["traces", "metrics", "logs"] {
            let (name, settings) = exporter_for(signal);
            config["service"]["pipelines"][signal] = json!({ "receivers": ["otlp"], "exporters": [name] });
            config["exporters"][name] = settings;
        }
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let mut process =
            Process::spawn("the Collector", command(binary).current_dir(&folder).arg("--config=file:config.json"));
        process.wait_for("it is ready", |process| process.stderr().contains("Everything is ready").then_some(()));
        Some(Otelcol { process, http, grpc, scheme: if tls.is_null() { "http" } else { "https" }, folder })
    }

    pub fn url(&self, protocol: Protocol) -> String {
        format!("{}://{}", self.scheme, protocol.pick(&self.http, &self.grpc).address())
    }

    pub fn spans(&self) -> Vec<ReceivedSpan> {
        self.messages("traces").iter().flat_map(|message| spans_in(message)).collect()
    }

    pub fn metrics(&self) -> Vec<ReceivedMetric> {
        self.messages("metrics").iter().flat_map(|message| metrics_in(message)).collect()
    }

    /// Each message in a file follows its length. The last may be half written.
    pub fn messages(&self, file: &str) -> Vec<Vec<u8>> {
        let bytes = fs::read(self.folder.path().join(file)).unwrap_or_default();
        let mut rest = &*bytes;
        let next = || {
            let (length, after) = rest.split_first_chunk()?;
            let (message, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            rest = after;
            Some(message.to_vec())
        };
        std::iter::from_fn(next).collect()
    }
}
