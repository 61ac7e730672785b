//! One signal's collector, and the way to it.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};
use rustls::{ClientConfig, RootCertStore};

use super::proxy::{self, ip_of};
use super::variables::{Given, Unusable, Variables};
use crate::config::{Compression, Settings};
use crate::otlp::{Destination, Protocol, Signal, connector, tls};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn endpoint(settings: &Settings, variables: &Variables<'_>, signal: Signal) -> Option<Given> {
    let flag = settings.otlp_endpoint.as_ref().map(|endpoint| Given::by_flag("--otlp-endpoint", endpoint));
    flag.or_else(|| variables.of_exporter(signal, "ENDPOINT").next())
}

pub fn read(
    settings: &Settings,
    variables: &Variables<'_>,
    signal: Signal,
    endpoint: &Given,
) -> Result<Destination, Unusable> {
    let candidates = |suffix: &'static str| variables.of_exporter(signal, suffix);
    let protocol = settings.otlp_protocol.or_else(|| protocol(variables, signal)).unwrap_or(Protocol::HttpProtobuf);
    let compression = settings.otlp_compression.or_else(|| {
        variables.first_usable(candidates("COMPRESSION"), "gzip or none", |name| Compression::from_str(name, true).ok())
    });
    let is_insecure = variables.is_true(candidates("INSECURE"));
    let url = url_of(endpoint, signal, protocol, is_insecure).map_err(|error| Unusable::new(&endpoint.name, error))?;
    if [settings.relay_http, settings.relay_grpc].into_iter().flatten().any(|relay| leads_to(&url, relay)) {
        let cause = "it points at jvmtap's own relay. Point the application at the relay, and jvmtap at the collector";
        return Err(Unusable::new(&endpoint.name, cause));
    }
    let mut headers = headers(settings, variables, signal)?;
    let route = proxy::route(variables, &url, protocol, &mut headers)?;
    let tls = tls_config(settings, variables, signal, endpoint, url.scheme_str() == Some("https"))?;
    Ok(Destination {
        connector: connector::connector(protocol, route, tls).map_err(|error| Unusable::new("the proxy", error))?,
        url,
        protocol,
        gzip: compression == Some(Compression::Gzip),
        headers,
        timeout: variables.timeout(candidates("TIMEOUT")).unwrap_or(DEFAULT_TIMEOUT),
    })
}

fn protocol(variables: &Variables<'_>, signal: Signal) -> Option<Protocol> {
    variables.of_exporter(signal, "PROTOCOL").find_map(|given| {
        // The specification leaves JSON to the exporter's choice, and has a receiver take both on one port.
        if given.value.eq_ignore_ascii_case("http/json") {
            variables.warn(format!("{} is http/json; jvmtap sends http/protobuf to the same endpoint", given.name));
            return Some(Protocol::HttpProtobuf);
        }
        variables.first_usable([given], "grpc or http/protobuf", |name| Protocol::from_str(name, true).ok())
    })
}

fn url_of(endpoint: &Given, signal: Signal, protocol: Protocol, is_insecure: bool) -> anyhow::Result<Uri> {
    let whole = match protocol {
        Protocol::Grpc if !endpoint.value.contains("://") => {
            format!("{}://{}", if is_insecure { "http" } else { "https" }, endpoint.value)
        }
        _ => endpoint.value.clone(),
    };
    let url = whole.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url = url.context("write it with its scheme, like http://collector:4318 or https://collector:4317")?;
    ensure!(
        !url.authority().is_some_and(|authority| authority.as_str().contains('@')),
        "give credentials with --otlp-header, not in the URL"
    );
    let is_signals_own = endpoint.name.contains(&signal.name().to_uppercase());
    let base = url.path().trim_end_matches('/').trim_end_matches(Signal::Traces.path(Protocol::HttpProtobuf));
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let path = match protocol {
        Protocol::Grpc => signal.path(protocol).to_owned(),
        Protocol::HttpProtobuf if is_signals_own => return Ok(url),
        Protocol::HttpProtobuf => format!("{base}{}{query}", signal.path(protocol)),
    };
    Ok(hyper::http::uri::Builder::from(url).path_and_query(path).build()?)
}

fn leads_to(url: &Uri, relay: SocketAddr) -> bool {
    url.port_u16() == Some(relay.port())
        && ip_of(url).is_some_and(|ip| ip == relay.ip() || (ip.is_loopback() && relay.ip().is_unspecified()))
}

/// No error repeats a value, which is often a secret.
fn headers(settings: &Settings, variables: &Variables<'_>, signal: Signal) -> Result<HeaderMap, Unusable> {
    let mut headers = HeaderMap::new();
    let mut insert = |key: &str, value: &str| {
        let name = HeaderName::try_from(key).context("a header's name may have only letters, digits and dashes")?;
        let mut value = HeaderValue::try_from(value).with_context(|| format!("{name} has a control character"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
        anyhow::Ok(())
    };
    if let Some(list) = variables.of_exporter(signal, "HEADERS").next() {
        for (key, value) in variables.pairs(&list) {
            insert(&key, &value).map_err(|error| Unusable::new(&list.name, error))?;
        }
    }
    for header in &settings.otlp_header {
        let pair = header.split_once('=').context("write it as KEY=VALUE");
        let inserted = pair.and_then(|(key, value)| insert(key.trim(), value.trim()));
        inserted.map_err(|error| Unusable::new("--otlp-header", error))?;
    }
    Ok(headers)
}

fn tls_config(
    settings: &Settings,
    variables: &Variables<'_>,
    signal: Signal,
    endpoint: &Given,
    is_in_use: bool,
) -> Result<ClientConfig, Unusable> {
    let file = |suffix: &str| variables.of_exporter(signal, suffix).next();
    let flag = settings.otlp_ca_file.as_ref().map(|path| Given::by_flag("--otlp-ca-file", path.display()));
    let authorities = flag.or_else(|| file("CERTIFICATE"));
    let roots = match is_in_use {
        true => tls::authorities(authorities.as_ref().map(|file| Path::new(&file.value)))
            .map_err(|error| Unusable::new(&authorities.as_ref().unwrap_or(endpoint).name, error))?,
        false => RootCertStore::empty(),
    };
    match (file("CLIENT_CERTIFICATE"), file("CLIENT_KEY")) {
        (None, None) => tls::client_config(roots, None).map_err(|error| Unusable::new(&endpoint.name, error)),
        (Some(certificate), Some(key)) => {
            tls::client_config(roots, Some((Path::new(&certificate.value), Path::new(&key.value))))
                .map_err(|error| Unusable::new(&format!("{} or {}", certificate.name, key.name), error))
        }
        (Some(lone), None) | (None, Some(lone)) => {
            Err(Unusable::new(&lone.name, "set both the client's certificate and its key, or neither"))
        }
    }
}
