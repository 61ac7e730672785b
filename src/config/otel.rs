//! Where OTLP goes: jvmtap's own settings first, then OpenTelemetry's standard variables.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::ValueEnum;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};

use super::{Compression, Settings};
use crate::otlp::tls::TlsFiles;
use crate::otlp::{Destination, Protocol, Signal};
use crate::text::key_value_list;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Otel<'a, Variables> {
    pub settings: &'a Settings,
    pub variables: Variables,
}

impl<Variables: Fn(&str) -> Option<String>> Otel<'_, Variables> {
    fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The variable's name and value: the signal's own, or else the common one.
    fn exporter_variable(&self, signal: Signal, suffix: &str) -> Option<(String, String)> {
        let names = [
            format!("OTEL_EXPORTER_OTLP_{}_{suffix}", signal.name().to_uppercase()),
            format!("OTEL_EXPORTER_OTLP_{suffix}"),
        ];
        names.into_iter().find_map(|name| self.variable(&name).map(|value| (name, value)))
    }

    fn choice<T: ValueEnum>(&self, signal: Signal, suffix: &str, choices: &str) -> anyhow::Result<Option<T>> {
        let parse = |(name, value): (String, String)| {
            T::from_str(&value, true).map_err(|_| anyhow!("{name} is {value:?}; use {choices}"))
        };
        self.exporter_variable(signal, suffix).map(parse).transpose()
    }

    /// `None` if no endpoint is set for the signal.
    pub fn destination(&self, signal: Signal) -> anyhow::Result<Option<Destination>> {
        let settings = self.settings;
        let given = settings.otlp_endpoint.clone().map(|endpoint| ("--otlp-endpoint".to_owned(), endpoint));
        let Some((source, endpoint)) = given.or_else(|| self.exporter_variable(signal, "ENDPOINT")) else {
            return Ok(None);
        };
        let protocol = match settings.otlp_protocol {
            Some(protocol) => protocol,
            None => self.choice(signal, "PROTOCOL", "grpc or http/protobuf")?.unwrap_or(Protocol::HttpProtobuf),
        };
        let compression = match settings.otlp_compression {
            Some(compression) => Some(compression),
            None => self.choice(signal, "COMPRESSION", "gzip or none")?,
        };
        let is_whole_url = source.contains(&signal.name().to_uppercase());
        let url = url_of(&endpoint, signal, protocol, is_whole_url).context(source.clone())?;
        let relays = [settings.relay_http, settings.relay_grpc];
        ensure!(
            !relays.into_iter().flatten().any(|relay| leads_to(&url, relay)),
            "{source} points at jvmtap's own relay. Point the application at the relay, and jvmtap at the collector"
        );
        let file = |suffix: &str| self.exporter_variable(signal, suffix).map(|(_, path)| PathBuf::from(path));
        Ok(Some(Destination {
            url,
            protocol,
            gzip: compression == Some(Compression::Gzip),
            headers: self.headers(signal)?,
            timeout: self
                .exporter_variable(signal, "TIMEOUT")
                .map(milliseconds)
                .transpose()?
                .unwrap_or(DEFAULT_TIMEOUT),
            tls: TlsFiles {
                authorities: settings.otlp_ca_file.clone().or_else(|| file("CERTIFICATE")),
                certificate: file("CLIENT_CERTIFICATE"),
                key: file("CLIENT_KEY"),
            },
        }))
    }

    /// Whether jvmtap is to send data of its own for the signal.
    pub fn sends_own(&self, signal: Signal) -> bool {
        let is = |name: &str, value: &str| self.variable(name).is_some_and(|given| given.eq_ignore_ascii_case(value));
        !is("OTEL_SDK_DISABLED", "true") && !is(&format!("OTEL_{}_EXPORTER", signal.name().to_uppercase()), "none")
    }

    pub fn metric_interval(&self) -> anyhow::Result<Duration> {
        let name = "OTEL_METRIC_EXPORT_INTERVAL";
        self.variable(name).map_or(Ok(self.settings.interval), |value| milliseconds((name.to_owned(), value)))
    }

    pub fn resource_attributes(&self) -> Vec<(String, String)> {
        key_value_list(&self.variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()).collect()
    }

    /// No error repeats a value, which is often a secret.
    fn headers(&self, signal: Signal) -> anyhow::Result<HeaderMap> {
        let list = self.exporter_variable(signal, "HEADERS").map(|(_, list)| list).unwrap_or_default();
        let mut pairs: Vec<(String, String)> = key_value_list(&list).collect();
        for header in &self.settings.otlp_header {
            let (key, value) = header.split_once('=').context("write --otlp-header as KEY=VALUE")?;
            pairs.push((key.trim().to_owned(), value.trim().to_owned()));
        }
        let mut headers = HeaderMap::new();
        for (key, value) in pairs {
            let name =
                HeaderName::try_from(key).context("an OTLP header's name may have only letters, digits and dashes")?;
            let mut value = HeaderValue::try_from(value)
                .with_context(|| format!("the OTLP header {name} has a control character"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

fn milliseconds((name, value): (String, String)) -> anyhow::Result<Duration> {
    let number = value
        .parse::<std::num::NonZeroU32>()
        .map_err(|_| anyhow!("{name} is {value:?}; give a number of milliseconds above 0"))?;
    Ok(Duration::from_millis(number.get().into()))
}

fn url_of(endpoint: &str, signal: Signal, protocol: Protocol, is_whole_url: bool) -> anyhow::Result<Uri> {
    let url = endpoint.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url = url.context("write it with its scheme, like http://collector:4318 or https://collector:4317")?;
    ensure!(
        !url.authority().is_some_and(|authority| authority.as_str().contains('@')),
        "give credentials with --otlp-header, not in the URL"
    );
    let base = url.path().trim_end_matches('/').trim_end_matches(Signal::Traces.path(Protocol::HttpProtobuf));
    let path = match protocol {
        Protocol::Grpc => signal.path(protocol).to_owned(),
        Protocol::HttpProtobuf if is_whole_url => return Ok(url),
        Protocol::HttpProtobuf => format!(
            "{base}{}{}",
            signal.path(protocol),
            url.query().map(|query| format!("?{query}")).unwrap_or_default()
        ),
    };
    Ok(hyper::http::uri::Builder::from(url).path_and_query(path).build()?)
}

fn leads_to(url: &Uri, relay: SocketAddr) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let ip = if host == "localhost" { Some(IpAddr::from([127, 0, 0, 1])) } else { host.parse().ok() };
    url.port_u16() == Some(relay.port())
        && ip.is_some_and(|ip| ip == relay.ip() || (ip.is_loopback() && relay.ip().is_unspecified()))
}
