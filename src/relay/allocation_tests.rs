//! Requests of many shapes against what the allocator really hands out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use proptest::prelude::*;

use super::annotate::Survey;
use super::intake::MAX_MESSAGE_BYTES;
use super::{identify, json, wire};
use crate::model::identity::Identity;
use crate::observer::Observed;
use crate::otlp::budget::{BUDGET_BYTES, Budget};
use crate::otlp::refusal::Refusal;
use crate::otlp::{Signal, gzip};

/// The most that a request holds at once until it is ready to be sent, as a multiple of its size once decompressed.
const STATED_MULTIPLE: usize = 10;
/// What does not grow with the request, of which gzip's state is nearly all.
const FIXED_BYTES: usize = 64 << 10;

thread_local! {
    /// What this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// The bytes that this thread has allocated and not freed.
pub fn held() -> isize {
    HELD.get().0
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn note(change: isize) {
    let (held, peak) = HELD.get();
    HELD.set((held + change, peak.max(held + change)));
}

// SAFETY: each call goes on to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(size as isize - layout.size() as isize);
        unsafe { System.realloc(block, layout, size) }
    }
}

#[derive(Clone)]
struct Shape {
    name: &'static str,
    signal: Signal,
    is_json: bool,
    body: Vec<u8>,
}

impl std::fmt::Debug for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} bytes of {} (JSON: {})", self.body.len(), self.name, self.is_json)
    }
}

/// Everything that the relay does between reading a body and sending it on.
fn prepare(shape: &Shape, body: &[u8], is_gzipped: bool, budget: &Budget) -> Result<Bytes, Refusal> {
    let mut buffer = budget.buffer(body.len())?;
    buffer.append(body, MAX_MESSAGE_BYTES)?;
    let mut message = buffer.freeze();
    if is_gzipped {
        message = gzip::decompress(&message, MAX_MESSAGE_BYTES, budget)?;
    }
    if shape.is_json {
        message = json::request_to_protobuf(shape.signal, &message, budget)?;
    }
    let jvms = vec![Arc::new(Observed::new(Identity::default()))];
    if shape.signal != Signal::Traces {
        return identify::learn_instance_ids(&message, &jvms).map(|()| message);
    }
    Ok(Survey::of(message.clone(), jvms)?.annotate(budget)?.message.unwrap_or(message))
}

/// `content` inside fields with these numbers, outermost first.
fn inside(numbers: &[u32], content: Vec<u8>) -> Vec<u8> {
    numbers.iter().rev().fold(content, |content, &number| {
        let mut field = Vec::new();
        wire::put(&mut field, number, |out| out.extend(content));
        field
    })
}

fn shapes(count: usize, length: usize, depth: usize) -> Vec<Shape> {
    let protobuf = |name, body| Shape { name, signal: Signal::Traces, is_json: false, body };
    let json = |name, signal, body: String| Shape { name, signal, is_json: true, body: body.into() };
    let span = inside(&[2, 5], vec![b'x'; length]);
    let attribute = |key: &str, value: Vec<u8>| [inside(&[1], key.into()), inside(&[2], value)].concat();
    let long_host = attribute("host.name", inside(&[1], vec![0xff; count * 8]));
    let nested = attribute("k", inside(&[5, 1].repeat(depth * 20), Vec::new()));
    let list = |item: &str| vec![item; count].join(",");
    let in_spans = |spans: &str| format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{spans}]}}]}}]}}"#);
    let deep = format!("{}{{}}{}", r#"{"arrayValue":{"values":["#.repeat(depth), "]}}".repeat(depth));
    let deep_spans = vec![format!(r#"{{"attributes":[{{"value":{deep}}}]}}"#); count / 20 + 1].join(",");
    let bounds = format!(r#"{{"histogram":{{"dataPoints":[{{"explicitBounds":[{}]}}]}}}}"#, list("0"));
    vec![
        protobuf("empty groups", inside(&[1], Vec::new()).repeat(count)),
        protobuf("groups of one span", inside(&[1, 2], span.clone()).repeat(count)),
        protobuf("small spans", inside(&[1, 2], span.repeat(count))),
        protobuf("resource attributes", inside(&[1, 1], inside(&[1], Vec::new()).repeat(count))),
        protobuf("a long host name", inside(&[1, 1, 1], long_host)),
        protobuf("deep values", inside(&[1, 1], inside(&[1], nested).repeat(count / 500 + 1))),
        json("small spans", Signal::Traces, in_spans(&list(&format!(r#"{{"name":"{}"}}"#, "x".repeat(length))))),
        json("empty spans", Signal::Traces, in_spans(&list("{}"))),
        json("deep values", Signal::Traces, in_spans(&deep_spans)),
        json("a long string", Signal::Traces, in_spans(&format!(r#"{{"name":"{}"}}"#, list(r"x\ud83d")))),
        json("a string for a list", Signal::Traces, format!(r#"{{"resourceSpans":"{}"}}"#, list("\u{7f}"))),
        json(
            "a deep unknown field",
            Signal::Logs,
            format!(r#"{{"later":{}{}}}"#, "[".repeat(count), "]".repeat(count)),
        ),
        json(
            "zeros",
            Signal::Metrics,
            format!(r#"{{"resourceMetrics":[{{"scopeMetrics":[{{"metrics":[{bounds}]}}]}}]}}"#),
        ),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, ..crate::model::seeded() })]

    #[test]
    fn memory_is_a_multiple_of_the_request_and_all_of_it_is_counted(
        (count, length, depth) in (10_000..40_000usize, 0..60usize, 1..45usize),
        is_gzipped: bool,
    ) {
        let ample = Budget::new(BUDGET_BYTES);
        // The schema is made once for the process.
        json::request_to_protobuf(Signal::Traces, br#"{"resourceSpans":[]}"#, &ample).unwrap();
        for shape in shapes(count, length, depth) {
            let body = if is_gzipped { gzip::compress(&shape.body, &ample).unwrap().into() } else { shape.body.clone() };
            HELD.set((0, 0));
            let outcome = prepare(&shape, &body, is_gzipped, &ample);
            let peak = HELD.get().1 as usize;
            let is_refused = shape.name == "a string for a list" || (shape.is_json && shape.name == "deep values" && depth > 39);
            prop_assert_eq!(outcome.is_err(), is_refused, "{:?}", shape);
            prop_assert!(peak <= STATED_MULTIPLE * shape.body.len() + FIXED_BYTES, "{peak} for {shape:?}");
            let short_of_it = prepare(&shape, &body, is_gzipped, &Budget::new(peak.saturating_sub(FIXED_BYTES)));
            prop_assert!(short_of_it.is_err_and(|refusal| refusal.is_retryable()), "{shape:?} has memory that is not counted");
        }
    }
}
