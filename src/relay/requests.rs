//! Collects the requests in a batch of spans, and names their routes.

use std::sync::Arc;

use super::spans::Span;
use crate::clock;
use crate::model::routes::Request;
use crate::model::timeline::track::Period;
use crate::model::{Nanos, SECOND};
use crate::observer::Observed;
use crate::otlp::budget::{Budget, Share};
use crate::otlp::refusal::Refusal;

/// These bound the work on a name. The label is shorter still.
const MAX_WORDS: usize = 64;
const MAX_WORD_CHARS: usize = 256;

/// A batch's requests. They are held until the collector has answered, since a batch that it puts off comes again.
pub struct Requests {
    /// Each JVM that has spans in the batch, by its index in the survey.
    by_jvm: Vec<Option<(Arc<Observed>, Vec<Request>)>>,
    name: String,
    now: Nanos,
    wall_offset: i64,
    _share: Share,
}

impl Requests {
    /// `spans` has the number of each JVM's spans.
    pub fn new(jvms: &[Arc<Observed>], spans: &[usize], budget: &Budget) -> Result<Self, Refusal> {
        let _share = budget.take(spans.iter().sum::<usize>() * size_of::<Request>())?;
        let list =
            |(jvm, &spans): (&Arc<Observed>, &usize)| (spans > 0).then(|| (jvm.clone(), Vec::with_capacity(spans)));
        let by_jvm = jvms.iter().zip(spans).map(list).collect();
        Ok(Self { by_jvm, name: String::new(), now: clock::now(), wall_offset: clock::wall_offset(), _share })
    }

    pub fn add(&mut self, jvm_index: usize, span: &Span<'_>) {
        let Some((jvm, requests)) = self.by_jvm[jvm_index].as_mut().filter(|_| span.is_local_root()) else { return };
        let [start, end] =
            [span.period.start, span.period.end].map(|time| time.saturating_add_signed(-self.wall_offset));
        // A span whose times cannot be right is still counted, as one from long ago.
        let is_placed = start <= end && end <= self.now + SECOND;
        let period = if is_placed { Period { start, end: end.max(start + 1) } } else { Period { start: 0, end: 1 } };
        write_name(span, &mut self.name);
        requests.push(Request {
            period,
            thread: span.thread_id,
            route: jvm.requests.lock().id_of(&self.name, self.now),
        });
    }

    pub fn deliver(self) {
        self.by_jvm.iter().flatten().for_each(|(jvm, requests)| jvm.requests.lock().add(requests));
    }
}

/// Writes `GET /cart/{id}`, or else the span's name up to any raw URL in it.
fn write_name(span: &Span<'_>, name: &mut String) {
    let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
    name.clear();
    if span.route.is_empty() {
        let is_kept = |word: &&str| !is_raw_url(word, text(span.path));
        text(span.name).split(' ').take_while(is_kept).take(MAX_WORDS).for_each(|word| push_word(name, word));
    } else {
        push_word(name, text(span.method));
        push_word(name, text(span.route));
    }
}

fn push_word(name: &mut String, word: &str) {
    if !name.is_empty() && !word.is_empty() {
        name.push(' ');
    }
    let end = if word.len() <= MAX_WORD_CHARS { None } else { word.char_indices().nth(MAX_WORD_CHARS) };
    name.push_str(end.map_or(word, |(end, _)| &word[..end]));
}

/// `path` is the request's own path or URL, where the span has it. gRPC's `shop.Cart/Add` is no URL.
fn is_raw_url(word: &str, path: &str) -> bool {
    let Some((before, rest)) = word.split_once('/') else { return false };
    let is_id = |segment: &str| {
        let digits = segment.bytes().filter(u8::is_ascii_digit).count();
        digits > 0 && (digits == segment.len() || digits >= 3)
    };
    let is_own_path = before.is_empty() && !rest.is_empty() && path.contains(word);
    is_own_path || word.contains("://") || word.contains(['?', '=', '@', '%']) || rest.split('/').any(is_id)
}

#[test]
fn a_raw_url_is_never_part_of_a_name() {
    let name = |name: &str, method: &str, route: &str, path: &str| {
        let [name, method, route, path] = [name, method, route, path].map(str::as_bytes);
        let mut written = "left over".to_owned();
        write_name(&Span { name, method, route, path, ..Span::default() }, &mut written);
        written
    };
    assert_eq!(name("GET /cart/7", "GET", "/cart/{id}", "/cart/7"), "GET /cart/{id}");
    assert_eq!(name("anything", "", "/health", "/health"), "/health");
    for kept in ["orders process", "shop.v1.Cart/Add", "GET /api/v2/cart/{id}", "GET"] {
        assert_eq!(name(kept, "GET", "", "/api/v2/cart/7"), kept);
    }
    for raw in ["/users/ann", "/cart/7", "/find?q=x", "https://shop.example/a", "/o/3f9c2ab1/items", "/u/a@b.example"] {
        assert_eq!(name(&format!("GET {raw} more"), "GET", "", "/users/ann?tab=2"), "GET");
    }
    assert_eq!(name(&"é".repeat(9_999), "", "", "").chars().count(), MAX_WORD_CHARS);
}
