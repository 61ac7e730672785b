//! One target for all the parsers, so that there is one build. `PARSER` chooses among them.

#![no_main]

use std::sync::LazyLock;

use jvmtap::fuzzing;

static CHECK: LazyLock<fn(&[u8]) -> bool> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("counters_file") => fuzzing::counters_file,
    Ok("thread_dump") => fuzzing::thread_dump,
    Ok("heap_report") => fuzzing::heap_report,
    Ok("gc_log") => fuzzing::gc_log,
    Ok("spans") => fuzzing::spans,
    Ok("spans_in_json") => fuzzing::spans_in_json,
    Ok("jvm_memory") => fuzzing::jvm_memory,
    _ => panic!("PARSER names no parser; use scripts/fuzz"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    CHECK(bytes);
});
