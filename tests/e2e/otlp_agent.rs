//! The whole path with nothing mocked: a server under the OpenTelemetry Java agent, the relay, and a Collector.

use std::time::Duration;

use crate::support::gc_log::{GcLog, seconds_inside};
use crate::support::otlp::*;
use crate::support::{Jvm, Tap, assert_near, get, needs, unique_tag, wait_for, wait_until, wait_within};

over_both!(requests_carry_the_pauses_that_hit_them);

fn requests_carry_the_pauses_that_hit_them(protocol: Protocol) {
    let Some(agent) = needs::library("opentelemetry-javaagent.jar") else { return };
    let Some(collector) = Otelcol::recording() else { return };
    let (tag, log) = (unique_tag(), GcLog::new());
    let tap = Tap::matching(&tag).set("--interval", "1s").set("--jmx-interval", "3s");
    let mut tap = tap.relaying().exporting_to(&collector.url(protocol), protocol).start();
    let mut jvm = (Jvm::builder().tag(&tag))
        // The young generation is large enough that only the forced collections happen.
        .flags(&[&format!("-javaagent:{}", agent.display()), &log.flag(), "-Xms768m", "-Xmx768m", "-Xmn512m"])
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &tap.client(protocol).url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.name())
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", protocol.pick("none", "gzip"))
        .env("OTEL_SERVICE_NAME", "shop")
        .env("OTEL_BSP_SCHEDULE_DELAY", "100")
        .env("OTEL_METRIC_EXPORT_INTERVAL", "1000")
        .spawn();
    // The agent takes many seconds of CPU to start.
    wait_within(Duration::from_secs(180), "main to run", || {
        assert!(jvm.process.is_running());
        jvm.process.stdout().contains("ready").then_some(())
    });
    let port = jvm.send("serve")[0];
    let request = |path: &str| assert_eq!(get(&format!("http://127.0.0.1:{port}{path}"), &[]).status(), 204);
    let spans_of = |path: &str| -> Vec<ReceivedSpan> {
        let is_wanted =
            |span: &ReceivedSpan| span.attributes.has("url.path") && span.attributes.text("url.path") == path;
        collector.spans().into_iter().filter(is_wanted).collect()
    };
    wait_until("an annotated request", || {
        request("/first");
        spans_of("/first").iter().any(|span| span.attributes.has(PAUSE_TIME))
    });
    tap.wait_until("JMX", |scrape| scrape.is_up("jmx"));

    for _ in 0..3 {
        // The gaps are there because a span ends a little after its response is sent.
        timed(|| request("/during-a-pause"));
        timed(|| request("/quiet"));
    }
    let all_three = |path| wait_for("the requests' spans", || Some(spans_of(path)).filter(|spans| spans.len() == 3));
    for span in all_three("/during-a-pause") {
        let logged = seconds_inside(&log.pauses(), &span.period());
        assert!(logged > 0.005);
        assert_near("the pause time", span.attributes.double(PAUSE_TIME), logged, 0.1 * logged + 0.002);
        assert_eq!((span.attributes.int(PAUSE_COUNT), span.attributes.bool(EXACT)), (1, true));
        assert!(span.attributes.double(CPU_TIME) > 0.0);
        assert!((0.0..=1.0).contains(&span.attributes.double(RATIO)));
        assert_eq!(span.resource.text("telemetry.distro.name"), "opentelemetry-java-instrumentation");
    }
    for span in all_three("/quiet") {
        assert_eq!((span.attributes.double(PAUSE_TIME), span.attributes.int(PAUSE_COUNT)), (0.0, 0));
    }

    // What jvmtap sends itself must land beside the application's data.
    let is_of_the_shop = |resource: &Attributes| {
        resource.text("service.name") == "shop" && resource.int("process.pid") == i64::from(jvm.pid)
    };
    for name in ["jvm.window", "jvm.gc.pause", "jvm.thread"] {
        wait_until(name, || collector.spans().iter().any(|span| span.is(name) && is_of_the_shop(&span.resource)));
    }
    for name in ["jvm.gc.cpu.time", "http.server.request.duration"] {
        let is_wanted = |received: &ReceivedMetric| received.metric.name == name && is_of_the_shop(&received.resource);
        wait_until(name, || collector.metrics().iter().any(is_wanted));
    }
    let scrape = tap.scrape();
    assert_eq!(scrape.with("outcome", "dropped").sum("jvmtap_otlp_items_total"), 0.0);
    assert!(scrape.with("outcome", "forwarded").sum("jvmtap_relay_requests_total") > 0.0);
    assert_eq!(scrape.with("outcome", "refused").sum_or_zero("jvmtap_relay_requests_total"), 0.0);
}
