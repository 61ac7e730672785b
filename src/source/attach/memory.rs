//! Whether a JVM has room for the management agent. Without it, starting the agent throws an OutOfMemoryError, which
//! may land on the application or end the JVM.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::status::{Problem, Reason};

const MIB: u64 = 1 << 20;
/// HotSpot's way to say that there is no limit is a number near 2^64.
const UNLIMITED: u64 = 1 << 62;

/// In MiB: twice what a step takes, or more, so that the application keeps some too.
pub struct Needs {
    heap: u64,
    metaspace: u64,
    class_space: u64,
}

/// An agent that runs has taken its metaspace for good, which must not be held against the next jvmtap.
pub const TO_CONNECT: Needs = Needs { heap: 8, metaspace: 4, class_space: 1 };
pub const TO_START_AGENT: Needs = Needs { heap: 8, metaspace: 16, class_space: 4 };

/// `ask` sends a command with its argument. None of them needs a safepoint or loads a class.
/// A figure that the JVM does not give is not held against it: early JDK 8 builds give none.
pub fn check_room(needs: &Needs, mut ask: impl FnMut(&str, &str) -> Result<String, Problem>) -> Result<(), Problem> {
    let heap_info = ask("jcmd", "GC.heap_info")?;
    let heap_limit = limit(&ask("printflag", "MaxHeapSize")?).map(|size| usable(size, &heap_info));
    require("heap", heap_limit, heap_taken(&heap_info), needs.heap)?;

    // JDK 25 has moved these lines.
    let report = if heap_info.contains("Metaspace") { heap_info } else { ask("jcmd", "VM.metaspace basic")? };
    let cap = limit(&ask("printflag", "MaxMetaspaceSize")?);
    require("metaspace", cap, size_in(&report, "Metaspace ", "committed "), needs.metaspace)?;
    let [reserved, committed] = ["reserved ", "committed "].map(|figure| size_in(&report, "class space ", figure));
    require("class space", reserved, committed, needs.class_space)
}

/// Shenandoah keeps part of the heap for evacuation, and is full at about 93%.
fn usable(heap_size: u64, heap_info: &str) -> u64 {
    if heap_info.starts_with("Shenandoah") { heap_size / 10 * 9 } else { heap_size }
}

fn require(area: &str, limit: Option<u64>, taken: Option<u64>, needed: u64) -> Result<(), Problem> {
    match limit.zip(taken).map(|(limit, taken)| limit.saturating_sub(taken) / MIB) {
        Some(free) if free < needed => {
            Err(Reason::ShortOfMemory.because(format!("{free} MiB of {area} are free, of {needed} needed")))
        }
        _ => Ok(()),
    }
}

fn limit(flag: &str) -> Option<u64> {
    flag.split_once('=')?.1.trim().parse().ok().filter(|&bytes| bytes < UNLIMITED)
}

/// What is used, garbage included, and the survivor spaces, where nothing new is allocated.
fn heap_taken(heap_info: &str) -> Option<u64> {
    static TAKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:used|(?:from|to) +space) ([0-9]+[KMG])|([0-9]+[KMG]) used").expect("valid"));
    let heap = heap_info.split("Metaspace").next()?;
    TAKEN.captures_iter(heap).filter_map(|found| bytes(found.extract::<1>().1[0])).reduce(u64::saturating_add)
}

fn size_in(report: &str, area: &str, figure: &str) -> Option<u64> {
    let line = report.lines().find(|line| line.trim_start().starts_with(area))?;
    bytes(line.split_once(figure)?.1.split(',').next()?.trim_end())
}

fn bytes(size: &str) -> Option<u64> {
    let in_unit = |(unit, bytes): (char, u64)| size.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(bytes);
    [('K', 1 << 10), ('M', MIB), ('G', 1 << 30)].into_iter().find_map(in_unit)
}

#[test]
fn reads_each_collectors_report() {
    let metaspace =
        " Metaspace  used 85K, capacity 99K, committed 320K, reserved 98304K\n  class space  used 6K, committed 128K";
    for (report, kibibytes) in [
        (
            "DefNew total 90K, used 30K\n eden space 80K, 8% used\n from space 5K, 0% used\n to   space 5K, 0% used\nTenured total 400K, used 200K",
            240,
        ),
        ("garbage-first heap   total reserved 65536K, committed 65536K, used 2180K\n 1 young (1024K)", 2180),
        ("ZHeap used 2M, capacity 64M, max capacity 64M", 2048),
        ("Shenandoah Heap\n 64G max, 64G soft max, 64G committed, 3G used", 3 << 20),
    ] {
        assert_eq!(heap_taken(&format!("{report}\n{metaspace}")), Some(kibibytes << 10), "{report}");
    }
    assert_eq!(size_in(metaspace, "Metaspace ", "committed "), Some(320 << 10));
    assert_eq!(heap_taken("java.lang.IllegalArgumentException: Unknown diagnostic command"), None);
}

#[test]
fn shenandoahs_reserve_is_not_room() {
    let with_used = |used: &str| {
        let report = format!("Shenandoah Heap\n 256M max, 256M soft max, 256M committed, {used} used");
        check_room(&TO_START_AGENT, |command, _| {
            Ok(if command == "jcmd" { report.clone() } else { "-XX:Size=268435456".into() })
        })
    };
    assert!(with_used("238M").is_err() && with_used("200M").is_ok());
}

#[test]
fn jdk_25_has_the_class_space_in_another_report() {
    let with_committed = |size: &str| {
        check_room(&TO_START_AGENT, |_, argument| match argument {
            "VM.metaspace basic" => Ok(format!(" class space     used 5K, committed {size}, reserved 16384K\n")),
            _ => Ok(String::new()),
        })
    };
    assert!(with_committed("13000K").is_err() && with_committed("128K").is_ok());
}
