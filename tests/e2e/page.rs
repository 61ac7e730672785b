//! The status page, as a browser shows it.

use std::path::Path;

use regex::Regex;

use crate::support::{Jvm, Tap, command, needs, run, scratch, unique_tag, wait_until};

/// The document after its scripts have run for a few seconds of the browser's virtual time.
fn render(chromium: &Path, tap: &Tap) -> String {
    let profile = scratch();
    let mut browser = command(chromium);
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    if rustix::process::geteuid().is_root() {
        browser.arg("--no-sandbox");
    }
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    run(browser.args(["--virtual-time-budget=3000", "--dump-dom", &format!("http://{}/", tap.address)]))
}

fn source(tap: &Tap) -> String {
    String::from_utf8(tap.get("/", &[]).into_body()).unwrap()
}

#[test]
fn a_thread_named_in_markup_stays_text() {
    let Some(chromium) = needs::tool("chromium") else { return };
    let mut jvm = Jvm::builder().jar("<u id=planted>.jar").flags(&["-Dpassword=hunter2"]).tag("hunter2").start();
    let mut tap = Tap::watching(&jvm).start();
    jvm.send_words(&["spin", r#""'><b id=planted>bold</b><script>document.title='ran'</script>"#]);
    tap.wait_for_polls(2);
    jvm.exercise_gc();
    wait_until("the thread on the page", || source(&tap).contains("bold"));

    let document = render(&chromium, &tap);
    assert!(document.contains("&lt;b id=planted&gt;bold&lt;/b&gt;"), "{document}");
    // The browser writes an attribute that it has parsed in quotes.
    assert!(!document.contains(r#"id="planted""#) && !document.contains("<title>ran"), "{document}");
    for text in ["GC share", "<svg", "kernel", "perfdata", "attach", "jmx"] {
        assert!(document.contains(text), "no {text} in {document}");
    }
    assert!(!document.contains("hunter2") && !document.contains("NaN"), "{document}");
}

#[test]
fn gives_the_remedy_for_a_source_that_is_down() {
    let jvm = Jvm::builder().flags(&["-XX:+DisableAttachMechanism"]).start();
    let mut tap = Tap::watching(&jvm).start();
    tap.wait_for_problem("attach", "attach_disabled");
    let page = source(&tap);
    assert!(page.contains("DisableAttachMechanism") && page.contains("Drop that flag"), "{page}");

    let elsewhere = Regex::new(r#"(src=|<link[^>]*href=|url\(|@import )["']?(https?:)?//"#).unwrap();
    assert!(!elsewhere.is_match(&page), "the page is not self-contained: {page}");
}

#[test]
fn says_so_when_there_is_no_jvm() {
    let page = source(&Tap::matching(&unique_tag()).start());
    assert!(page.contains("No JVM"), "{page}");
}
