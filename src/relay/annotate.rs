//! Adds the overlap attributes to a trace request, after a short wait for the timelines to reach its spans.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::identify::Origin;
use super::requests::Requests;
use super::spans::{self, Group, RESOURCE_GROUPS, Span};
use super::wire;
use crate::clock;
use crate::model::timeline::{Overlap, Timeline};
use crate::model::{Nanos, SECOND};
use crate::observer::Observed;
use crate::otlp::budget::Budget;
use crate::otlp::refusal::Refusal;
use crate::text::clean;

const LONGEST_WAIT: Nanos = 2 * SECOND;
const WAIT_STEP: Duration = Duration::from_millis(20);
/// The most that the attributes add to a span.
const GROWTH_BYTES: usize = 280;
/// The largest annotated copy. The budget has room for it, for two copies made in sending it, and for the request.
const MAX_ANNOTATED_BYTES: usize = 24 << 20;
/// The most by which the attributes may multiply a request. A span with its ids and times stays below it.
const MAX_GROWTH_FACTOR: usize = 8;

/// What became of a request's spans.
#[derive(Default)]
pub struct Outcomes {
    annotated: u64,
    outside_timeline: u64,
    no_jvm: u64,
    too_large: u64,
}

impl Outcomes {
    pub fn labelled(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let usual =
            [("annotated", self.annotated), ("outside_timeline", self.outside_timeline), ("no_jvm", self.no_jvm)];
        usual.into_iter().chain((self.too_large > 0).then_some(("too_large", self.too_large)))
    }

    /// The request goes on as it came, because it would be too large with the attributes.
    pub fn give_up(&mut self) {
        self.too_large += std::mem::take(&mut self.annotated);
    }

    pub fn total(&self) -> u64 {
        self.labelled().map(|(_, spans)| spans).sum()
    }
}

pub struct Annotated {
    /// `None` if the request is to go on as it came.
    pub message: Option<Bytes>,
    pub outcomes: Outcomes,
    pub requests: Option<Requests>,
}

/// A first pass over a trace request: whose spans it has, and how far their timelines must reach.
pub struct Survey {
    request: Bytes,
    jvms: Vec<Arc<Observed>>,
    /// For each of `jvms`, the latest end of its spans on the monotonic clock, if it has any.
    newest_ends: Vec<Option<Nanos>>,
    /// For each of `jvms`, the number of its spans.
    spans: Vec<usize>,
    other_spans: u64,
}

impl Survey {
    pub fn of(request: Bytes, jvms: Vec<Arc<Observed>>) -> Result<Self, Refusal> {
        let wall_offset = clock::wall_offset();
        // A span that claims to end much later is not worth waiting for.
        let latest_end = (clock::now() + LONGEST_WAIT / 2).saturating_add_signed(wall_offset);
        let (mut newest_ends, mut spans, mut other_spans) = (vec![None; jvms.len()], vec![0; jvms.len()], 0);
        for encoded in wire::children(&request, RESOURCE_GROUPS) {
            let (group, origin) = (Group::read(encoded?, latest_end)?, Origin::of(encoded?));
            let Some(index) = origin.find_among(&jvms) else {
                other_spans += group.spans;
                continue;
            };
            origin.record_instance_id(&jvms[index]);
            spans[index] += group.spans as usize;
            newest_ends[index] = Some(group.newest_end.saturating_add_signed(-wall_offset)).max(newest_ends[index]);
        }
        Ok(Self { request, jvms, newest_ends, spans, other_spans })
    }

    /// The most that the request can come to with the attributes.
    pub fn most_bytes(&self) -> usize {
        self.request.len() + self.spans_of_jvms() * GROWTH_BYTES
    }

    fn spans_of_jvms(&self) -> usize {
        self.spans.iter().sum()
    }

    pub async fn wait_for_timelines(&self) {
        let deadline = clock::now() + LONGEST_WAIT;
        for (jvm, newest_end) in self.jvms.iter().zip(&self.newest_ends) {
            let Some(newest_end) = *newest_end else { continue };
            while jvm.is_watched() && jvm.timeline.lock().will_reach(newest_end) && clock::now() < deadline {
                tokio::time::sleep(WAIT_STEP).await;
            }
        }
    }

    /// The second pass: puts overlap on the spans, and collects the routes' requests among them.
    pub fn annotate(self, budget: &Budget) -> Result<Annotated, Refusal> {
        let mut outcomes = Outcomes { no_jvm: self.other_spans, ..Outcomes::default() };
        let limit = MAX_ANNOTATED_BYTES.min(MAX_GROWTH_FACTOR * self.request.len());
        let spans_of_jvms = self.spans_of_jvms() as u64;
        if spans_of_jvms == 0 || self.most_bytes() > limit {
            return Ok(Annotated {
                message: None,
                outcomes: Outcomes { too_large: spans_of_jvms, ..outcomes },
                requests: None,
            });
        }
        let mut requests = Requests::new(&self.jvms, &self.spans, budget)?;
        let mut annotated = budget.buffer(self.most_bytes())?;
        wire::rewrite(&self.request, RESOURCE_GROUPS, annotated.as_vec(), |group, out| {
            let Some(index) = Origin::of(group).find_among(&self.jvms) else {
                out.extend_from_slice(group);
                return Ok(());
            };
            let timeline = &self.jvms[index].timeline;
            spans::annotate(group, out, |span| {
                requests.add(index, span);
                let overlap = if span.annotated { Overlap::default() } else { overlap_of(span, &timeline.lock()) };
                if overlap.is_known() || span.annotated {
                    outcomes.annotated += 1;
                } else {
                    outcomes.outside_timeline += 1;
                }
                overlap
            })
        })?;
        Ok(Annotated { message: Some(annotated.freeze()), outcomes, requests: Some(requests) })
    }
}

fn overlap_of(span: &Span<'_>, timeline: &Timeline) -> Overlap {
    let Some((period, place_is_sure)) = timeline.wall.place(span.period) else { return Overlap::default() };
    // Cleaning a name allocates, so it is done only where there may be stalls to match.
    let thread = span.thread.filter(|_| timeline.has_stops()).map(clean);
    let mut overlap = timeline.overlap(period, thread.as_deref());
    if let Some(pauses) = &mut overlap.pauses {
        pauses.exact &= place_is_sure;
    }
    overlap
}
