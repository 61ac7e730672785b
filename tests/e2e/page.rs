//! The status page, as a browser shows it.

use regex::Regex;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Browser, Jvm, Tap, unique_tag, wait_for, wait_until};

fn source(tap: &Tap) -> String {
    String::from_utf8(tap.get("/", &[]).into_body()).unwrap()
}

/// Waits until the page has been refreshed twice, so that one whole refresh began after the call.
fn wait_for_refreshes(browser: &Browser) {
    for _ in 0..2 {
        let last = browser.run("return refreshedAt");
        browser.wait_until(&format!("refreshedAt > {last}"));
    }
}

/// The age in the warning that the page is stale, if that warning is on the screen and on top.
fn stale_seconds(browser: &Browser) -> Option<u64> {
    let is_in_view = "const { x, y, width, height } = $('#stale').getBoundingClientRect();
        return $('#stale').contains(document.elementFromPoint(x + width / 2, y + height / 2))";
    let text = (browser.run(is_in_view) == true).then(|| browser.text("#stale"))?;
    Regex::new(r"does not answer.* (\d+) s old").unwrap().captures(&text)?[1].parse().ok()
}

#[test]
fn names_in_markup_stay_text_when_loaded_and_when_refreshed() {
    let Some(browser) = Browser::start() else { return };
    let mut jvm = Jvm::builder().jar("<u id=planted>.jar").flags(&["-Dpassword=hunter2"]).tag("hunter2").start();
    let tap = Tap::watching(&jvm).start();
    wait_until("the JVM on the page", || source(&tap).contains("planted"));
    browser.open(&tap);
    let name = r#""'><b id=planted>bold</b><script>window.ran=1</script>"#;
    jvm.send_words(&["keep-busy", name]);
    jvm.send_words(&["deadlock", "<i id=planted>", "plain", "monitors"]);

    browser.wait_for_text(".lists", name);
    browser.wait_for_text("article .deadlock", "held by <i id=planted>");
    assert!(browser.text("#summary").contains("<u id=planted>.jar"));
    assert_eq!(browser.run("return [$('#planted'), window.ran ?? null]"), json!([null, null]));
    let page = source(&tap);
    assert!(!page.contains("hunter2") && !page.contains("NaN"), "{page}");
}

#[test]
fn ranks_jvms_by_gc_cores_links_to_their_cards_and_shows_them_as_exited() {
    let Some(browser) = Browser::start() else { return };
    let tag = unique_tag();
    let mut idle = Jvm::builder().jar("idle.jar").tag(&tag).start();
    let mut busy = Jvm::builder().jar("busy.jar").tag(&tag).start();
    let tap = Tap::matching(&tag).passive().start();
    browser.open(&tap);
    browser.wait_for_text("#summary", "2 running · last");
    busy.exercise_gc();

    let first_row = Regex::new(r"(?s)^busy\.jar.*\d MiB of 256 MiB\s+[\d.]+ [KM]iB/s").unwrap();
    wait_until("the busy JVM to lead, with its heap", || first_row.is_match(&browser.text("#summary tbody tr")));
    browser.wait_until("$('#summary tbody tr:last-child').cells[2].innerText === 'idle'");
    browser.click("#summary tbody tr:last-child a");
    assert_eq!(browser.text("article:target h2"), "idle.jar");
    let is_in_view = "const { top } = $(':target h2').getBoundingClientRect();
        return top >= $('header').offsetHeight && top < innerHeight";
    assert_eq!(browser.run(is_in_view), true);

    busy.process.kill();
    browser.wait_for_text("#summary", "1 running, 1 exited");
    let last_row = browser.text("#summary tbody tr:last-child");
    assert!(last_row.starts_with("busy.jar") && last_row.contains("exited") && !last_row.contains("MiB"), "{last_row}");
    idle.process.kill();
    browser.wait_for_text("#summary", "0 running, 2 exited");
}

#[test]
fn is_plainly_stale_with_its_age_while_scrolled_and_selected_and_recovers() {
    let Some(browser) = Browser::start() else { return };
    let jvm = Jvm::builder().start();
    let mut tap = Tap::watching(&jvm).passive().start();
    browser.set_width(360);
    browser.open(&tap);
    browser.wait_for_text("article", "Target");
    browser.run("getSelection().selectAllChildren($('article h2')); scrollTo(0, document.body.scrollHeight)");
    assert!(browser.run("return scrollY > 100") == true && stale_seconds(&browser).is_none());

    tap.process.signal(Signal::STOP);
    wait_until("a daemon that hangs to show", || stale_seconds(&browser).is_some());
    tap.process.signal(Signal::CONT);
    browser.wait_until("$('#stale').hidden && getComputedStyle($('main')).filter === 'none'");

    tap.stop();
    let first_age = wait_for("a daemon that has gone to show", || stale_seconds(&browser));
    wait_until("the age to grow", || stale_seconds(&browser) > Some(first_age));
    let looks = browser.run("return [getComputedStyle($('main')).filter, document.title, `${getSelection()}`]");
    assert_eq!(looks, json!(["grayscale(1)", "jvmtap (stale)", "Target"]));
}

#[test]
fn a_refresh_keeps_selection_focus_and_open_details_and_marks_what_it_leaves() {
    let Some(browser) = Browser::start() else { return };
    let mut jvm = Jvm::builder().start();
    let tap = Tap::watching(&jvm).passive().start();
    browser.open(&tap);
    browser.wait_for_text(".headline", "last");
    browser.click("details summary");
    let selected = browser.run("getSelection().selectAllChildren($('.headline')); return `${getSelection()}`");

    jvm.send("keep-busy latecomer");
    browser.wait_for_text(".lists", "latecomer");
    browser.wait_until("!$('#held').hidden && $('.headline').hasAttribute('data-held')");
    let state = "return [`${getSelection()}`, document.activeElement.tagName, $('details').open]";
    assert_eq!(browser.run(state), json!([selected, "SUMMARY", true]));

    let everything = browser.run("getSelection().selectAllChildren($('main')); return `${getSelection()}`");
    jvm.send("keep-busy straggler");
    wait_until("the new thread to be served", || source(&tap).contains("straggler"));
    wait_for_refreshes(&browser);
    assert_eq!(browser.run("return `${getSelection()}`"), everything);

    browser.run("getSelection().removeAllRanges()");
    browser.wait_until("$('#held').hidden && !$('[data-held]')");
    browser.wait_for_text(".lists", "straggler");
}

/// Real JVMs cannot be made to change rank in every order, so this gives the page's script the rows itself.
#[test]
fn rows_take_any_new_order_around_one_that_is_selected_or_focused() {
    let Some(browser) = Browser::start() else { return };
    let tap = Tap::matching(&unique_tag()).start();
    browser.open(&tap);
    let failures = browser.run(
        r##"const orders = (keys) => keys.length < 2 ? [keys]
          : [...keys].flatMap((key) => orders(keys.replace(key, "")).map((rest) => key + rest));
        const list = (keys) => Object.assign(document.createElement("ul"), {
          innerHTML: [...keys].map((key) => `<li data-key="${key}"><a href="#">${key}</a></li>`).join(""),
        });
        const failures = [];
        for (const order of [...orders("abcd"), ...orders("bcde")]) {
          for (const way of ["focus", "select", "select two"]) {
            const shown = document.body.appendChild(list("abcd")), [, b, c] = shown.querySelectorAll("a");
            getSelection().removeAllRanges();
            if (way === "focus") b.focus();
            else getSelection().setBaseAndExtent(b.firstChild, 0, (way === "select" ? b : c).firstChild, 1);
            const selected = `${getSelection()}`;
            const held = patch(shown, list(order));
            const isKept = way === "focus" ? document.activeElement === b : `${getSelection()}` === selected;
            const isRight = shown.textContent === order || (way === "select two" && held.includes(shown));
            if (!isKept || !isRight) failures.push([order, way, shown.textContent]);
            shown.remove();
          }
        }
        return failures;"##,
    );
    assert_eq!(failures, json!([]));
}

#[test]
fn is_whole_at_any_width_and_has_names_for_a_screen_reader_and_contrast_in_both_schemes() {
    let Some(browser) = Browser::start() else { return };
    let (jar, thread) = ("AnApplicationWithAVeryLongName".repeat(3) + ".jar", "RequestHandlerOfTheDataPlane".repeat(9));
    let mut jvm = Jvm::builder().jar(&jar).start();
    jvm.send_words(&["keep-busy", &thread]);
    jvm.send_words(&["deadlock", &thread, "plain", "mixed"]);
    let tap = Tap::watching(&jvm).start();
    jvm.exercise_gc();
    browser.open(&tap);
    browser.wait_for_text("main > .deadlock", &jar);
    browser.wait_for_text(".lists", &format!("{}…", &thread[..128]));
    browser.wait_until("$$('.chart').length === 4 && !$('.empty')");
    browser.click("details summary");

    for width in [320, 390, 768, 920, 1280] {
        browser.set_width(width);
        let overflowing = browser.run(
            "const page = document.documentElement;
            const overflows = (it) => it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > page.clientWidth;
            return [page, ...$$('body *:not(svg, svg *)')].filter(overflows).map((it) => it.outerHTML.slice(0, 80))",
        );
        assert_eq!(overflowing, json!([]), "at {width} pixels");
    }

    let charts = browser.accessible_names("[role=img]");
    let titles = ["CPU by component", "Time in GC pauses", "Heap after GC", "Allocation"];
    assert!(
        charts.iter().zip(titles).all(|(name, title)| name.starts_with(title) && name.contains("peak")),
        "{charts:?}"
    );
    let names = browser.accessible_names("a, summary, article, #summary table");
    assert!(names.len() > 5 && names.iter().all(|name| !name.is_empty()), "{names:?}");

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        assert_eq!(browser.run(TEXT_WITH_LOW_CONTRAST), json!([]), "in {scheme}");
        browser.run("return getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
}

/// Lists the text whose contrast with its background is below 4.5, as WCAG measures it.
const TEXT_WITH_LOW_CONTRAST: &str = r"
    const linear = (value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
    const luminance = (colour) => {
      const [red, green, blue] = colour.match(/[\d.]+/g).map((value) => linear(value / 255));
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const background = (it) => {
      const colour = getComputedStyle(it).backgroundColor;
      return colour === 'rgba(0, 0, 0, 0)' ? background(it.parentElement) : colour;
    };
    const isFaint = (it) => {
      const ratio = luminance(getComputedStyle(it).color) / luminance(background(it));
      return Math.max(ratio, 1 / ratio) < 4.5;
    };
    const hasText = (it) => [...it.childNodes].some((node) => node.nodeType === Node.TEXT_NODE);
    return $$('header *, main *').filter(hasText).filter(isFaint).map((it) => it.innerText)";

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

#[test]
fn shows_findings_and_the_forecast_and_fits_a_phone_with_them() {
    let Some(browser) = Browser::start() else { return };
    let mut jvm = Jvm::builder().flags(&["-Xms64m", "-Xmx64m"]).start();
    jvm.send("load garbage 50");
    jvm.send("load collecting 1");
    let tap = Tap::watching(&jvm).passive().start();
    browser.set_width(360);
    browser.open(&tap);
    browser.wait_for_text("#summary", "System.gc() is being called");
    browser.wait_for_text(".advice .finding", "ExplicitGCInvokesConcurrent");
    browser.wait_for_text(".advice", "-Xms128m -Xmx128m");
    assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth"), true);
}
