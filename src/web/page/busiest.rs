//! A card's lists of the pools and threads that use most CPU, and of the pools that allocate most.

use maud::{Markup, html};

use super::parts;
use crate::model::Nanos;
use crate::text::Text;
use crate::view::{Overview, figures};

const ROWS: usize = 6;

pub fn lists(view: &Overview) -> Markup {
    let (cpu, allocation) = (view.busiest().cpu.as_deref(), view.busiest().allocation.as_deref());
    let cores = |cores| figures::cores(Some(cores));
    html! {
        div.lists {
            (list("Pools by cores", cpu.map(|cpu| (cpu.length, &cpu.pools[..])), cores))
            (list("Threads by cores", cpu.map(|cpu| (cpu.length, &cpu.threads[..])), cores))
            (list("Pools by allocation", allocation.map(|it| (it.length, &it.pools[..])), figures::bytes_per_second))
        }
    }
}

/// `measured` is the time that the rates are over, and the rates, greatest first.
fn list(title: &str, measured: Option<(Nanos, &[(Text, f64)])>, format: impl Fn(f64) -> String) -> Markup {
    html! {
        section {
            h3 { (title) @if let Some((length, _)) = measured { ", " (figures::window(length)) } }
            @match measured {
                None => p.quiet { "Not known: it takes two readings of the threads." },
                Some((_, [])) => p.quiet { "None was busy." },
                Some((_, rates @ [(_, most), ..])) => table aria-label=(title) {
                    tbody {
                        @for (name, rate) in rates.iter().take(ROWS) {
                            tr data-key=(name) {
                                th scope="row" { (figures::name(name)) (parts::bar(*rate, *most)) }
                                td { (format(*rate)) }
                            }
                        }
                    }
                },
            }
        }
    }
}
