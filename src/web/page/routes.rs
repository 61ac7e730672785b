//! A card's table of what each route costs.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::parts;
use crate::model::routes::{RouteCost, RouteReport, Withheld};
use crate::view::{Overview, figures};

const ROWS: usize = 10;

/// Nothing until the relay has had a request's span.
pub fn routes(view: &Overview) -> Markup {
    let Some(report) = &view.jvm.routes else { return html! {} };
    let Some((unattributed, routes)) = report.routes.split_last() else { return html! {} };
    let total = report.routes.iter().filter_map(|route| route.per_second.bytes).sum();
    html! {
        section.routes data-key="routes" {
            h3 { "Routes by allocation" @if report.recent_length > 0 { ", " (figures::window(report.recent_length)) } }
            table aria-label="Routes" {
                thead {
                    tr { @for name in ["Route", "Requests/s", "Bytes a request", "Allocation", "CPU cores", "GC cores"] {
                        th scope="col" { (name) }
                    } }
                }
                tbody { @for route in routes.iter().take(ROWS).chain([unattributed]) { (row(route, total)) } }
            }
            p.quiet {
                "Estimates, for traced requests. GC is charged by allocation, whatever survives. "
                @if routes.len() > ROWS { (routes.len() - ROWS) " more routes are in the metrics. " }
            }
            (withheld(report))
        }
    }
}

fn row(route: &RouteCost, total_bytes: f64) -> Markup {
    let rates = route.per_second;
    html! {
        tr data-key=(route.route) {
            th scope="row" { (figures::name(&route.route)) (parts::bar(rates.bytes.unwrap_or(0.0), total_bytes)) }
            td { (figures::rate(route.requests_per_second)) }
            td { (figures::or_unknown(route.bytes_per_request().map(figures::bytes))) }
            td { (figures::or_unknown(rates.bytes.map(figures::bytes_per_second))) }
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
