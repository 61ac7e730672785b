//! One JVM's card. Each of its sections is a function of the overview.

use maud::{Markup, html};

use super::{advice, busiest, charts, deadlocks, parts, resident, routes, sources, waiting};
use crate::problem::Reason;
use crate::view::{self, Overview, State};

pub fn card(view: &Overview) -> Markup {
    html! {
        article.panel id=(parts::card_id(view)) aria-label={ (view.name()) ", pid " (view.pid()) } {
            (title(view))
            (stop_or_gap(view))
            @if view.state.has_figures() {
                (deadlocks::cycles(view))
                (figures(view))
                @let is_local = view.jvm.identity.process.is_some();
                @if is_local { (advice::advice(view)) }
                (charts::charts(view))
                (routes::routes(view))
                (waiting::waiting(view))
                (resident::resident(view))
                @if is_local { (busiest::lists(view)) }
                footer { @if is_local { (deadlocks::detection(view)) } (sources::sources(view)) }
            } @else {
                (deadlocks::cycles(view))
                (advice::advice(view))
                (charts::charts(view))
                (waiting::waiting(view))
            }
        }
    }
}

fn title(view: &Overview) -> Markup {
    html! {
        div.title {
            h2 { (view.name()) }
            p.quiet {
                (parts::location(view))
                @if let Some(runtime) = &view.jvm.runtime { " · Java " (runtime.version) }
                @if let Some(spaces) = &view.jvm.spaces { " · " (spaces.collector.name()) }
            }
            p.notices { (parts::notices(view)) }
        }
    }
}

/// For a stopped or unread JVM: the remedy, and the age of what the card keeps.
fn stop_or_gap(view: &Overview) -> Markup {
    let is_stopped = view.state == State::Stopped;
    html! {
        @if is_stopped || view.kept_age.is_some() {
            p.kept {
                @if is_stopped { b { "The JVM is stopped or frozen." } " " (parts::with_code(Reason::Stopped.remedy())) " " }
                @if let Some(as_of) = view.as_of() { "Advice, waiting threads and deadlocks are " (as_of) ", when it was last seen running." }
            }
        }
    }
}

fn figures(view: &Overview) -> Markup {
    html! {
        dl {
            div.headline {
                dt { "GC cores" @if let Some(window) = view.window() { ", " (window) } }
                dd { (view::cores(view.gc_cores())) " " small { "of " (view.cores()) } }
            }
            div { dt { "GC share of CPU" } dd { (view.gc_share()) } }
            div { dt { "Time paused" } dd { (view.paused()) } }
            div { dt { "Pauses" } dd { (view.pauses()) } }
            div { dt { "Heap after GC" } dd { (parts::of_heap(view.jvm.live_bytes, view)) } }
            div {
                dt { "Heap in use" @if let Some(age) = view.heap_age() { ", " (age) " ago" } }
                dd { (parts::of_heap(view.heap_used(), view)) }
            }
            div { dt { "Allocation" } dd { (parts::allocation(view)) } }
        }
    }
}
