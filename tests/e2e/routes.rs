//! What routes cost, against a Tomcat that measures itself. jvmtap has its default settings.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use crate::support::otlp::{Protocol, Relay};
use crate::support::{Prometheus, Scrape, Server, Tap, assert_near, needs, unique_tag, wait_within};

const COUNTERS: [&str; 3] =
    ["jvm_route_requests_total", "jvm_route_allocated_bytes_total", "jvm_route_cpu_seconds_total"];
const REPORT: &str = "GET /report";
const PER_SECOND: u32 = 100;

/// By route, the figures of `COUNTERS`.
type Totals = BTreeMap<String, [f64; 3]>;

fn truth(server: &mut Server) -> Totals {
    serde_json::from_str(&server.ask("truth")).unwrap()
}

/// `None` unless every route has every figure.
fn found(scrape: &Scrape) -> Option<Totals> {
    let figures = |route: &str| {
        let [requests, bytes, cpu] = COUNTERS.map(|name| scrape.with("route", route).find(name));
        Some((route.to_owned(), [requests?, bytes?, cpu?]))
    };
    scrape.labels(COUNTERS[0], "route").into_iter().map(figures).collect()
}

fn sum(totals: &Totals, figure: usize) -> f64 {
    totals.values().map(|figures| figures[figure]).sum()
}

/// Waits until jvmtap has charged this many requests.
fn charged(relay: &mut Relay, requests: f64, limit_seconds: u64) -> Totals {
    wait_within(Duration::from_secs(limit_seconds), "the routes' costs", || {
        std::thread::sleep(Duration::from_millis(500));
        relay.sink.take();
        found(&relay.tap.scrape()).filter(|totals| sum(totals, 0) >= requests)
    })
}

fn per_request(before: &Totals, after: &Totals, route: &str, figure: usize) -> f64 {
    (after[route][figure] - before[route][figure]) / (after[route][0] - before[route][0])
}

#[test]
fn each_route_gets_its_share_and_one_that_doubles_shows_it() {
    let (tag, Some(prometheus)) = (unique_tag(), needs::tool("prometheus")) else { return };
    let mut relay = Relay::start(Tap::builder().set("--match", &tag));
    let Some(mut server) = Server::storefront(&tag, &relay.tap.client(Protocol::Http).url, PER_SECOND) else { return };
    let prometheus = Prometheus::start(&prometheus, &[&relay.tap], &json!({ "release": "old" }), "");

    // The first requests load classes. They are over before the agent sends a span, so they are left out.
    let (found_first, true_first) = (charged(&mut relay, 1.0, 120), truth(&mut server));
    let found = charged(&mut relay, sum(&found_first, 0) + f64::from(45 * PER_SECOND), 120);
    let true_last = truth(&mut server);
    assert!(found.keys().eq(true_last.keys()), "{found:?}");
    for figure in [1, 2] {
        let shares = |before: &Totals, after: &Totals| {
            let costs =
                Vec::from_iter(found.iter().map(|(route, it)| it[0] * per_request(before, after, route, figure)));
            Vec::from_iter(costs.iter().map(|cost| 100.0 * cost / costs.iter().sum::<f64>()))
        };
        let (shown, right) = (shares(&found_first, &found), shares(&true_first, &true_last));
        println!("{}: {shown:.1?}, and truly {right:.1?}", COUNTERS[figure]);
        shown.iter().zip(&right).for_each(|(&shown, &right)| assert_near(COUNTERS[figure], shown, right, 5.0));
    }
    let usual = per_request(&true_first, &true_last, REPORT, 1);
    assert_near("a report's bytes", per_request(&found_first, &found, REPORT, 1), usual, 0.15 * usual);

    let scrape = relay.tap.scrape();
    let (gc, bytes) = ("jvm_route_gc_cpu_seconds_total", COUNTERS[1]);
    let share = |name| scrape.with("route", REPORT).value(name) / scrape.sum(name);
    assert_near("the share of GC", share(gc), share(bytes), 0.1);
    assert!(scrape.sum(gc) <= scrape.value("jvm_gc_cpu_time_seconds_total"));
    assert!(scrape.with("route", "unattributed").value(COUNTERS[2]) > 0.0, "the clients have no spans");
    let page = String::from_utf8(relay.tap.get("/", &[]).into_body()).unwrap();
    assert!(page.find(REPORT) < page.find("GET /search") && page.contains("Bytes a request"), "{page}");

    server.ask("double");
    let doubled_from = sum(&truth(&mut server), 0);
    let before = charged(&mut relay, doubled_from, 60);
    let after = charged(&mut relay, sum(&before, 0) + f64::from(15 * PER_SECOND), 60);
    assert_near("a report's bytes", per_request(&before, &after, REPORT, 1), 2.0 * usual, 0.5 * usual);
    let search = per_request(&true_first, &true_last, "GET /search", 1);
    assert_near("a search's bytes", per_request(&before, &after, "GET /search", 1), search, 0.2 * search);

    // The manual's comparison of releases, with the time before the doubling as the old release.
    let manual = include_str!("../../docs/routes.md");
    let query = manual.split("```promql").nth(1).unwrap().split("```").next().unwrap();
    let query = query.replace("[30m] offset 1d", "[30s] offset 50s").replace("[30m]", "[15s]");
    let query = format!(r#"({query}) and on (route) {}{{route="{REPORT}"}}"#, COUNTERS[0]);
    assert_near("the query's ratio", prometheus.first(&query).unwrap().1, 2.0, 0.6);
}
