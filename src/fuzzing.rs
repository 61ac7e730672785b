//! What must hold of jvmtap's own parsers for any input. The targets in `fuzz/` call these.

use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;

use crate::model::timeline::{Logged, Overlap, PauseOverlap};
use crate::otlp::Signal;
use crate::relay::{json, spans, wire};
use crate::source::attach::{dump, memory};
use crate::source::gclog::lines::LineReader;
use crate::source::perfdata::format::Index;

pub fn counters_file(bytes: &[u8]) {
    let Ok(index) = Index::build(bytes) else { return };
    assert!(index.length <= bytes.len());
    let (whole, covered) = (bytes, &bytes[..index.length]);
    for name in ["sun.gc.collector.0.time", "sun.gc.collector.0.name"] {
        assert_eq!(index.number(covered, name), index.number(whole, name));
        assert_eq!(index.text(covered, name), index.text(whole, name));
    }
}

pub fn thread_dump(bytes: &[u8]) {
    for name in dump::thread_names(bytes).expect("a slice can be read").values() {
        assert!(!name.contains(char::is_control));
    }
}

/// A higher limit never leaves a JVM less room.
pub fn heap_report(bytes: &[u8]) {
    let report = String::from_utf8_lossy(bytes);
    let check = |flag: &str| {
        memory::check_room(&memory::TO_START_AGENT, |command, _| {
            Ok(if command == "printflag" { flag } else { &report }.to_owned())
        })
    };
    let limits = [1 << 26, 1 << 27, u64::MAX];
    assert!(limits.map(|limit| check(&format!("-XX:Limit={limit}")).is_ok()).is_sorted());
    check(&report).ok();
}

pub fn gc_log(bytes: &[u8]) {
    let (mut reader, mut logged) = (LineReader::default(), Logged::default());
    for line in String::from_utf8_lossy(bytes).lines() {
        reader.read(line, &mut logged);
    }
    for event in [logged.pauses, logged.cycles, logged.safepoints, logged.stalls].iter().flatten() {
        assert!(event.period.start <= event.period.end && !event.name.contains(char::is_control));
    }
}

/// Whatever a full decoder accepts, the relay accepts, and changes only by adding attributes.
pub fn spans(bytes: &[u8]) {
    let overlap = || Overlap { pauses: Some(PauseOverlap { time: 1, count: 1, exact: true }), ..Overlap::default() };
    let mut annotated = Vec::new();
    let outcome = spans::Group::read(bytes).and_then(|_| spans::annotate(bytes, &mut annotated, |_| overlap()));
    let Ok(original) = ResourceSpans::decode(bytes) else { return };
    outcome.expect("the relay refused a valid request");

    let mut stripped = ResourceSpans::decode(&*annotated).expect("the relay damaged a valid request");
    for span in stripped.scope_spans.iter_mut().flat_map(|scope| &mut scope.spans) {
        let added = span.attributes.split_off(span.attributes.len() - overlap().attributes().count());
        assert!(added.iter().all(|attribute| attribute.key.starts_with(Overlap::ATTRIBUTE_PREFIX)));
    }
    // Encoded, because NaN is not equal to itself.
    assert_eq!(stripped.encode_to_vec(), original.encode_to_vec());
}

pub fn spans_in_json(bytes: &[u8]) {
    if let Ok(request) = json::request_to_protobuf(Signal::Traces, bytes) {
        for group in wire::children(&request, spans::RESOURCE_GROUPS) {
            spans(group.expect("the request was just encoded"));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn every_parser_withstands_noise(bytes in prop::collection::vec(any::<u8>(), 0..64)) {
            for check in [counters_file, thread_dump, heap_report, gc_log, spans, spans_in_json] {
                check(&bytes);
            }
        }

        #[test]
        fn a_heap_report_may_hold_any_numbers(report in "((used|to space|\nMetaspace|\nclass space|committed|reserved|[0-9]{1,21}[KMG]),? ){0,12}") {
            heap_report(report.as_bytes());
        }
    }
}
