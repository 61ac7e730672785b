//! The advice for a terminal.

use std::fmt::{self, Write};

use crate::advice::words::{self, FORECAST_HEADINGS};
use crate::model::advice::{Advice, Estimate, Summary};
use crate::model::snapshot::Snapshot;

/// The width at which sentences are broken.
const COLUMNS: usize = 80;

pub fn report(jvm: &Snapshot, advice: &Advice) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let pid = jvm.identity.pid().map_or(String::new(), |pid| format!(" (pid {pid})"));
    writeln!(out, "{}{pid}", jvm.identity.name)?;
    if let Some(summary) = &advice.summary {
        writeln!(out, "{}", paragraph("  ", &words::measured(summary)))?;
    }
    if advice.findings.is_empty() {
        writeln!(out, "\n{}", words::no_findings(advice))?;
    }
    for finding in &advice.findings {
        writeln!(out, "\n{} [{}]", finding.code.title(), finding.code.name())?;
        writeln!(out, "{}\n{}", paragraph("  ", &finding.evidence), paragraph("  Do: ", &finding.action))?;
    }
    match (&advice.forecast, &advice.summary) {
        (Ok(estimates), Some(summary)) => table(&mut out, summary, estimates)?,
        (Err(reason), _) => writeln!(out, "\nNo forecast\n{}", paragraph("  ", reason.explanation()))?,
        (Ok(_), None) => {}
    }
    Ok(out)
}

fn table(out: &mut String, summary: &Summary, estimates: &[Estimate]) -> fmt::Result {
    let rows = words::forecast_rows(summary, estimates);
    let headings = FORECAST_HEADINGS.map(str::to_owned);
    let lines = || [&headings].into_iter().chain(rows.iter().map(|row| &row.cells));
    let [heap, cores, range, flags, limit] =
        std::array::from_fn(|column| lines().map(|cells| cells[column].chars().count()).max().unwrap_or(0));
    writeln!(out, "\n{}", words::FORECAST_TITLE)?;
    for [a, b, c, d, e] in lines() {
        writeln!(out, "{}", format!("  {a:>heap$}  {b:>cores$}  {c:<range$}  {d:<flags$}  {e:>limit$}").trim_end())?;
    }
    for row in &rows {
        if let Some(caveat) = row.caveat {
            writeln!(out, "  At {}: {caveat}.", row.cells[0])?;
        }
    }
    Ok(())
}

/// `text` after `lead`, with its later lines indented alike. A flag is never broken.
fn paragraph(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(COLUMNS).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options.break_words(false).initial_indent(lead).subsequent_indent(&indent))
}
