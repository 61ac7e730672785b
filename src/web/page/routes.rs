//! A card's table of what each route costs.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::parts;
use crate::model::routes::{RouteCost, RouteReport, Withheld};
use crate::view::{Overview, figures};

const ROWS: usize = 10;
const NOTABLE_UNATTRIBUTED_SHARE: f64 = 0.2;

/// Nothing until the relay has had a request's span.
pub fn routes(view: &Overview) -> Markup {
    let Some(report) = &view.jvm.routes else { return html! {} };
    let Some((unattributed, routes)) = report.routes.split_last() else { return html! {} };
    html! {
        section.routes data-key="routes" {
            h3 { "Routes by allocation" @if report.recent_length > 0 { ", " (figures::window(report.recent_length)) } }
            table aria-label="Routes" {
                thead {
                    tr { @for name in ["Route", "Requests/s", "Bytes a request", "Share", "CPU cores", "GC cores"] {
                        th scope="col" { (name) }
                    } }
                }
                tbody { @for route in routes.iter().take(ROWS).chain([unattributed]) { (row(route, report.allocation_share(route))) } }
            }
            p.quiet {
                "Estimates, for traced requests on their own threads. GC is charged by allocation, whatever survives. "
                @if routes.len() > ROWS { (routes.len() - ROWS) " more routes are in the metrics. " }
            }
            @if report.allocation_share(unattributed) >= Some(NOTABLE_UNATTRIBUTED_SHARE) {
                p {
                    b { "Much is unattributed." } " That is background work, untraced requests, and work that a route hands \
                    to other threads, which makes the route look cheap here. See the pools by allocation, below."
                }
            }
            (withheld(report))
        }
    }
}

fn row(route: &RouteCost, share: Option<f64>) -> Markup {
    let rates = route.per_second;
    html! {
        tr data-key=(route.route) {
            th scope="row" { (figures::name(&route.route)) (parts::bar(share.unwrap_or(0.0), 1.0)) }
            td { (figures::rate(route.requests_per_second)) }
            td { (figures::or_unknown(route.bytes_per_request().map(figures::bytes))) }
            td { (figures::percent(share)) }
            td { (figures::cores(rates.cpu)) }
            td { (figures::cores(rates.gc_cpu)) }
        }
    }
}

/// A line for each reason, which names the first route that has it.
fn withheld(report: &RouteReport) -> Markup {
    let mut by_reason = BTreeMap::<Withheld, Vec<&str>>::new();
    for route in &report.routes {
        route.withheld.into_iter().for_each(|reason| by_reason.entry(reason).or_default().push(&route.route));
    }
    html! {
        @for (reason, routes) in by_reason {
            p.quiet {
                "Withheld for " b { (figures::name(routes[0])) } @if routes.len() > 1 { " and " (routes.len() - 1) " more" } ". "
                (parts::with_code(reason.explanation()))
            }
        }
    }
}
