//! Reads OpenTelemetry's variables as its specification and the Java agent do. A value that cannot be used is a warning.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use crate::otlp::Signal;
use crate::text::key_value_list;

/// Stands for a timeout of 0, which means none.
const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GivenBy {
    /// One of jvmtap's own settings.
    Flag,
    Variable,
    /// An exporter's variable for one signal, such as `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT`.
    SignalVariable,
}

/// A value, and the flag or variable that it came from.
#[derive(Clone)]
pub struct Given {
    pub by: GivenBy,
    pub name: String,
    pub value: String,
}

impl Given {
    pub fn by_flag(name: &str, value: impl Display) -> Self {
        Self { by: GivenBy::Flag, name: name.to_owned(), value: value.to_string() }
    }

    pub fn unusable(&self, cause: impl Display) -> Unusable {
        Unusable { by: self.by, name: self.name.clone(), cause: format!("{cause:#}") }
    }
}

/// The flag or variable that keeps a signal from being sent.
pub struct Unusable {
    pub by: GivenBy,
    pub name: String,
    pub cause: String,
}

pub struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// A set, since a common variable is read once for each signal.
    warnings: RefCell<BTreeSet<String>>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, warnings: RefCell::default() }
    }

    pub fn warn(&self, warning: String) {
        self.warnings.borrow_mut().insert(warning);
    }

    pub fn into_warnings(self) -> BTreeSet<String> {
        self.warnings.into_inner()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<Given> {
        let value = (self.lookup)(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Given { by: GivenBy::Variable, name: name.to_owned(), value })
    }

    /// The exporter's variables with this ending that are set: the signal's own, and then the common one.
    pub fn of_exporter(&self, signal: Signal, suffix: &str) -> impl Iterator<Item = Given> {
        self.of_signal(signal, suffix).into_iter().chain(self.get(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
    }

    pub fn of_signal(&self, signal: Signal, suffix: &str) -> Option<Given> {
        let given = self.get(&format!("OTEL_EXPORTER_OTLP_{}_{suffix}", signal.name().to_uppercase()))?;
        Some(Given { by: GivenBy::SignalVariable, ..given })
    }

    /// The first of `candidates` that `parse` takes, in lower case. Each one before it is a warning.
    pub fn first_usable<T>(
        &self,
        candidates: impl IntoIterator<Item = Given>,
        remedy: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        candidates.into_iter().find_map(|Given { name, value, .. }| {
            let parsed = parse(&value.to_lowercase());
            if parsed.is_none() {
                self.warn(format!("{name} is {value:?}, and is ignored; use {remedy}"));
            }
            parsed
        })
    }

    pub fn is_true(&self, candidates: impl IntoIterator<Item = Given>) -> bool {
        self.first_usable(candidates, "true or false", |value| value.parse().ok()).unwrap_or(false)
    }

    /// A list of `key=value`. The warning repeats no part of it, which is often a secret.
    pub fn pairs(&self, list: &Given) -> Vec<(String, String)> {
        if !is_list_of_pairs(&list.value) {
            self.warn(format!("an entry of {} has no \"=\", and is ignored; write key=value,key=value", list.name));
        }
        key_value_list(&list.value).collect()
    }

    pub fn timeout(&self, candidates: impl IntoIterator<Item = Given>) -> Option<Duration> {
        let timeout = self.first_usable(candidates, "milliseconds, a time such as 10s, or 0 for no limit", duration);
        timeout.map(|timeout| if timeout.is_zero() { FOREVER } else { timeout })
    }
}

pub fn is_list_of_pairs(text: &str) -> bool {
    text.split(',').all(|entry| entry.trim().is_empty() || entry.contains('='))
}

/// Milliseconds, or a number with a unit.
pub fn duration(text: &str) -> Option<Duration> {
    let duration = text.parse().map(Duration::from_millis).ok().or_else(|| humantime::parse_duration(text).ok());
    duration.map(|duration| duration.min(FOREVER))
}
