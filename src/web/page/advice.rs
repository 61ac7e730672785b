//! A card's advice: what to change, and what GC would cost at other heap sizes.

use maud::{Markup, html};

use super::parts::with_code;
use crate::advice::words::{self, FORECAST_HEADINGS, FORECAST_TITLE};
use crate::model::advice::{Estimate, Finding, Summary};
use crate::view::Overview;

pub fn advice(view: &Overview) -> Markup {
    let Some(advice) = &view.jvm.advice else { return html! {} };
    html! {
        section.advice aria-label="Advice" {
            div {
                h3 { "Advice" }
                @if advice.findings.is_empty() { p.verdict { (with_code(words::no_findings(advice))) } }
                @for one in &advice.findings { (finding(one)) }
                @if let Some(summary) = &advice.summary { p.quiet { (words::measured(summary)) } }
            }
            div {
                h3 { (FORECAST_TITLE) }
                @match (&advice.forecast, &advice.summary) {
                    (Ok(estimates), Some(summary)) => (forecast(summary, estimates)),
                    (Err(reason), _) => p.quiet { (with_code(reason.explanation())) },
                    (Ok(_), None) => {}
                }
            }
        }
    }
}

/// The most urgent finding, for the JVM's row in the summary.
pub fn headline(view: &Overview) -> Markup {
    let findings = view.jvm.advice.as_ref().map_or(&[][..], |advice| &advice.findings);
    html! {
        @if let [first, others @ ..] = findings {
            " " span.notice.finding { (first.code.title()) @if !others.is_empty() { ", and " (others.len()) " more" } }
        }
    }
}

fn finding(finding: &Finding) -> Markup {
    html! {
        div.finding data-key=(finding.code.name()) {
            p { b { (finding.code.title()) "." } " " (finding.evidence) }
            p { (with_code(&finding.action)) }
        }
    }
}

fn forecast(summary: &Summary, estimates: &[Estimate]) -> Markup {
    let rows = words::forecast_rows(summary, estimates);
    html! {
        table aria-label=(FORECAST_TITLE) {
            thead { tr { @for heading in FORECAST_HEADINGS { th scope="col" { (heading) } } } }
            tbody {
                @for row in &rows {
                    @let [heap, cores, range, flags, limit] = &row.cells;
                    tr data-key=(heap) { th scope="row" { (heap) } td { (cores) } td { (range) } td { code { (flags) } } td { (limit) } }
                }
            }
        }
        @for row in &rows {
            @if let Some(caveat) = row.caveat { p.quiet { "At " (row.cells[0]) ": " (caveat) "." } }
        }
    }
}
