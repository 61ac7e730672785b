//! Keeps the names and states of a JVM's Java threads up to date, reading the objects only of those that may have changed.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use super::locks::{Waiter, Waiters};
use super::tids::KernelThreads;
use crate::hotspot::memory::Address;
use crate::hotspot::strings::FoundText;
use crate::hotspot::thread_objects::ThreadReading;
use crate::hotspot::threads::NativeThread;
use crate::hotspot::vm::Vm;
use crate::model::reading::{ThreadInfo, ThreadState};
use crate::model::threads::java_threads::{JavaThread, JavaThreads, UnnamedThread};
use crate::model::threads::kernel_name;
use crate::model::{JavaId, Tid};
use crate::problem::Problem;
use crate::text::{Text, clean};

/// Idle threads read in each scan, in turn: `notify` and `setName` change a thread that does not run.
const ROTATING_SLICE: usize = 64;
/// Threads read between two checks that no pause has come.
const BATCH: usize = 32;
/// Threads whose objects could not be trusted, tried again in turn between scans.
const RETRIES: usize = 32;
/// The JVM's own kinds of thread are hidden from Java, but for these.
const SHOWN_TO_JAVA: [&str; 3] = ["Notification Thread", "Attach Listener", "JFR Recorder Thread"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// Its object has yet to be read, which only a pause can put off.
    Due,
    /// Its object could not be trusted, and is tried again from time to time.
    Doubtful,
    Read,
}

struct Known {
    native: NativeThread,
    tid: Option<Tid>,
    progress: Progress,
    /// When its object was last read, by the count of [`ThreadReader::rounds`].
    read_in_round: u64,
    /// Whether it has run since its state was read.
    has_run: bool,
    /// With the last name that could be trusted.
    info: Option<ThreadInfo>,
    /// Whether Java code would count it among the threads, so that it is missed while it has no `info`.
    is_application_thread: bool,
    /// `None` while that is not known.
    is_parked_on_lock: Option<bool>,
}

#[derive(Default)]
pub struct ThreadReader {
    known: BTreeMap<Address, Known>,
    /// An index of `known`, made when it is first needed after a change.
    by_tid: OnceCell<HashMap<Tid, Address>>,
    /// The C++ class of the application's threads.
    plain_kind: Option<Address>,
    /// How often objects have been read.
    rounds: u64,
    /// Whether some thread is not at [`Progress::Read`].
    has_unread: bool,
}

impl ThreadReader {
    /// Takes every thread's own structure, and reads the objects that are due.
    pub fn scan(&mut self, vm: &Vm, threads: &[NativeThread], kernel: &mut impl KernelThreads) -> Result<(), Problem> {
        // The oldest is `main`, or after its end another that the JDK's Java code has started.
        self.plain_kind = self.plain_kind.or(threads.first().map(|oldest| oldest.kind));
        let mut earlier = std::mem::take(&mut self.known);
        let update = |native: &NativeThread| {
            let same = earlier.remove(&native.address).filter(|known| native.is_later_reading_of(&known.native));
            let mut known = same.unwrap_or_else(|| Known::new(*native, Some(native.kind) == self.plain_kind));
            known.note_structure(*native);
            (native.address, known)
        };
        self.known = threads.iter().map(update).collect();
        for address in self.longest_unread(Progress::Read, ROTATING_SLICE) {
            self.known.entry(address).and_modify(|known| known.progress = Progress::Due);
        }
        if self.known.values().any(|known| known.has_run) {
            kernel.refresh()?;
        }
        self.read_objects(self.longest_unread(Progress::Due, usize::MAX), vm, kernel).map(drop)
    }

    /// Between scans: reads the objects that the scan could not. Returns whether any thread has got further.
    pub fn catch_up(&mut self, vm: &Vm, kernel: &impl KernelThreads) -> Result<bool, Problem> {
        if !self.has_unread {
            return Ok(false);
        }
        let pending =
            [self.longest_unread(Progress::Due, usize::MAX), self.longest_unread(Progress::Doubtful, RETRIES)];
        self.read_objects(pending.concat(), vm, kernel)
    }

    pub fn java_threads(&self) -> JavaThreads {
        let named = |known: &Known| {
            let (info, allocated) = (known.info.clone()?, known.native.allocated);
            Some((info.id, JavaThread { info, tid: known.tid, cpu: None, allocated }))
        };
        let unnamed = self.known.values().filter(|known| known.is_application_thread && known.info.is_none());
        JavaThreads {
            threads: self.known.values().filter_map(named).collect(),
            unnamed: unnamed.map(|known| UnnamedThread { tid: known.tid, allocated: known.native.allocated }).collect(),
            ..JavaThreads::default()
        }
    }

    /// The threads that wait for a lock, or may do.
    pub fn waiters(&self, kernel: &impl KernelThreads) -> Waiters {
        let waiter = |known: &Known| {
            let kernel_name = || clean(&known.tid.and_then(|tid| kernel.name(tid)).unwrap_or_default());
            let name = known.info.as_ref().map_or_else(kernel_name, |info| info.name.clone());
            (known.native.address, Waiter { id: known.info.as_ref().map(|info| info.id), name, tid: known.tid })
        };
        self.known.values().filter(|known| known.may_wait_for_lock()).map(waiter).collect()
    }

    pub fn tid_of(&self, thread: Address) -> Option<Tid> {
        self.known.get(&thread)?.tid
    }

    pub fn with_tid(&self, tid: Tid) -> Option<NativeThread> {
        let index = || self.known.iter().filter_map(|(&address, known)| Some((known.tid?, address))).collect();
        Some(self.known.get(self.by_tid.get_or_init(index).get(&tid)?)?.native)
    }

    pub fn name_of(&self, thread: Address) -> Option<Text> {
        Some(self.known.get(&thread)?.info.as_ref()?.name.clone())
    }

    pub fn state_of(&self, thread: Address) -> ThreadState {
        self.known.get(&thread).and_then(|known| known.info.as_ref()).map_or(ThreadState::Unknown, |info| info.state)
    }

    pub fn waits_for_lock(&self, thread: Address) -> bool {
        self.known.get(&thread).is_some_and(Known::may_wait_for_lock)
    }

    /// The reverse of [`super::locks::id_of`].
    pub fn address_of(&self, id: JavaId) -> Address {
        let has_id = |known: &&Known| known.info.as_ref().is_some_and(|info| info.id == id);
        self.known.values().find(has_id).map_or(!id as Address, |known| known.native.address)
    }

    /// Up to `limit` of the threads at this stage, those first that were read longest ago.
    fn longest_unread(&self, progress: Progress, limit: usize) -> Vec<Address> {
        let at_stage = self.known.iter().filter(|(_, known)| known.progress == progress);
        let mut threads: Vec<_> = at_stage.map(|(&address, known)| (known.read_in_round, address)).collect();
        threads.sort_unstable();
        threads.into_iter().take(limit).map(|(_, address)| address).collect()
    }

    /// Returns whether any thread has got further.
    fn read_objects(&mut self, threads: Vec<Address>, vm: &Vm, kernel: &impl KernelThreads) -> Result<bool, Problem> {
        self.rounds += 1;
        self.by_tid.take();
        let mut has_news = false;
        for batch in threads.chunks(BATCH) {
            let Some(readings) = vm.thread_objects(batch)? else { break };
            for (address, reading) in batch.iter().zip(readings) {
                let Some(known) = self.known.get_mut(address) else { continue };
                let before = known.progress;
                known.read_in_round = self.rounds;
                known.tid = vm.inner_tid(&known.native).and_then(|inner_tid| kernel.tid(inner_tid));
                known.note_object(reading, Some(known.native.kind) == self.plain_kind, kernel);
                has_news |= known.progress != before;
            }
        }
        self.has_unread = self.known.values().any(|known| known.progress != Progress::Read);
        Ok(has_news)
    }
}

impl Known {
    fn new(native: NativeThread, is_application_thread: bool) -> Self {
        Self {
            native,
            tid: None,
            progress: Progress::Due,
            read_in_round: 0,
            has_run: true,
            info: None,
            is_application_thread,
            is_parked_on_lock: None,
        }
    }

    fn may_wait_for_lock(&self) -> bool {
        let may_be_parked = self.is_parked_on_lock.unwrap_or(self.is_application_thread && self.native.last_frame != 0);
        let is_blocked = self.info.as_ref().is_some_and(|info| info.state == ThreadState::Blocked);
        self.native.pending_monitor != 0 || is_blocked || may_be_parked
    }

    fn note_structure(&mut self, native: NativeThread) {
        // Pauses have kept its object from being read since the last scan.
        if self.progress == Progress::Due {
            self.forget_state_if_run();
        }
        if self.native != native {
            self.has_run = true;
            self.is_parked_on_lock = None;
        }
        self.native = native;
        if self.has_run || self.progress == Progress::Doubtful || self.may_wait_for_lock() {
            self.progress = Progress::Due;
        }
    }

    fn forget_state_if_run(&mut self) {
        if let Some(info) = self.info.as_mut().filter(|_| self.has_run) {
            info.state = ThreadState::Unknown;
        }
    }

    fn note_object(&mut self, reading: ThreadReading, is_plain: bool, kernel: &impl KernelThreads) {
        self.is_application_thread = is_plain && !matches!(reading, Ok(None));
        let object = match reading {
            Ok(Some(object)) => object,
            Ok(None) => {
                (self.info, self.progress) = (None, Progress::Read);
                return;
            }
            Err(_) => {
                self.progress = Progress::Doubtful;
                return self.forget_state_if_run();
            }
        };
        let earlier = self.info.take().filter(|earlier| earlier.id == object.id);
        let is_state_known = object.state != ThreadState::Unknown;
        let state = earlier.as_ref().filter(|_| !is_state_known && !self.has_run).map_or(object.state, |it| it.state);
        self.has_run &= !is_state_known;
        self.is_parked_on_lock = object.is_parked_on_lock.or(self.is_parked_on_lock);
        let name = object.name.and_then(|name| trusted(name, || kernel.name(self.tid?)));
        let is_read = name.is_some() && self.tid.is_some() && is_state_known && self.is_parked_on_lock.is_some();
        self.progress = if is_read { Progress::Read } else { Progress::Doubtful };

        let is_daemon = object.is_daemon.or(earlier.as_ref().and_then(|earlier| earlier.is_daemon));
        let name =
            name.or(earlier.map(|earlier| earlier.name)).filter(|name| is_plain || SHOWN_TO_JAVA.contains(&&**name));
        self.info = name.map(|name| ThreadInfo { id: object.id, name, state, is_daemon, lock: None });
    }
}

/// A stale ZGC reference may point to another thread's name. Such a name is accepted only if it matches the kernel's
/// 15-byte name, and no digits were truncated there: the threads of a pool differ by their numbers.
pub fn trusted(name: FoundText, kernel_name: impl FnOnce() -> Option<String>) -> Option<Text> {
    let matches_kernel = || {
        let rest = name.text.as_bytes().get(kernel_name::BYTES..).unwrap_or_default();
        !rest.iter().any(u8::is_ascii_digit) && kernel_name().is_some_and(|cut| kernel_name::is_of(&cut, &name.text))
    };
    // The launcher leaves `main` with the name of the process.
    (name.is_current || &*name.text == "main" || matches_kernel()).then_some(name.text)
}

#[test]
fn a_name_from_a_stale_reference_needs_the_kernels_word() {
    let is_trusted = |name: &str, kernel_name: &str| {
        trusted(FoundText { text: name.into(), is_current: false }, || Some(kernel_name.into())).is_some()
    };
    assert!(is_trusted("worker-7", "worker-7") && is_trusted("Reference Handler", "Reference Handl"));
    assert!(!is_trusted("worker-8", "worker-7") && !is_trusted("GET /cart", "worker-7"));
    assert!(!is_trusted("http-nio-8080-exec-8", "http-nio-8080-e"), "it could be a sibling's");
}
