//! Which spans count as requests, and which labels they get.

use crate::support::otlp::proto::trace::v1::Span;
use crate::support::otlp::*;
use crate::support::{Jvm, Tap};

const REQUESTS: &str = "jvm_route_requests_total";

fn server_span(name: &str, attributes: &[(&str, &str)]) -> Span {
    let attributes = attributes.iter().map(|(key, value)| text(key, value)).collect();
    Span { kind: 2, name: name.to_owned(), attributes, ..span(now() - MILLISECOND..now()) }
}

#[test]
fn local_roots_count_once_under_bounded_labels_that_hold_no_url() {
    let jvm = Jvm::builder().start();
    let mut relay = Relay::start(Tap::at_defaults(&jvm));
    relay.wait_for_timeline(&jvm, PAUSE_TIME);
    let cart = server_span("any", &[("http.request.method", "GET"), ("http.route", "/cart/{id}")]);
    let child = |flags| Span { parent_span_id: vec![1; 8], flags, ..cart.clone() };
    let spans = vec![
        cart.clone(),
        child(0x301),
        child(0x101),
        Span { kind: 3, ..cart.clone() },
        Span { kind: 5, ..server_span("<b>orders</b>\n", &[]) },
        server_span("POST /users/ann", &[("url.path", "/users/ann")]),
    ];
    let batch = traces(&java_process(jvm.pid), spans);
    relay.sink.answer(Answer::Fail(503, None));
    assert!(relay.client.send(Signal::Traces, &batch).is_retryable());
    relay.sink.answer(Answer::OK);
    relay.pass(Signal::Traces, &batch);
    let jobs = (0..10_000).map(|number| server_span(&format!("job {number}"), &[])).collect();
    relay.annotate(&java_process(jvm.pid), jobs);

    let scrape = relay.tap.wait_until("the requests", |scrape| scrape.sum_or_zero(REQUESTS) > 0.0);
    let count = |route| scrape.with("route", route).value(REQUESTS);
    assert_eq!(["GET /cart/{id}", "<b>orders</b>\u{fffd}", "POST", "other"].map(count), [2.0, 1.0, 1.0, 9_903.0]);
    assert_eq!((scrape.count(REQUESTS), scrape.sum(REQUESTS)), (101, 10_004.0));
    assert_eq!(scrape.with("reason", "no_thread_id").count("jvmtap_route_withheld_info"), 101);
    assert_eq!(scrape.labels("jvm_route_allocated_bytes_total", "route"), ["unattributed"]);
    let page = String::from_utf8(relay.tap.get("/", &[]).into_body()).unwrap();
    assert!(page.contains("Its spans have no") && page.contains("91 more routes") && !page.contains("<b>orders"));
}
