//! Adds the overlap attributes to a trace request, after a short wait for the timelines to reach its spans.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::intake::Received;
use super::spans::{self, Group, RESOURCE_GROUPS, Span};
use super::{identify, wire};
use crate::clock;
use crate::model::timeline::{Overlap, Timeline};
use crate::model::{Nanos, SECOND};
use crate::observer::{Fleet, Observed};
use crate::otlp::refusal::Refusal;
use crate::text::clean;

const LONGEST_WAIT: Nanos = 2 * SECOND;
/// The most that the attributes add to a span.
const GROWTH_BYTES: usize = 270;
const WAIT_STEP: Duration = Duration::from_millis(20);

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

/// The request with overlap on its spans, and what became of them. `None` in place of the request if it is to go on
/// as it came.
pub async fn annotate(received: &mut Received, fleet: &Fleet) -> Result<(Option<Bytes>, Outcomes), Refusal> {
    let request = received.message.clone();
    let mut matched = 0;
    let deadline = clock::now() + LONGEST_WAIT;
    let jvms = fleet.jvms();
    let identities: Vec<_> = jvms.iter().map(|jvm| &*jvm.identity).collect();
    let mut outcomes = Outcomes::default();
    let mut senders: Vec<Option<(&Arc<Observed>, Nanos)>> = Vec::new();
    let (now, wall_offset) = (clock::now(), clock::wall_offset());
    for group in wire::children(&request, RESOURCE_GROUPS) {
        let group = Group::read(group?)?;
        let jvm = identify::find(&group.resource, &identities).map(|place| &jvms[place]);
        match jvm {
            Some(_) => matched += group.spans,
            None => outcomes.no_jvm += group.spans,
        }
        // A span that claims to end after the deadline is not worth waiting for.
        let ends = group
            .ends
            .iter()
            .map(|end| end.saturating_add_signed(-wall_offset))
            .filter(|&end| end < now + LONGEST_WAIT / 2);
        senders.push(jvm.map(|jvm| (jvm, ends.max().unwrap_or(0))));
    }
    let most_bytes = request.len() + matched as usize * GROWTH_BYTES;
    if matched == 0 || !received.reserve(most_bytes)? {
        return Ok((None, Outcomes { too_large: matched, ..outcomes }));
    }
    for (jvm, newest_end) in senders.iter().flatten() {
        while jvm.is_watched() && jvm.timeline.lock().will_reach(*newest_end) && clock::now() < deadline {
            tokio::time::sleep(WAIT_STEP).await;
        }
    }

    let mut senders = senders.into_iter();
    let mut annotated = Vec::with_capacity(most_bytes);
    wire::rewrite(&request, RESOURCE_GROUPS, &mut annotated, |group, out| {
        let Some((jvm, _)) = senders.next().flatten() else {
            out.extend_from_slice(group);
            return Ok(());
        };
        spans::annotate(group, out, |span| {
            let overlap = if span.annotated { Overlap::default() } else { overlap_of(span, &jvm.timeline.lock()) };
            if overlap.is_known() || span.annotated {
                outcomes.annotated += 1;
            } else {
                outcomes.outside_timeline += 1;
            }
            overlap
        })
    })?;
    Ok((Some(annotated.into()), outcomes))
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
