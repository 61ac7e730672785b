//! The JVMs being watched, as the rest of jvmtap sees them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::clock;
use crate::history::{CHART_RETENTION, History};
use crate::model::identity::{Identity, TargetId};
use crate::model::snapshot::Snapshot;
use crate::model::timeline::Timeline;
use crate::model::{Nanos, SECOND};
use crate::routes::inbox::Inbox;
use crate::stop::Stop;

/// The age at which a snapshot is withheld. Counters that stood still would read as an idle JVM.
const STALE_AFTER: Nanos = 10 * SECOND;
/// A search for JVMs that takes longer than this is stuck.
const LONGEST_SEARCH: Nanos = 60 * SECOND;
/// How many exited JVMs are kept. A build machine ends many each minute.
const MAX_EXITED: usize = 20;

/// One watched JVM.
#[derive(Default)]
pub struct Observed {
    pub identity: Arc<Identity>,
    pub timeline: Mutex<Timeline>,
    pub history: Mutex<History>,
    pub requests: Mutex<Inbox>,
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    last_while_running: Mutex<Option<Arc<Snapshot>>>,
    /// Set when the JVM has ended, or jvmtap is stopping.
    pub(super) stop: Stop,
}

impl Observed {
    pub fn new(identity: Identity) -> Self {
        Self { identity: Arc::new(identity), ..Self::default() }
    }

    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.last_snapshot().filter(|snapshot| clock::now() < snapshot.taken_at + STALE_AFTER)
    }

    /// The last snapshot however old, as of a JVM that has exited.
    pub fn last_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.lock().clone()
    }

    /// The last snapshot in which the JVM was not stopped.
    pub fn last_while_running(&self) -> Option<Arc<Snapshot>> {
        self.last_while_running.lock().clone()
    }

    /// Whether its sampler has published nothing for so long that its series are withheld.
    pub fn is_stale(&self) -> bool {
        self.last_snapshot().is_some() && self.snapshot().is_none()
    }

    pub fn is_watched(&self) -> bool {
        !self.stop.is_set()
    }

    pub(super) fn publish(&self, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        if snapshot.stopped != Some(true) {
            *self.last_while_running.lock() = Some(snapshot.clone());
        }
        *self.snapshot.lock() = Some(snapshot);
    }
}

/// What is kept of an exited JVM, for [`CHART_RETENTION`].
pub struct Exited {
    /// When its end was noticed.
    pub at: Nanos,
    pub last_snapshot: Arc<Snapshot>,
    pub history: History,
}

#[derive(Default)]
pub struct Fleet {
    jvms: Mutex<BTreeMap<TargetId, Arc<Observed>>>,
    /// Every JVM that was ever watched, where that is asked for.
    all_ever: Option<Mutex<Vec<Arc<Observed>>>>,
    /// Oldest first.
    exited: Mutex<VecDeque<Arc<Exited>>>,
    has_found_any: AtomicBool,
    started_at: OnceLock<Nanos>,
    last_search: Mutex<Option<Nanos>>,
}

impl Fleet {
    /// A fleet that also keeps the JVMs that have ended.
    pub fn remembering() -> Self {
        Self { all_ever: Some(Mutex::default()), ..Self::default() }
    }

    /// In the order in which they were found.
    pub fn jvms(&self) -> Vec<Arc<Observed>> {
        self.jvms.lock().values().cloned().collect()
    }

    pub fn all_ever(&self) -> Vec<Arc<Observed>> {
        self.all_ever.as_ref().map(|all| all.lock().clone()).unwrap_or_default()
    }

    /// The JVMs that have exited in the last minutes. Only the views show them.
    pub fn exited(&self) -> Vec<Arc<Exited>> {
        self.exited.lock().iter().cloned().collect()
    }

    pub fn has_found_any(&self) -> bool {
        self.has_found_any.load(Ordering::Relaxed)
    }

    pub fn snapshots(&self) -> Vec<Arc<Snapshot>> {
        self.jvms().iter().filter_map(|jvm| jvm.snapshot()).collect()
    }

    /// Whether JVMs have been searched for once.
    pub fn is_ready(&self) -> bool {
        self.last_search.lock().is_some()
    }

    /// Whether jvmtap has just started, and has yet to find and read the JVMs that were running then.
    pub fn is_starting(&self, now: Nanos) -> bool {
        let is_young = self.started_at.get().is_none_or(|&started_at| now < started_at + STALE_AFTER);
        is_young && (!self.is_ready() || self.jvms().iter().any(|jvm| jvm.last_snapshot().is_none()))
    }

    /// Whether the search for JVMs has not finished for long, so that new ones would be missed.
    pub fn is_search_stuck(&self, now: Nanos) -> bool {
        let since = self.last_search.lock().or(self.started_at.get().copied());
        since.is_some_and(|since| now > since + LONGEST_SEARCH)
    }

    pub(super) fn note_start(&self, now: Nanos) {
        self.started_at.get_or_init(|| now);
    }

    pub(super) fn note_search(&self, now: Nanos) {
        *self.last_search.lock() = Some(now);
        self.exited.lock().retain(|jvm| now < jvm.at + CHART_RETENTION);
    }

    pub(super) fn note_exit(&self, observed: &Observed, now: Nanos) {
        let Some(last_snapshot) = observed.last_snapshot() else { return };
        let history = History { lead_up: Default::default(), ..observed.history.lock().clone() };
        let mut exited = self.exited.lock();
        if exited.len() == MAX_EXITED {
            exited.pop_front();
        }
        exited.push_back(Arc::new(Exited { at: now, last_snapshot, history }));
    }

    pub(super) fn list(self: &Arc<Self>, observed: Arc<Observed>) -> Listing {
        self.jvms.lock().insert(observed.identity.id, observed.clone());
        self.has_found_any.store(true, Ordering::Relaxed);
        if let Some(all) = &self.all_ever {
            all.lock().push(observed.clone());
        }
        Listing { fleet: self.clone(), observed }
    }
}

/// Takes a JVM off the list however its watch ends. If it lives on, discovery finds it again.
pub(super) struct Listing {
    fleet: Arc<Fleet>,
    observed: Arc<Observed>,
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.fleet.jvms.lock().remove(&self.observed.identity.id);
        self.observed.stop.set();
    }
}

#[test]
fn a_first_search_that_never_ends_is_stuck() {
    let fleet = Fleet::default();
    fleet.note_start(SECOND);
    assert!(!fleet.is_search_stuck(SECOND + LONGEST_SEARCH) && fleet.is_search_stuck(2 * SECOND + LONGEST_SEARCH));
    fleet.note_search(3 * SECOND);
    assert!(!fleet.is_search_stuck(2 * SECOND + LONGEST_SEARCH));
}

#[test]
fn the_start_lasts_until_every_jvm_is_read_or_for_a_bounded_time() {
    let (fleet, observed) = (Arc::new(Fleet::default()), Arc::new(Observed::default()));
    fleet.note_start(0);
    assert!(fleet.is_starting(SECOND));
    let _listing = fleet.list(observed.clone());
    fleet.note_search(SECOND);
    assert!(fleet.is_starting(SECOND) && !fleet.is_starting(STALE_AFTER));
    observed.publish(Snapshot::default());
    assert!(!fleet.is_starting(SECOND));
}

#[test]
fn only_the_latest_exits_are_kept_and_only_for_a_while() {
    let (fleet, observed) = (Arc::new(Fleet::default()), Arc::new(Observed::default()));
    observed.publish(Snapshot::default());
    drop(fleet.list(observed.clone()));
    for second in 0..30 {
        fleet.note_exit(&observed, second * SECOND);
    }
    assert_eq!((fleet.exited().len(), fleet.exited()[0].at), (MAX_EXITED, 10 * SECOND));
    fleet.note_search(28 * SECOND + CHART_RETENTION);
    assert_eq!(fleet.exited().len(), 1);
    fleet.note_search(29 * SECOND + CHART_RETENTION);
    assert!(fleet.exited().is_empty() && fleet.has_found_any());
}
