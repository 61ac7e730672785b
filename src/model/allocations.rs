//! From Flight Recorder's events to bytes by stack.
//!
//! How much a pool of threads allocated comes from the JVM's own count for each thread, at the start and at the end.
//! The samples only say how those bytes are shared among stacks, because their weights alone can be far off.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::profile::Profile;
use super::threads::pools;
use super::threads::role::Role;
use super::{JavaId, Nanos};
use crate::text::Text;

/// Stands for the stack and the class of bytes that were counted in a pool with no sample.
pub const NOT_SAMPLED: &str = "[not sampled]";
/// Virtual threads have the samples and their carriers have the counts, so they are one pool.
const VIRTUAL_THREADS: &str = "virtual threads";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// Weighs all that its thread has allocated since its last sample, even if that was before the recording.
    Sample,
    /// Weighs the whole of a new thread-local allocation buffer (TLAB), which the thread may never fill.
    NewTlab,
    OutsideTlab,
    /// All that a thread has allocated in its life.
    Count,
    ThreadStart,
    ThreadEnd,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sample => "jdk.ObjectAllocationSample",
            Self::NewTlab => "jdk.ObjectAllocationInNewTLAB",
            Self::OutsideTlab => "jdk.ObjectAllocationOutsideTLAB",
            Self::Count => "jdk.ThreadAllocationStatistics",
            Self::ThreadStart => "jdk.ThreadStart",
            Self::ThreadEnd => "jdk.ThreadEnd",
        }
    }
}

#[derive(Clone, Debug)]
pub struct EventThread {
    pub id: JavaId,
    pub name: Text,
    pub is_virtual: bool,
    pub is_carrier: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: EventKind,
    pub time: Nanos,
    pub thread: EventThread,
    pub bytes: u64,
    pub class: Text,
    /// As `Class.method`, outermost first.
    pub frames: Arc<[Text]>,
}

pub struct Allocations {
    /// Weighted in bytes. The last frame of each stack is the class that was allocated.
    pub profile: Profile,
    pub elapsed: Nanos,
    pub samples: usize,
    /// Threads that lack a count at one end. They have only the bytes that their samples prove.
    pub uncounted_threads: usize,
}

/// One thread's events, in order of time.
#[derive(Default)]
struct History<'a> {
    counts: Vec<u64>,
    samples: Vec<&'a Event>,
    has_started: bool,
    has_ended: bool,
}

/// A sample, and the bytes that it stands for.
type Weighted<'a> = (&'a Event, f64);

#[derive(Default)]
struct Pool<'a> {
    counted: f64,
    /// The samples that share `counted`.
    samples: Vec<Weighted<'a>>,
    virtual_samples: Vec<Weighted<'a>>,
    /// Carriers that are older than the recording.
    old_carriers: usize,
    /// The samples of threads that have no count.
    uncounted: Vec<Weighted<'a>>,
}

impl Allocations {
    /// `None` if no thread has a count at both ends, as when the recording has lost its beginning.
    pub fn of(mut events: Vec<Event>) -> Option<Self> {
        events.sort_by_key(|event| event.time);
        let is_count = |event: &Event| event.kind == EventKind::Count;
        let events = &events[events.iter().position(is_count)?..=events.iter().rposition(is_count)?];
        let histories = histories(events);
        if !histories.values().any(|(_, history)| history.counts.len() > 1) {
            return None;
        }

        let (mut by_name, mut samples, mut uncounted_threads) = (BTreeMap::<Text, Pool<'_>>::new(), 0, 0);
        for (thread, history) in histories.values().filter(|(thread, _)| !is_runtimes_own(thread)) {
            let is_pooled = thread.is_virtual || thread.is_carrier;
            let name = if is_pooled { VIRTUAL_THREADS.into() } else { pools::fold(&thread.name, false) };
            let pool = by_name.entry(name).or_default();
            samples += history.samples.len();
            if thread.is_virtual {
                pool.virtual_samples.extend(history.samples.iter().map(|&sample| (sample, sample.bytes as f64)));
            } else if let Some(counted) = history.counted() {
                pool.counted += counted;
                pool.samples.extend(history.weighted(counted));
                pool.old_carriers += usize::from(thread.is_carrier && !history.has_started);
            } else if history.has_ended || !history.samples.is_empty() {
                pool.uncounted.extend(history.weighted(0.0));
                uncounted_threads += 1;
            }
        }
        let mut profile = Profile::default();
        by_name.into_iter().for_each(|(name, pool)| pool.add_to(&mut profile, &name));
        let elapsed = events.last()?.time - events.first()?.time;
        (elapsed > 0).then_some(Self { profile, elapsed, samples, uncounted_threads })
    }
}

fn histories(events: &[Event]) -> BTreeMap<JavaId, (&EventThread, History<'_>)> {
    let mut histories = BTreeMap::new();
    for event in events {
        let (_, history) = histories.entry(event.thread.id).or_insert_with(|| (&event.thread, History::default()));
        match event.kind {
            EventKind::Count => history.counts.push(event.bytes),
            EventKind::ThreadStart => history.has_started = true,
            EventKind::ThreadEnd => history.has_ended = true,
            EventKind::Sample | EventKind::NewTlab | EventKind::OutsideTlab => history.samples.push(event),
        }
    }
    histories
}

/// The threads that serve the recording, and the compilers', which come and go by themselves.
fn is_runtimes_own(thread: &EventThread) -> bool {
    thread.name.starts_with("JFR ") || matches!(Role::of(&thread.name), Role::AttachListener | Role::Jit)
}

impl<'a> History<'a> {
    /// What the thread allocated during the recording, by the JVM's count.
    fn counted(&self) -> Option<f64> {
        match self.counts[..] {
            _ if self.has_ended => None,
            [.., last] if self.has_started => Some(last as f64),
            [first, .., last] => Some(last.saturating_sub(first) as f64),
            _ => None,
        }
    }

    /// A first sample whose weight cannot be believed gets at most what the others leave of `counted`, and at most
    /// their mean: what they leave includes all that came after the last one.
    fn weighted(&self, counted: f64) -> Vec<Weighted<'a>> {
        let mut weighted: Vec<_> = self.samples.iter().map(|&sample| (sample, sample.bytes as f64)).collect();
        if let [(first, weight), rest @ ..] = &mut weighted[..] {
            let is_doubtful = match first.kind {
                EventKind::Sample => !self.has_started,
                // Only the next TLAB shows that one was filled.
                EventKind::NewTlab => self.counted().is_none(),
                _ => false,
            };
            if is_doubtful {
                let mean = if rest.is_empty() { counted } else { sum(rest) / rest.len() as f64 };
                *weight = weight.min(counted - sum(rest)).min(mean).max(0.0);
            }
        }
        weighted
    }
}

fn sum(samples: &[Weighted<'_>]) -> f64 {
    samples.iter().map(|(_, weight)| weight).sum()
}

impl Pool<'_> {
    fn add_to(mut self, profile: &mut Profile, name: &Text) {
        // A virtual thread's sample does not name its carrier. The carriers' first samples are among the heaviest.
        self.virtual_samples.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let believable = self.virtual_samples.get(self.old_carriers).map_or(1.0, |&(_, weight)| weight);
        self.samples.extend(self.virtual_samples.iter().map(|&(sample, weight)| (sample, weight.min(believable))));

        let sampled = sum(&self.samples);
        if sampled == 0.0 {
            profile.add_stack(vec![name.clone(), NOT_SAMPLED.into(), NOT_SAMPLED.into()], self.counted as u64);
            self.samples.clear();
        }
        let shares = self.samples.iter().map(|&(sample, weight)| (sample, weight / sampled * self.counted));
        for (sample, bytes) in shares.chain(self.uncounted) {
            let stack = [name].into_iter().chain(&*sample.frames).chain([&sample.class]);
            profile.add_stack(stack.cloned().collect(), bytes.round() as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::EventKind::*;
    use super::*;

    /// Each row is an event's kind, thread, bytes and method. The thread `idle` gives the recording its two ends.
    fn allocations(rows: &[(EventKind, &str, u64, &str)]) -> Allocations {
        let end = [(Count, "idle", 5, "")];
        Allocations::of(events(&[&end, rows, &end].concat())).unwrap()
    }

    fn events(rows: &[(EventKind, &str, u64, &str)]) -> Vec<Event> {
        let event = |(time, &(kind, name, bytes, method)): (usize, &(EventKind, &str, u64, &str))| Event {
            kind,
            time: time as Nanos,
            thread: EventThread {
                id: rows.iter().position(|row| row.1 == name).unwrap() as JavaId,
                name: name.into(),
                is_virtual: name.starts_with("virtual"),
                is_carrier: name.starts_with("carrier"),
            },
            bytes,
            class: "byte[]".into(),
            frames: [method.into()].into(),
        };
        rows.iter().enumerate().map(event).collect()
    }

    fn by_method(allocations: &Allocations) -> Vec<(&str, u64)> {
        allocations.profile.stacks.iter().map(|(stack, &bytes)| (&*stack[1], bytes)).collect()
    }

    #[test]
    fn a_first_sample_does_not_bring_the_past_along() {
        let found = allocations(&[
            (Count, "w", 9000, ""),
            (Sample, "w", 9010, "a"),
            (Sample, "w", 90, "b"),
            (Count, "w", 9100, ""),
        ]);
        assert_eq!((by_method(&found), found.uncounted_threads), (vec![("a", 10), ("b", 90)], 0));
    }

    #[test]
    fn a_first_sample_does_not_get_what_came_after_the_last() {
        let found = allocations(&[
            (Count, "w", 9000, ""),
            (Sample, "w", 9010, "a"),
            (Sample, "w", 10, "b"),
            (Count, "w", 9100, ""),
        ]);
        assert_eq!(by_method(&found), [("a", 50), ("b", 50)]);
    }

    #[test]
    fn a_pools_count_is_shared_among_its_samples_and_kept_where_it_has_none() {
        let found = allocations(&[
            (Count, "w-1", 0, ""),
            (Count, "w-2", 0, ""),
            (Count, "x", 1, ""),
            (NewTlab, "w-1", 100, "a"),
            (OutsideTlab, "w-1", 300, "b"),
            (Count, "w-1", 350, ""),
            (Count, "w-2", 10, ""),
            (Count, "x", 8, ""),
        ]);
        assert_eq!(by_method(&found), [("a", 90), ("b", 270), (NOT_SAMPLED, 7)]);
    }

    #[test]
    fn a_new_thread_counts_from_zero_and_one_that_ends_has_only_what_is_proved() {
        let found = allocations(&[
            (Count, "old", 9000, ""),
            (ThreadStart, "new", 0, ""),
            (ThreadStart, "brief", 0, ""),
            (Sample, "old", 9010, "a"),
            (Sample, "old", 20, "a"),
            (Sample, "new", 30, "b"),
            (NewTlab, "brief", 500, "c"),
            (ThreadEnd, "old", 0, ""),
            (ThreadEnd, "brief", 0, ""),
            (Count, "new", 40, ""),
        ]);
        assert_eq!((by_method(&found), found.uncounted_threads), (vec![("b", 40), ("a", 20)], 2));
    }

    #[test]
    fn virtual_threads_share_their_carriers_count() {
        let found = allocations(&[
            (Count, "carrier", 9000, ""),
            (Sample, "virtual-1", 9010, "a"),
            (Sample, "virtual-2", 10, "b"),
            (Sample, "virtual-3", 10, "b"),
            (Count, "carrier", 9030, ""),
        ]);
        assert_eq!(by_method(&found), [("a", 10), ("b", 20)]);
    }

    #[test]
    fn a_recording_that_has_lost_its_beginning_gives_no_figure() {
        assert!(
            Allocations::of(events(&[(NewTlab, "w", 9, "a"), (Count, "w", 9000, ""), (Count, "x", 1, "")])).is_none()
        );
    }
}
