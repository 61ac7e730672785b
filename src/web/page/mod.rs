//! The status page: a summary of all JVMs, and then a card for each. It needs no other file, and every word from a
//! target goes through maud's escaping.
//!
//! `patch.js` refreshes the page in place. It pairs old and new elements by `id` or `data-key`, and else by tag, class
//! and order, so give a key to any element that can come, go or move among others like it.

mod advice;
mod busiest;
mod card;
mod chart;
mod charts;
mod deadlocks;
mod incidents;
mod parts;
mod resident;
mod routes;
mod sources;
mod summary;
#[cfg(test)]
mod tests;
mod waiting;

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use crate::incident::report::Incident;
use crate::model::{Nanos, SECOND};
use crate::view::Overview;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str =
    concat!(include_str!("patch.js"), include_str!("place.js"), include_str!("notices.js"), include_str!("refresh.js"));
/// The time that the headline figures are over.
pub const RECENT: Nanos = 60 * SECOND;
pub const STEPS_PER_BAR: usize = 3;

/// Lets only the page's own script run, whatever else might get into it.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'"
    )
});

/// How far the search for JVMs has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// Some JVMs may be missing, so a page that is open keeps what it shows.
    Starting,
    FoundNone,
    FoundSome,
}

pub fn render(jvms: &[Overview], incidents: &[Arc<Incident>], search: Search) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "jvmtap" }
                style { (PreEscaped(STYLE)) (PreEscaped(incidents::STYLE)) }
            }
            body {
                (header())
                main data-starting[search == Search::Starting] {
                    @if jvms.is_empty() {
                        (no_jvm(search))
                        (incidents::incidents(incidents))
                    } @else {
                        (deadlocks::alerts(jvms))
                        (summary::summary(jvms))
                        (incidents::incidents(incidents))
                        div #cards data-keeps-order { @for jvm in jvms { (card::card(jvm)) } }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

/// Stays in view, with the warnings that the script shows when figures are old.
fn header() -> Markup {
    html! {
        header {
            nav {
                h1 { "jvmtap" }
                span.quiet { (env!("CARGO_PKG_VERSION")) }
                a href="#" { "Summary" }
                a href="metrics" { "Metrics" }
            }
            p #stale hidden { b role="alert" {} " These figures are " span {} " old." }
            div.floating {
                p #held hidden { "The selected figures are not refreshed, and are up to " span {} " old." }
                p #new-notices role="alert" {}
            }
        }
    }
}

fn no_jvm(search: Search) -> Markup {
    html! {
        section #empty .panel {
            @if search == Search::Starting {
                h2 { "Looking for JVMs" }
            } @else if search == Search::FoundSome {
                h2 { "No JVM is running" }
                p { "Those that jvmtap watched have exited. It keeps looking." }
            } @else {
                h2 { "No JVM found yet" }
                p {
                    "jvmtap keeps looking. It must share the JVM's pid namespace, and " code { "--pid" } " or "
                    code { "--match" } " must fit. " code { "jvmtap doctor" } " shows what it can see."
                }
            }
        }
    }
}
