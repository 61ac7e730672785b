//! A strict reader of the Prometheus text formats.

use std::collections::{BTreeMap, BTreeSet};

pub const GC_CPU: &str = "jvm_gc_cpu_time_seconds_total";
pub const PROCESS_CPU: &str = "process_cpu_seconds_total";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Scrape {
    pub samples: BTreeMap<Series, f64>,
}

impl Scrape {
    /// Panics on a malformed line or a repeated series.
    pub fn parse(text: &str) -> Scrape {
        let mut samples = BTreeMap::new();
        for line in text.split('\n').filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (series, value) = parse_sample(line).unwrap_or_else(|| panic!("malformed sample: {line:?}"));
            assert!(samples.insert(series, value).is_none(), "repeated series: {line:?}");
        }
        Scrape { samples }
    }

    /// The samples that have this label.
    pub fn with(&self, key: &str, value: &str) -> Scrape {
        let kept = self.samples.iter().filter(|(series, _)| series.labels.get(key).is_some_and(|found| found == value));
        Scrape { samples: kept.map(|(series, value)| (series.clone(), *value)).collect() }
    }

    /// The samples about one process.
    pub fn of(&self, pid: u32) -> Scrape {
        self.with("pid", &pid.to_string())
    }

    /// The value of the only series with this name, if there is one.
    #[track_caller]
    pub fn find(&self, name: &str) -> Option<f64> {
        assert!(self.count(name) <= 1, "more than one series is named {name}");
        self.named(name).next().map(|(_, value)| *value)
    }

    #[track_caller]
    pub fn value(&self, name: &str) -> f64 {
        let Some(value) = self.find(name) else { panic!("no series is named {name}") };
        value
    }

    /// The sum of the series with this name. It is NaN if there are none, so that no bound or equality holds for a
    /// missing series, while a wait goes on until the series comes.
    pub fn sum(&self, name: &str) -> f64 {
        if self.has(name) { self.sum_or_zero(name) } else { f64::NAN }
    }

    /// Like `sum`, for series that are absent while there is nothing to count.
    pub fn sum_or_zero(&self, name: &str) -> f64 {
        self.named(name).map(|(_, value)| value).sum()
    }

    pub fn count(&self, name: &str) -> usize {
        self.named(name).count()
    }

    pub fn has(&self, name: &str) -> bool {
        self.count(name) > 0
    }

    /// The distinct values of a label, sorted.
    pub fn labels(&self, name: &str, key: &str) -> Vec<&str> {
        let values = self.named(name).filter_map(|(series, _)| series.labels.get(key)).map(String::as_str);
        values.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Every process that some series is about, sorted.
    pub fn pids(&self) -> Vec<u32> {
        let pids = self.samples.keys().filter_map(|series| series.labels.get("pid")).map(|pid| pid.parse().unwrap());
        pids.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn is_up(&self, source: &str) -> bool {
        self.with("source", source).find("jvmtap_source_up") == Some(1.0)
    }

    /// Whether a source gives this reason for its trouble.
    pub fn has_problem(&self, source: &str, reason: &str) -> bool {
        self.with("source", source).with("reason", reason).find("jvmtap_source_problem_info") == Some(1.0)
    }

    pub fn gc_cpu_source(&self) -> Option<&str> {
        let sources = self.labels("jvmtap_gc_cpu_source_info", "source");
        assert!(sources.len() <= 1, "GC CPU has several sources: {sources:?}");
        sources.first().copied()
    }

    /// Checks that no counter in both scrapes is lower in this one.
    pub(super) fn assert_no_fall_since(&self, earlier: &Scrape) {
        for (series, now) in &self.samples {
            let is_counter = ["_total", "_count", "_sum", "_bucket"].iter().any(|end| series.name.ends_with(end));
            if let Some(before) = earlier.samples.get(series).filter(|_| is_counter) {
                assert!(now >= before, "{series:?} fell from {before} to {now}");
            }
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = (&Series, &f64)> {
        self.samples.iter().filter(move |(series, _)| series.name == name)
    }
}

fn parse_sample(line: &str) -> Option<(Series, f64)> {
    let (name, mut rest) = parse_name(line)?;
    let mut labels = BTreeMap::new();
    if let Some(list) = rest.strip_prefix('{') {
        rest = list;
        while !rest.starts_with('}') {
            let (key, after_key) = parse_name(if labels.is_empty() { rest } else { rest.strip_prefix(',')? })?;
            let (value, after_value) = parse_quoted(after_key.strip_prefix("=\"")?)?;
            if labels.insert(key, value).is_some() {
                return None;
            }
            rest = after_value;
        }
        rest = &rest[1..];
    }
    Some((Series { name, labels }, rest.strip_prefix(' ')?.parse().ok()?))
}

fn parse_name(text: &str) -> Option<(String, &str)> {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | ':'))?);
    (!name.is_empty()).then(|| (name.to_owned(), rest))
}

/// Reads up to the closing quote, and returns the text and what follows it.
fn parse_quoted(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => value.push(match characters.next()? {
                'n' => '\n',
                escaped @ ('"' | '\\') => escaped,
                _ => return None,
            }),
            other => value.push(other),
        }
    }
}
