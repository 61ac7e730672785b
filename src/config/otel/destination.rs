//! One signal's collector, and the way to it.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};
use rustls::{ClientConfig, RootCertStore};

use super::proxy::{self, has_usable_port, ip_of};
use super::variables::{Given, GivenBy, Unusable, Variables, is_list_of_pairs};
use crate::config::{Compression, Settings};
use crate::otlp::{Destination, Protocol, Signal, connector, tls};
use crate::text::key_value_list;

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
    let url = url_of(endpoint, signal, protocol, is_insecure).map_err(|error| endpoint.unusable(error))?;
    if [settings.relay_http, settings.relay_grpc].into_iter().flatten().any(|relay| leads_to(&url, relay)) {
        let cause = "it points at jvmtap's own relay. Point the application at the relay, and jvmtap at the collector";
        return Err(endpoint.unusable(cause));
    }
    let mut headers = headers(settings, variables, signal)?;
    warn_of_borrowed_headers(variables, signal, endpoint);
    let route = proxy::route(variables, &url, protocol, &mut headers)?;
    let tls = tls_config(settings, variables, signal, endpoint, url.scheme_str() == Some("https"))?;
    let bad_proxy = |error| Unusable { by: GivenBy::Variable, name: "the proxy".into(), cause: format!("{error:#}") };
    Ok(Destination {
        connector: connector::connector(protocol, route, tls).map_err(bad_proxy)?,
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
    ensure!(has_usable_port(&url), "its port must be a number up to 65535");
    let base = url.path().trim_end_matches('/').trim_end_matches(Signal::Traces.path(Protocol::HttpProtobuf));
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let path = match protocol {
        Protocol::Grpc => signal.path(protocol).to_owned(),
        Protocol::HttpProtobuf if endpoint.by == GivenBy::SignalVariable => return Ok(url),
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
        // A header may choose the tenant, so none is skipped.
        if !is_list_of_pairs(&list.value) {
            return Err(list.unusable("write it as key=value,key=value, with %2C for a comma in a value"));
        }
        for (key, value) in key_value_list(&list.value) {
            insert(&key, &value).map_err(|error| list.unusable(error))?;
        }
    }
    for header in &settings.otlp_header {
        let pair = header.split_once('=').context("write it as KEY=VALUE");
        let inserted = pair.and_then(|(key, value)| insert(key.trim(), value.trim()));
        inserted.map_err(|error| Given::by_flag("--otlp-header", header).unusable(error))?;
    }
    Ok(headers)
}

/// A signal's own endpoint and headers belong together, but the flag replaces only the endpoint.
fn warn_of_borrowed_headers(variables: &Variables<'_>, signal: Signal, endpoint: &Given) {
    let [replaced, headers] = ["ENDPOINT", "HEADERS"].map(|suffix| variables.of_signal(signal, suffix));
    if let (GivenBy::Flag, Some(replaced), Some(headers)) = (endpoint.by, replaced, headers) {
        variables.warn(format!(
            "{} go to {}, which replaces {}; unset them if they are not for it",
            headers.name, endpoint.name, replaced.name
        ));
    }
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
    if let Some(unused) = authorities.clone().or_else(|| file("CLIENT_CERTIFICATE")).filter(|_| !is_in_use) {
        variables
            .warn(format!("{} has no effect, because {} is plain; write https:// for TLS", unused.name, endpoint.name));
    }
    let roots = match is_in_use {
        true => tls::authorities(authorities.as_ref().map(|file| Path::new(&file.value)))
            .map_err(|error| authorities.as_ref().unwrap_or(endpoint).unusable(error))?,
        false => RootCertStore::empty(),
    };
    match (file("CLIENT_CERTIFICATE"), file("CLIENT_KEY")) {
        (None, None) => tls::client_config(roots, None).map_err(|error| endpoint.unusable(error)),
        (Some(certificate), Some(key)) => {
            tls::client_config(roots, Some((Path::new(&certificate.value), Path::new(&key.value)))).map_err(|error| {
                Unusable { name: format!("{} or {}", certificate.name, key.name), ..key.unusable(error) }
            })
        }
        (Some(lone), None) | (None, Some(lone)) => {
            Err(lone.unusable("set both the client's certificate and its key, or neither"))
        }
    }
}
