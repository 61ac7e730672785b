//! A card's sources. A fault is shown with its remedy; what was chosen or will pass is folded away.

use maud::{Markup, html};

use super::parts::with_code;
use crate::model::status::Status;
use crate::problem::Problem;
use crate::view::Overview;

pub fn sources(view: &Overview) -> Markup {
    let (expected, faults): (Vec<_>, Vec<_>) =
        view.problems().into_iter().partition(|(_, problem)| problem.reason.is_expected());
    html! {
        @for (sources, problem) in &faults { (explanation(sources, problem)) }
        details {
            summary {
                "Sources"
                @for (source, status) in &view.jvm.sources {
                    " " span class={ "source " (class(status)) } { (source.name()) " " (word(status)) }
                }
            }
            @for (sources, problem) in &expected { (explanation(sources, problem)) }
            @if let Some(note) = view.budget_note() { p.budget { b { "jmx: " } (note) "." } }
            @if let Some(pid) = view.jvm.identity.pid() {
                p.quiet { code { "jvmtap doctor " (pid) } " says what each source gives." }
            }
        }
    }
}

fn explanation(sources: &str, problem: &Problem) -> Markup {
    html! {
        p data-key=(sources) {
            b { (sources) ": " } (with_code(&problem.cause())) ". " span.quiet { (with_code(problem.reason.remedy())) }
        }
    }
}

fn word(status: &Status) -> &'static str {
    match status {
        Status::Up => "up",
        Status::Limited(_) => "limited",
        Status::Down(_) if status.is_starting() => "starting",
        Status::Down(problem) if problem.reason.is_expected() => "off",
        Status::Down(_) => "down",
    }
}

fn class(status: &Status) -> &'static str {
    status.problem().map_or("up", |problem| if problem.reason.is_expected() { "off" } else { "down" })
}
