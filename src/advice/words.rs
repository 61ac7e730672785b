//! The sentences and cells that `jvmtap advise` and the status page share.

use super::container::as_quantity;
use crate::model::advice::{Advice, Estimate, NoForecast, Summary};
use crate::model::seconds;
use crate::size::for_people;

pub const FORECAST_TITLE: &str = "Estimated GC CPU at other heap sizes, for the same load";
pub const FORECAST_HEADINGS: [&str; 5] = ["heap", "GC cores", "likely range", "flags", "memory limit"];

pub struct Row {
    /// Under [`FORECAST_HEADINGS`].
    pub cells: [String; 5],
    pub caveat: Option<&'static str>,
}

/// What the advice rests on.
pub fn measured(summary: &Summary) -> String {
    let mut text = format!(
        "{} with a maximum heap of {}, watched for {}. GC used {} of {} cores.",
        summary.collector.name(),
        for_people(summary.max_heap_bytes as f64),
        roughly(seconds(summary.watched)),
        cores(summary.gc_cores),
        cores(summary.cores),
    );
    if summary.committed_bytes < summary.max_heap_bytes / 10 * 8 {
        let committed = for_people(summary.committed_bytes as f64);
        text += &format!(" The heap has grown to only {committed}, so a higher -Xmx changes nothing.");
    }
    if let Some(live) = summary.live_bytes {
        let bound = if summary.live_is_upper_bound { "at most " } else { "" };
        text += &format!(" Live data is {bound}{}.", for_people(live as f64));
    }
    if let Some(rate) = summary.allocated_bytes_per_second {
        text += &format!(" It allocates {} a second.", for_people(rate));
    }
    text
}

/// What it means that there are no findings.
pub fn no_findings(advice: &Advice) -> &'static str {
    match (&advice.summary, &advice.forecast) {
        (None, _) => "It is too early to say what to change.",
        (Some(summary), _) if summary.is_costly() => "GC is costly, for no cause seen here. Try `jvmtap allocations`.",
        (Some(_), Err(NoForecast::TooFewCollections)) => "No finding, but there is too little evidence to be sure.",
        (Some(_), Err(_)) => "No finding.",
        (Some(_), Ok(_)) => "Nothing to change.",
    }
}

/// The estimates, with the present heap in its place among them.
pub fn forecast_rows(summary: &Summary, estimates: &[Estimate]) -> Vec<Row> {
    let row = |estimate: &Estimate| {
        let heap = for_people(estimate.max_heap_bytes as f64);
        let cells = match estimate.outcome.range() {
            Some(range) => [
                heap,
                cores(range.expected),
                format!("{} to {}", cores(range.low), cores(range.high)),
                estimate.flags.clone(),
                as_quantity(estimate.container_limit_bytes),
            ],
            None => [heap, "–".to_owned(), String::new(), String::new(), String::new()],
        };
        Row { cells, caveat: estimate.outcome.caveat() }
    };
    let (heap, gc) = (for_people(summary.max_heap_bytes as f64), cores(summary.gc_cores));
    let now = Row { cells: [heap, gc, "now, measured".to_owned(), String::new(), String::new()], caveat: None };
    let mut rows: Vec<Row> = estimates.iter().map(row).collect();
    rows.insert(estimates.partition_point(|estimate| estimate.max_heap_bytes < summary.max_heap_bytes), now);
    rows
}

/// With a fourth decimal where three would leave one digit.
pub fn cores(cores: f64) -> String {
    if cores < 0.01 { format!("{cores:.4}") } else { format!("{cores:.3}") }
}

/// A time in one unit, since no more is known of it.
pub fn roughly(seconds: f64) -> String {
    const DAY: f64 = 86_400.0;
    if seconds > 365.0 * DAY {
        return "over a year".to_owned();
    }
    let units = [(DAY, "days"), (3_600.0, "hours"), (60.0, "minutes")];
    let (length, name) = units.into_iter().find(|(length, _)| seconds >= 2.0 * length).unwrap_or((1.0, "s"));
    format!("{} {name}", (seconds / length).round().max(1.0))
}
