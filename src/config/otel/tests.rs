use clap::{Args, Command, FromArgMatches};

use super::*;
use crate::otlp::Protocol;

const ENDPOINT: (&str, &str) = ("ENDPOINT", "http://collector:4318");

/// A name that starts with neither `OTEL_` nor has `PROXY` is short for an exporter's variable.
fn read(flags: &[&str], variables: &[(&str, &str)]) -> anyhow::Result<OtlpSettings> {
    let matches = Settings::augment_args(Command::new("jvmtap").no_binary_name(true)).get_matches_from(flags);
    let is_named = |short: &str, name: &str| short == name || name.strip_prefix("OTEL_EXPORTER_OTLP_") == Some(short);
    let lookup =
        |name: &str| variables.iter().find(|(short, _)| is_named(short, name)).map(|(_, value)| (*value).into());
    OtlpSettings::read(&Settings::from_arg_matches(&matches).unwrap(), &lookup)
}

fn traces(variables: &[(&str, &str)]) -> Destination {
    read(&[], variables).unwrap().own_spans.unwrap()
}

#[track_caller]
fn assert_warns_of(settings: &OtlpSettings, name: &str) {
    assert!(settings.warnings.iter().any(|warning| warning.contains(name)), "{name}: {:?}", settings.warnings);
}

#[test]
fn durations_are_milliseconds_or_have_the_java_agents_units() {
    for (text, millis) in [("250", 250), ("250ms", 250), ("2s", 2000), ("2 S", 2000), ("1m", 60_000), ("1h", 3_600_000)]
    {
        let settings = read(&[], &[ENDPOINT, ("TIMEOUT", text), ("OTEL_METRIC_EXPORT_INTERVAL", text)]).unwrap();
        let metrics = settings.own_metrics.unwrap();
        assert_eq!([metrics.interval, metrics.destination.timeout], [Duration::from_millis(millis); 2], "{text}");
        assert!(settings.warnings.is_empty());
    }
    assert!(traces(&[ENDPOINT, ("TIMEOUT", "0")]).timeout > Duration::from_secs(1 << 30));
}

#[test]
fn grpc_without_a_scheme_has_tls_unless_it_is_told_otherwise_and_a_scheme_decides() {
    for (endpoint, insecure, scheme) in [
        ("collector:4317", "", "https"),
        ("collector:4317", "yes", "https"),
        ("collector:4317", "TRUE", "http"),
        ("https://collector:4317", "true", "https"),
        ("http://collector:4317", "false", "http"),
    ] {
        let url = traces(&[("ENDPOINT", endpoint), ("PROTOCOL", "grpc"), ("INSECURE", insecure)]).url;
        assert_eq!((url.scheme_str(), url.port_u16()), (Some(scheme), Some(4317)), "{endpoint} {insecure}");
    }
}

#[test]
fn a_value_that_is_safe_to_ignore_is_a_warning_and_the_data_goes_on() {
    for (name, value) in [
        ("PROTOCOL", "smoke-signals"),
        ("PROTOCOL", "http/json"),
        ("COMPRESSION", "zstd"),
        ("TIMEOUT", "-1"),
        ("INSECURE", "maybe"),
        ("CERTIFICATE", "/for-a-plain-endpoint.pem"),
        ("METRICS_TEMPORALITY_PREFERENCE", "sometimes"),
        ("METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "base2_exponential_bucket_histogram"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_METRIC_EXPORT_TIMEOUT", "soon"),
        ("OTEL_SDK_DISABLED", "1"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=b,c"),
    ] {
        let settings = read(&[], &[ENDPOINT, (name, value)]).unwrap();
        assert_warns_of(&settings, name);
        assert_eq!(settings.warnings.len(), 1);
        assert_eq!(settings.own_metrics.unwrap().destination.protocol, Protocol::HttpProtobuf);
    }
}

#[test]
fn a_value_that_decides_where_or_how_safely_holds_back_its_signal_alone() {
    for (name, value) in [
        ("TRACES_ENDPOINT", "collector:4318"),
        ("TRACES_ENDPOINT", "https://user:secret@collector"),
        ("TRACES_ENDPOINT", "http://localhost:4318/v1/traces"),
        ("TRACES_ENDPOINT", "https://collector:4318x"),
        ("TRACES_ENDPOINT", "http://collector:99999"),
        ("TRACES_HEADERS", "X-Scope-OrgID: secret"),
        ("TRACES_CERTIFICATE", "/missing.pem"),
        ("TRACES_CLIENT_KEY", "/lone.key"),
        ("TRACES_HEADERS", "x-tenant=secret%0A%0Dmore"),
    ] {
        let settings = read(&["--relay-http", "4318"], &[("ENDPOINT", "https://collector"), (name, value)]).unwrap();
        assert_warns_of(&settings, name);
        assert_eq!(Vec::from_iter(settings.destinations.into_keys()), [Signal::Metrics, Signal::Logs], "{name}");
        assert!(!settings.warnings.iter().any(|warning| warning.contains("secret")));
    }
}

#[test]
fn headers_for_an_endpoint_that_the_flag_replaces_are_a_warning() {
    let variables = [("TRACES_ENDPOINT", "https://vendor"), ("TRACES_HEADERS", "api-key=secret")];
    assert!(read(&[], &variables).unwrap().warnings.is_empty());
    assert_warns_of(&read(&["--otlp-endpoint", "http://collector"], &variables).unwrap(), "TRACES_HEADERS");
}

#[test]
fn a_bad_flag_is_an_error() {
    assert!(read(&["--otlp-endpoint", "collector:4318"], &[]).is_err());
    assert!(read(&["--otlp-header", "no-equals-sign"], &[ENDPOINT]).is_err());
    assert!(read(&["--relay-http", "4318"], &[]).is_err());
}

#[test]
fn own_data_goes_only_where_otlp_is_among_the_exporters() {
    let with = |exporters| read(&[], &[ENDPOINT, ("OTEL_METRICS_EXPORTER", exporters)]).unwrap();
    assert!(with("console, OTLP").own_metrics.is_some());
    assert!(with("none").own_metrics.is_none() && with("none").warnings.is_empty());
    assert!(with("prometheus").own_metrics.is_none());
    assert_warns_of(&with("prometheus"), "OTEL_METRICS_EXPORTER");
}

#[test]
fn the_proxy_is_chosen_as_the_collector_chooses_it() {
    let route = |url: &str, protocol: Protocol, set: &[(&str, &str)]| {
        let lookup = |name: &str| set.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).into());
        let route = proxy::route(&Variables::new(&lookup), &url.parse().unwrap(), protocol, &mut Default::default());
        route.map_or_else(|unusable| unusable.name, |route| format!("{route:?}"))
    };
    let both = [("http_proxy", "plain:1"), ("HTTPS_PROXY", "http://secure:2"), ("NO_PROXY", ".svc, 10.0.0.0/8")];
    assert!(route("http://collector", Protocol::HttpProtobuf, &both).starts_with("Forwarded { proxy: http://plain:1"));
    assert!(
        route("https://collector", Protocol::HttpProtobuf, &both).starts_with("Tunnelled { proxy: http://secure:2")
    );
    assert!(route("http://collector", Protocol::Grpc, &both).starts_with("Tunnelled { proxy: http://secure:2"));
    for url in ["http://collector.ops.svc", "https://10.1.2.3", "http://localhost:4318", "http://[::1]"] {
        assert_eq!(route(url, Protocol::HttpProtobuf, &both), "Direct", "{url}");
    }
    for (url, exceptions, is_direct) in [
        ("http://10.1.2.3:4318", "*", true),
        ("http://collector:4318", "other, collector:4318", true),
        ("http://collector", "collector:80", true),
        ("http://[fd00::1]:4318", "[fd00::1]:4318", true),
        ("http://[fd00::1]:4318", "fd00::1", true),
        ("http://collector:4318", "collector:4317", false),
    ] {
        let route = route(url, Protocol::HttpProtobuf, &[("HTTP_PROXY", "proxy:1"), ("NO_PROXY", exceptions)]);
        assert_eq!(route == "Direct", is_direct, "{url} with {exceptions}");
    }
    for proxy in ["socks5://proxy", "http://proxy:99999"] {
        assert_eq!(route("https://collector", Protocol::Grpc, &[("HTTPS_PROXY", proxy)]), "HTTPS_PROXY");
    }
}
