//! What is sent over OTLP, and where: jvmtap's own settings first, then OpenTelemetry's standard variables.
//!
//! A bad setting of jvmtap's stops the start. The variables are often injected for a whole pod, so a bad one is a
//! warning. If it decides where data goes or how safely, that data is not sent.

mod destination;
mod proxy;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{anyhow, ensure};

use self::variables::{GivenBy, Unusable, Variables};
use super::Settings;
use crate::export::otlp::Temporality;
use crate::otlp::{Destination, Signal};

pub struct OtlpSettings {
    pub destinations: BTreeMap<Signal, Destination>,
    /// Where jvmtap's own spans go, if it is to send any.
    pub own_spans: Option<Destination>,
    pub own_metrics: Option<MetricSettings>,
    pub resource_attributes: Vec<(String, String)>,
    pub warnings: BTreeSet<String>,
}

pub struct MetricSettings {
    pub destination: Destination,
    pub interval: Duration,
    pub temporality: Temporality,
}

impl OtlpSettings {
    pub fn read(settings: &Settings, lookup: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let variables = Variables::new(lookup);
        let (mut destinations, mut has_endpoint) = (BTreeMap::new(), false);
        for signal in Signal::ALL {
            let Some(endpoint) = destination::endpoint(settings, &variables, signal) else { continue };
            has_endpoint = true;
            match destination::read(settings, &variables, signal, &endpoint) {
                Ok(destination) => _ = destinations.insert(signal, destination),
                Err(Unusable { by: GivenBy::Flag, name, cause }) => return Err(anyhow!("{name}: {cause}")),
                Err(Unusable { name, cause, .. }) => {
                    variables.warn(format!("no {} are sent, because {name} cannot be used: {cause}", signal.name()));
                }
            }
        }
        ensure!(
            has_endpoint || !settings.relays(),
            "the relay needs a collector; set --otlp-endpoint or OTEL_EXPORTER_OTLP_ENDPOINT"
        );
        let own = |signal: Signal| destinations.get(&signal).filter(|_| sends_own(&variables, signal)).cloned();
        Ok(Self {
            own_spans: own(Signal::Traces),
            own_metrics: own(Signal::Metrics)
                .map(|destination| MetricSettings::read(settings, &variables, destination)),
            destinations,
            resource_attributes: variables
                .get("OTEL_RESOURCE_ATTRIBUTES")
                .map_or_else(Vec::new, |list| variables.pairs(&list)),
            warnings: variables.into_warnings(),
        })
    }
}

impl MetricSettings {
    fn read(settings: &Settings, variables: &Variables<'_>, mut destination: Destination) -> Self {
        let positive = |text: &str| variables::duration(text).filter(|interval| !interval.is_zero());
        let interval = variables.get("OTEL_METRIC_EXPORT_INTERVAL");
        let interval = variables.first_usable(interval, "milliseconds or a time such as 30s, above 0", positive);
        if let Some(timeout) = variables.timeout(variables.get("OTEL_METRIC_EXPORT_TIMEOUT")) {
            destination.timeout = destination.timeout.min(timeout);
        }
        let preference = variables.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE");
        let temporality =
            variables.first_usable(preference, "cumulative, delta or lowmemory", |name| name.parse().ok());
        let aggregation = variables.get("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION");
        let explicit = "explicit_bucket_histogram";
        variables.first_usable(aggregation, explicit, |name| (name == explicit).then_some(()));
        Self {
            destination,
            interval: interval.unwrap_or(settings.interval),
            temporality: temporality.unwrap_or_default(),
        }
    }
}

/// Whether jvmtap is to send data of its own for the signal.
fn sends_own(variables: &Variables<'_>, signal: Signal) -> bool {
    if variables.is_true(variables.get("OTEL_SDK_DISABLED")) {
        return false;
    }
    let Some(exporters) = variables.get(&format!("OTEL_{}_EXPORTER", signal.name().to_uppercase())) else {
        return true;
    };
    let lists = |wanted: &str| exporters.value.split(',').any(|name| name.trim().eq_ignore_ascii_case(wanted));
    if !lists("otlp") && !lists("none") {
        let (name, signal) = (&exporters.name, signal.name());
        variables
            .warn(format!("jvmtap sends no {signal} of its own, because {name} does not list otlp, its only exporter"));
    }
    lists("otlp")
}
