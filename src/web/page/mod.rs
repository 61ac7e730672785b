//! The status page. It needs no other file, and every word from a target goes through maud's escaping.

mod chart;

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use crate::model::status::Status;
use crate::model::{Nanos, SECOND};
use crate::observer::Fleet;
use crate::text::Text;
use crate::view::{self, COMPONENT_NAMES, Overview};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("refresh.js");
const RECENT: Nanos = 60 * SECOND;
const STEP_SECONDS: usize = 3;

/// Lets only the page's own script run, whatever else might get into it.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'"
    )
});

pub fn render(fleet: &Fleet) -> String {
    let jvms = Overview::of_all(fleet, RECENT, STEP_SECONDS);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "jvmtap" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "jvmtap" }
                    span.quiet { (env!("CARGO_PKG_VERSION")) }
                    span #stale.notice hidden { "jvmtap does not answer; these figures are old" }
                    a href="metrics" { "metrics" }
                }
                main {
                    @for jvm in &jvms { (card(jvm)) }
                    @if jvms.is_empty() {
                        article {
                            h2 { "No JVM found yet" }
                            p { "jvmtap keeps looking. It must share the JVM's pid namespace, and " code { "--pid" } " or " code { "--match" }
                                " must fit. " code { "jvmtap doctor" } " shows what it can see." }
                        }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn card(view: &Overview) -> Markup {
    let jvm = &view.jvm;
    let heap = view.heap_age_seconds().map_or("Heap".to_owned(), |age| format!("Heap, {age} s ago"));
    let figures = [
        ("CPU, cores", view.cores()),
        ("Time paused", view.paused()),
        ("Pauses", view.pauses()),
        (heap.as_str(), view.heap()),
    ];
    html! {
        article {
            div.title {
                h2 { (jvm.identity.name) }
                span.quiet { "pid " (view.pid()) @if let Some(runtime) = &jvm.runtime { " · Java " (runtime.version) } }
                @for notice in view.notices() { span.notice { (notice) } }
            }
            dl {
                div.headline { dt { "GC share of CPU, last minute" } dd { (view.gc_share()) } }
                @for (name, value) in figures { div { dt { (name) } dd { (value) } } }
            }
            div.columns {
                section {
                    h3 { "CPU by component, in cores" }
                    (chart::components(&view.series, jvm.taken_at))
                    ul.legend {
                        @for (part, (name, cores)) in COMPONENT_NAMES.iter().zip(view.component_cores()).enumerate() {
                            li { i class={ "part" (part) } {} (name) " " b { (cores) } }
                        }
                    }
                }
                section { h3 { "Time in GC pauses" } (chart::pauses(&view.series, jvm.taken_at)) }
                (busiest("Busiest pools now, in cores", view.pools()))
                (busiest("Busiest threads now, in cores", view.threads()))
            }
            footer {
                ul.sources {
                    @for (source, status) in &jvm.sources { li class=(mood(status)) { (source.name()) " " (if status.is_up() { "up" } else { "down" }) } }
                }
                @for (sources, problem) in view.problems() {
                    p { b { (sources) ": " } (with_code(&problem.cause())) ". " span.quiet { (with_code(problem.reason.remedy())) } }
                }
            }
        }
    }
}

fn mood(status: &Status) -> &'static str {
    status.problem().map_or("up", |problem| if problem.reason.is_expected() { "off" } else { "down" })
}

fn with_code(text: &str) -> Markup {
    html! { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn busiest(title: &str, rates: &[(Text, f64)]) -> Markup {
    let most = rates.first().map_or(1.0, |(_, cores)| *cores);
    html! {
        section {
            h3 { (title) }
            @if rates.is_empty() { p.quiet { "None was busy between the last two scans." } }
            table {
                @for (name, cores) in rates.iter().take(6) {
                    tr {
                        td title=(name) { (name) }
                        td.bar { span style=(format!("width:{:.0}%", cores / most * 100.0)) {} }
                        td.number { (view::cores(Some(*cores))) }
                    }
                }
            }
        }
    }
}
