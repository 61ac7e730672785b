//! Follows JVMs as they come and go. Each has two threads: a sampler, and a link that talks to it.

pub mod link;
mod pause_feed;
mod poller;
pub mod recorder;
mod sampler;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tracing::{error_span, info, warn};

use self::link::{Link, Updates};
use self::recorder::Recording;
use self::sampler::Sampler;
use crate::clock;
use crate::discovery::pods::Pods;
use crate::discovery::target::Target;
use crate::discovery::{Discovered, Scanner, Selection};
use crate::model::history::History;
use crate::model::overview::Overview;
use crate::model::snapshot::{Identity, Snapshot};
use crate::model::status::{Problem, Reason, Source};
use crate::model::threads::table::ThreadLimits;
use crate::model::timeline::Timeline;
use crate::model::{Nanos, SECOND};
use crate::source::jmx::JavaHome;
use crate::stop::Stop;

const DISCOVERY_PACE: Duration = Duration::from_secs(1);
/// Counters that stood still would read as an idle JVM, so a snapshot this old is withheld.
const STALE_AFTER: Nanos = 10 * SECOND;
const GOODBYE_TIME: Nanos = 3 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Also attach, and poll JMX
    Attach,
    /// Send the JVM nothing, and start no embedded JVM
    Passive,
}

pub struct Options {
    pub mode: Mode,
    pub selected_explicitly: bool,
    pub pod_labels_from: Option<PathBuf>,
    pub interval: Duration,
    pub jmx_interval: Duration,
    pub attach_delay: Duration,
    pub warm_up_limit: Duration,
    /// In cores, for each target.
    pub overhead_budget: f64,
    pub span_stacks: bool,
    /// Whether to catch JVMs from start to end, quickly and without JMX, as `jvmtap run` does.
    pub whole_run: bool,
    pub limits: ThreadLimits,
    pub java_home: Result<JavaHome, Problem>,
    /// Whether to switch on the JVM's log through `VM.log`.
    pub follow_log: bool,
    /// `None` where nothing needs a timeline.
    pub recording: Option<Recording>,
}

/// What the rest of jvmtap sees of one JVM.
#[derive(Default)]
pub struct Observed {
    pub identity: Arc<Identity>,
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    pub timeline: Mutex<Timeline>,
    history: Mutex<History>,
    stop: Stop,
}

impl Observed {
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.last_snapshot().filter(|snapshot| clock::now() < snapshot.taken_at + STALE_AFTER)
    }

    /// However old, as of a JVM that has exited.
    pub fn last_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.lock().clone()
    }

    pub fn is_watched(&self) -> bool {
        !self.stop.is_set()
    }

    fn publish(&self, snapshot: Snapshot) {
        self.history.lock().add(&snapshot);
        *self.snapshot.lock() = Some(Arc::new(snapshot));
    }
}

/// The JVMs being watched, by pid.
#[derive(Default)]
pub struct Fleet {
    jvms: Mutex<BTreeMap<i32, Arc<Observed>>>,
    has_scanned: AtomicBool,
}

impl Fleet {
    pub fn jvms(&self) -> Vec<Arc<Observed>> {
        self.jvms.lock().values().cloned().collect()
    }

    pub fn snapshots(&self) -> Vec<Arc<Snapshot>> {
        self.jvms().iter().filter_map(|jvm| jvm.snapshot()).collect()
    }

    pub fn overviews(&self, recent: Nanos, step_seconds: usize) -> Vec<Overview> {
        let overview =
            |jvm: &Arc<Observed>| Some(Overview::new(jvm.snapshot()?, &jvm.history.lock(), recent, step_seconds));
        self.jvms().iter().filter_map(overview).collect()
    }

    /// Whether `/proc` has been searched once.
    pub fn is_ready(&self) -> bool {
        self.has_scanned.load(Ordering::Acquire)
    }
}

/// Takes a JVM off the list however its sampler ends. After a panic, discovery finds it again.
struct Listing {
    fleet: Arc<Fleet>,
    pid: i32,
}

impl Drop for Listing {
    fn drop(&mut self) {
        if let Some(observed) = self.fleet.jvms.lock().remove(&self.pid) {
            observed.stop.set();
        }
    }
}

pub struct Supervisor {
    pub fleet: Arc<Fleet>,
    stop: Stop,
    thread: JoinHandle<()>,
}

impl Supervisor {
    pub fn start(fleet: Arc<Fleet>, selection: Selection, options: Options) -> io::Result<Self> {
        let stop = Stop::default();
        let thread = Builder::new().name("discovery".into()).spawn({
            let (fleet, stop) = (fleet.clone(), stop.clone());
            move || supervise(selection, &Arc::new(options), &fleet, &stop)
        })?;
        Ok(Self { fleet, stop, thread })
    }

    /// Gives the JVMs' threads a moment to tidy up. One that a hung target holds is left behind.
    pub fn shut_down(self) {
        self.stop.set();
        let deadline = clock::now() + GOODBYE_TIME;
        while !self.thread.is_finished() && clock::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn supervise(selection: Selection, options: &Arc<Options>, fleet: &Arc<Fleet>, stop: &Stop) {
    let advice = selection.advice();
    if !selection.is_explicit() {
        info!("no --pid or --match is set, so every visible JVM is watched");
    }
    let mut scanner = Scanner::new(selection);
    let mut pods = options.pod_labels_from.clone().map(Pods::new);
    let mut threads: Vec<JoinHandle<()>> = Vec::new();
    let mut empty_scans = 0u64;
    loop {
        let found = scanner.scan(|pid| fleet.jvms.lock().contains_key(&pid));
        if let Some(pods) = &mut pods {
            let watched = fleet.jvms();
            pods.identify(found.iter().map(|jvm| &jvm.identity).chain(watched.iter().map(|jvm| &*jvm.identity)));
        }
        for discovered in found {
            let pid = discovered.identity.pid;
            match watch(discovered, options, fleet) {
                Ok(started) => threads.extend(started),
                Err(error) => warn!(pid, "cannot watch the JVM: {error}"),
            }
        }
        threads.retain(|thread| !thread.is_finished());
        empty_scans = if fleet.jvms.lock().is_empty() { empty_scans + 1 } else { 0 };
        // Not at once: a JVM that starts together with jvmtap needs a moment.
        if empty_scans == 3 {
            info!("no JVM found; still looking. {advice}");
        }
        fleet.has_scanned.store(true, Ordering::Release);
        if !stop.sleep(if options.whole_run { DISCOVERY_PACE / 10 } else { DISCOVERY_PACE }) {
            break;
        }
    }
    fleet.jvms().iter().for_each(|jvm| jvm.stop.set());
    for thread in threads {
        thread.join().ok();
    }
}

fn watch(discovered: Discovered, options: &Arc<Options>, fleet: &Arc<Fleet>) -> io::Result<Vec<JoinHandle<()>>> {
    let (target, identity) = (Arc::<Target>::from(discovered.target), Arc::new(discovered.identity));
    let span = error_span!("target", jvm = &*identity.name, pid = identity.pid);
    let (sender, receiver) = mpsc::channel();
    let updates = Updates(sender);
    let permitted = link::permitted(&target, options).cloned();
    let sources = [Source::Attach, Source::Jmx, Source::GcLog];
    updates.down(
        &sources[..2 + usize::from(options.follow_log)],
        &permitted.clone().err().unwrap_or(Reason::Starting.into()),
    );

    let observed = Arc::new(Observed { identity: identity.clone(), ..Observed::default() });
    fleet.jvms.lock().insert(identity.pid, observed.clone());
    let listing = Listing { fleet: fleet.clone(), pid: identity.pid };
    let sampler = Builder::new().name("sampler".into()).spawn({
        let (target, options, observed, span, updates) =
            (target.clone(), options.clone(), observed.clone(), span.clone(), updates.clone());
        move || {
            // The sampler's own sender keeps the channel open, and so its timeouts working, when there is no link.
            let _held = (span.enter(), listing, updates);
            info!("watching the JVM");
            match Sampler::new(target, options, observed) {
                Ok(sampler) => sampler.run(&receiver),
                Err(error) => warn!("cannot read the JVM's threads: {error}"),
            }
            info!("no longer watching the JVM");
        }
    })?;

    let options = options.clone();
    let spawn_link = |java_home: JavaHome| {
        let run = move || span.in_scope(|| Link::new(&target, &options, updates, &observed).run(&java_home));
        Builder::new().name("link".into()).spawn(run)
    };
    Ok([sampler].into_iter().chain(permitted.ok().map(spawn_link).transpose()?).collect())
}
