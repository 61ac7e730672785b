//! Which proxy leads to the collector, by the rules of the Collector's own exporters.

use std::net::IpAddr;

use hyper::Uri;
use hyper::header::{HeaderMap, PROXY_AUTHORIZATION};
use hyper::http::uri::Authority;
use hyper_util::client::proxy::matcher::Matcher;

use super::variables::{Unusable, Variables};
use crate::otlp::Protocol;
use crate::otlp::connector::{Route, port_of};

/// Where each request needs the proxy's password, it is added to `headers`.
pub fn route(
    variables: &Variables<'_>,
    url: &Uri,
    protocol: Protocol,
    headers: &mut HeaderMap,
) -> Result<Route, Unusable> {
    let in_either_case = |name: &str| variables.get(name).or_else(|| variables.get(&name.to_lowercase()));
    // gRPC cannot be forwarded as HTTP/1 is, so it takes a tunnel even without TLS.
    let needs_tunnel = protocol == Protocol::Grpc || url.scheme_str() == Some("https");
    let Some(given) = in_either_case(if needs_tunnel { "HTTPS_PROXY" } else { "HTTP_PROXY" }) else {
        return Ok(Route::Direct);
    };
    let exceptions = in_either_case("NO_PROXY").map(|list| list.value).unwrap_or_default();
    if is_excepted(url, &exceptions) || ip_of(url).is_some_and(|ip| ip.is_loopback()) {
        return Ok(Route::Direct);
    }
    let found = Matcher::builder().all(&given.value).build().intercept(url);
    let found = found
        .filter(|found| matches!(found.uri().scheme_str(), Some("http" | "https")) && has_usable_port(found.uri()));
    let found =
        found.ok_or_else(|| given.unusable("write it like http://proxy:3128, or list the collector in NO_PROXY"))?;
    let (proxy, authorization) = (found.uri().clone(), found.basic_auth().cloned());
    if needs_tunnel {
        return Ok(Route::Tunnelled { proxy, authorization });
    }
    headers.extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
    Ok(Route::Forwarded { proxy })
}

/// Whether `NO_PROXY` names the URL. The library's matcher knows no `host:port`, and takes `*` for names only.
fn is_excepted(url: &Uri, exceptions: &str) -> bool {
    let matches = |host: &str| Matcher::builder().all("http://any").no(host).build().intercept(url).is_none();
    exceptions.split(',').map(str::trim).any(|entry| match entry.parse::<Authority>() {
        Ok(with_port) if with_port.port().is_some() => {
            with_port.port_u16() == Some(port_of(url)) && matches(with_port.host().trim_matches(['[', ']']))
        }
        _ => entry == "*" || matches(entry),
    })
}

/// False for a mistyped port, which the library would take for the scheme's default.
pub fn has_usable_port(url: &Uri) -> bool {
    url.port().is_some()
        || url.authority().is_none_or(|authority| authority.as_str().trim_end_matches(':') == authority.host())
}

/// The URL's host, if that needs no look-up.
pub fn ip_of(url: &Uri) -> Option<IpAddr> {
    let host = url.host()?.trim_matches(['[', ']']);
    if host.eq_ignore_ascii_case("localhost") { Some(IpAddr::from([127, 0, 0, 1])) } else { host.parse().ok() }
}
