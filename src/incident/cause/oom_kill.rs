//! What took the memory that an OOM-killed JVM lacked.

use strum::IntoEnumIterator;

use super::{BOUND_THREADS, Cause, FIND_BURST, FIND_CLASSES, FIND_NATIVE, Postmortem};
use crate::advice::words::roughly;
use crate::history::lead_up::{CURRENT, RETENTION};
use crate::model::advice::Code;
use crate::model::exit::ContainerReading;
use crate::model::resident::NATIVE_PER_METASPACE;
use crate::model::resident::ResidentMemory;
use crate::model::seconds;
use crate::size::{MIB, for_people};

/// Growth is worth naming from a tenth of the limit, and this size.
const LEAST_GROWTH: u64 = 16 * MIB;
/// An area is blamed for growth if it took this part.
const MOST_OF_GROWTH: f64 = 0.6;
const METASPACE_PART_OF_GROWTH: f64 = 1.0 / (1.0 + NATIVE_PER_METASPACE);

const RAISE_LIMIT: &str = "Raise the container's memory limit, or lower -Xmx.";

/// The parts of resident memory that can grow without end.
#[derive(Clone, Copy, strum::EnumIter)]
enum Area {
    Heap,
    DirectBuffers,
    Stacks,
    Metaspace,
    Native,
}

impl Area {
    fn bytes(self, account: &ResidentMemory) -> u64 {
        match self {
            Self::Heap => account.heap,
            Self::DirectBuffers => account.direct_buffers,
            Self::Stacks => account.stacks,
            Self::Metaspace => account.metaspace,
            Self::Native => account.native,
        }
    }

    fn rise(self, from: &ResidentMemory, to: &ResidentMemory) -> u64 {
        self.bytes(to).saturating_sub(self.bytes(from))
    }

    fn explains(self, from: &ResidentMemory, to: &ResidentMemory) -> bool {
        let part = if matches!(self, Self::Metaspace) { METASPACE_PART_OF_GROWTH } else { MOST_OF_GROWTH };
        self.rise(from, to) as f64 >= part * (to.total() - from.total()) as f64
    }

    fn leak(self) -> Option<Code> {
        match self {
            Self::Heap => Some(Code::Leak),
            Self::DirectBuffers => Some(Code::DirectBufferLeak),
            Self::Stacks => None,
            Self::Metaspace => Some(Code::ClassLoaderLeak),
            Self::Native => Some(Code::NativeMemoryGrowth),
        }
    }

    /// For growth that was too short for the finding of a leak. `rose` is such as "rose from 1 MiB to 9 MiB in 3 s".
    fn cause(self, rose: &str) -> Cause {
        let (name, subject, next_step) = match self {
            Self::Heap => ("a heap that outgrew the memory there was", "the resident heap", RAISE_LIMIT),
            Self::DirectBuffers => ("a leak or burst of direct buffers", "they", FIND_CLASSES),
            Self::Stacks => ("a growing number of threads", "their stacks", BOUND_THREADS),
            Self::Metaspace => (
                "classes that outgrew the memory there was",
                "metaspace",
                "If it was still starting, raise the memory limit; if not, look for a class loader leak with `jvmtap classes PID`.",
            ),
            Self::Native => ("a leak or burst of native memory", "it", FIND_NATIVE),
        };
        Cause::new(name, format!("{subject} {rose}"), next_step)
    }
}

impl Postmortem<'_> {
    pub(super) fn of_oom_kill(&self) -> Option<Cause> {
        let Some(container) = self.exit.container else {
            return self.growth(self.account()?.total() / 10).or_else(|| self.largest_leak());
        };
        let notable = (container.limit / 10).max(LEAST_GROWTH);
        // What was taken after the last account: by the JVM until the cgroup's last reading, and by anyone from then on.
        let since_account = container.resident.zip(self.account()).map(|(now, then)| now.saturating_sub(then.total()));
        let unaccounted = container.headroom() + since_account.unwrap_or(0);
        let explained = neighbours(container).or_else(|| self.growth(notable.max(unaccounted / 2)));
        explained.or_else(|| match unaccounted > notable {
            true => Some(self.burst(container, unaccounted)),
            false => self.largest_leak().or_else(|| self.too_small(container)),
        })
    }

    /// From the latest.
    fn accounts(&self) -> impl Iterator<Item = ResidentMemory> {
        self.lead_up.readings.iter().rev().filter_map(|reading| reading.resident)
    }

    /// The area of the JVM that took most of its last `bytes` of growth, if that growth went on to the end.
    fn growth(&self, bytes: u64) -> Option<Cause> {
        let (last, bytes) = (self.account()?, bytes.max(LEAST_GROWTH));
        let start = self.accounts().find(|earlier| earlier.total() + bytes <= last.total())?;
        let halfway = self.accounts().find(|it| it.read_at <= start.read_at.midpoint(self.exit.at))?;
        let went_on = |area: &Area| area.rise(&halfway, &last) >= area.rise(&start, &last) / 10;
        let area = Area::iter().find(|area| area.explains(&start, &last)).filter(went_on)?;
        // The sentence tells all of the rise, and not only its last part.
        let least = self.accounts().min_by_key(|earlier| area.bytes(earlier))?;
        let [from, to] = [least, last].map(|account| for_people(area.bytes(&account) as f64));
        let time = roughly(seconds(last.read_at.saturating_sub(least.read_at)));
        let leak = area.leak().and_then(|code| self.finding(code, RETENTION));
        Some(leak.unwrap_or_else(|| area.cause(&format!("rose from {from} to {to} in {time}"))))
    }

    /// Of the leaks that were found, the one that added most resident memory. A leak into a heap that is all resident adds none.
    fn largest_leak(&self) -> Option<Cause> {
        let added = |area: Area| Some(area.rise(&self.accounts().last()?, &self.account()?));
        let leaks = Area::iter().filter_map(|area| Some((added(area), self.finding(area.leak()?, CURRENT)?)));
        leaks.filter(|(added, _)| *added != Some(0)).max_by_key(|(added, _)| *added).map(|(_, cause)| cause)
    }

    fn burst(&self, container: ContainerReading, unaccounted: u64) -> Cause {
        let heap_room = self.heap().1.zip(self.account()).map(|(max, account)| max.saturating_sub(account.heap));
        let is_outside_heap = heap_room.is_some_and(|room| room as f64 <= (1.0 - MOST_OF_GROWTH) * unaccounted as f64);
        let name = if is_outside_heap { "a burst of native memory or direct buffers" } else { "a burst of memory use" };
        // The cgroup is read more often than the account, so it may show a shorter burst.
        let (bytes, since) = match self.account().filter(|_| container.headroom() < unaccounted / 2) {
            Some(account) => (unaccounted, account.read_at),
            None => (container.headroom(), container.at),
        };
        let (size, time) = (for_people(bytes as f64), self.time_since(since));
        let detail =
            format!("the container's last {size} went within {time}, unless the machine itself ran out of memory");
        Cause::new(name, detail, FIND_BURST)
    }

    fn too_small(&self, container: ContainerReading) -> Option<Cause> {
        let account = self.account()?;
        let outside = account.total() - account.heap - account.files;
        let [heap, outside, limit] = [account.heap, outside, container.limit].map(|bytes| for_people(bytes as f64));
        let detail = format!("the heap held {heap} and the rest of the JVM {outside}, of a limit of {limit}");
        Some(Cause::new("a container that is too small", detail, RAISE_LIMIT))
    }
}

fn neighbours(container: ContainerReading) -> Option<Cause> {
    let others = container.used.checked_sub(container.resident?).filter(|&others| others > container.limit / 2)?;
    let (others, limit) = (for_people(others as f64), for_people(container.limit as f64));
    let detail = format!("other processes, or files in a tmpfs, held at least {others} of the container's {limit}");
    Some(Cause::new("memory outside the JVM", detail, "Look at what else runs in the container, and at /dev/shm."))
}
