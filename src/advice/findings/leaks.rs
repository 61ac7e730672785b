//! Memory that keeps growing: in the heap, in metaspace, in direct buffers or in native allocations.

use super::{Found, command, counted, roughly};
use crate::advice::evidence::{ALERT_WINDOW, Evidence};
use crate::advice::trend::{self, Growth};
use crate::advice::window::Window;
use crate::history::entry::{self, Gauge, Total};
use crate::history::subject::Bounded;
use crate::model::advice::Code;
use crate::model::resident::NATIVE_PER_METASPACE;
use crate::size::{MIB, for_people};

/// The bytes by which a gauge must rise in each third of 30 s. A longer time takes more, by its square root.
const LEAST_METASPACE_RISE: f64 = 0.5 * MIB as f64;
const LEAST_DIRECT_RISE: f64 = 3.0 * MIB as f64;
const LEAST_NATIVE_RISE: f64 = 4.0 * MIB as f64;
/// It must also rise by this part of its size.
const LEAST_PART: f64 = 0.02;
/// A JVM that is warming up loads classes and compiles. Then metaspace counts only from this part of its limit, and
/// native memory only with this many times the usual rise.
const METASPACE_WHILE_WARMING: f64 = 0.5;
const NATIVE_WHILE_WARMING: f64 = 4.0;
/// A feature's first use loads classes for a while, and so does jvmtap's own start of JMX. A watch that is longer than
/// such a burst waits it out, unless the limit is only the second figure away.
const BURST_SECONDS: f64 = 90.0;
const URGENT_SECONDS: f64 = 900.0;
/// Native memory that goes with each new byte of touched heap.
const NATIVE_PER_HEAP: f64 = 0.1;
/// Buffers that no collection has had a chance to free are reported only this many seconds before their limit.
const UNCOLLECTED_BUFFERS_SECONDS: f64 = 600.0;
/// An area that leaks is nearly full from this part of its limit, once it has this many seconds left.
const LEAKING_FULL: (f64, f64) = (0.7, 300.0);

/// A finding, and the seconds until its memory runs out.
type Leak = (Found, f64);

/// The one that runs out first comes first.
pub fn all(evidence: &Evidence<'_>) -> Vec<Found> {
    let mut leaks: Vec<Leak> =
        [heap, class_loaders, direct_buffers, native].iter().filter_map(|check| check(evidence)).collect();
    leaks.sort_by(|a, b| a.1.total_cmp(&b.1));
    leaks.into_iter().map(|(found, _)| found).collect()
}

fn rose(what: &str, growth: Growth) -> String {
    let (from, to) = (for_people(growth.from_bytes), for_people(growth.to_bytes));
    format!("{what} rose from {from} to {to} in {}.", roughly(growth.seconds))
}

fn growth_of(gauge: Gauge, least_rise: f64, evidence: &Evidence<'_>) -> Option<Growth> {
    let size = evidence.entries.last()?.least(gauge)?;
    trend::of_gauge(evidence.entries, gauge, |seconds| (least_rise * (seconds / 30.0).sqrt()).max(LEAST_PART * size))
}

/// The seconds until the area's own limit or the container's is reached, and a sentence that says so.
fn time_left(growth: Growth, own: Option<(Bounded, &str)>, evidence: &Evidence<'_>) -> (f64, String) {
    let container = evidence.jvm.container().map(|container| (container, "the container's limit"));
    let left = |(area, name): (Bounded, &str)| {
        let (limit, seconds) = (area.limit? as f64, growth.seconds_left(area.limit? as f64 - area.used as f64));
        Some((
            seconds,
            format!(" At that pace {name} of {} is reached in about {}.", for_people(limit), roughly(seconds)),
        ))
    };
    let soonest = own.into_iter().chain(container).filter_map(left).min_by(|a, b| a.0.total_cmp(&b.0));
    soonest.unwrap_or((f64::INFINITY, String::new()))
}

fn heap(evidence: &Evidence<'_>) -> Option<Leak> {
    let live = evidence.live?;
    let (growth, bytes) = (live.growth?, live.high.max(live.growth?.to_bytes));
    // Live data that has filled the old generation goes on into the rest of the heap.
    let room = Some(evidence.room()).filter(|&room| 0.97 * room > bytes).unwrap_or(evidence.spaces.max as f64);
    let seconds = growth.seconds_left(room - bytes);
    let text = format!(
        "{} At that pace the {} that there is for it is full in about {}.",
        rose("Live data after collections", growth),
        for_people(room),
        roughly(seconds),
    );
    let action = format!(
        "Run {} to see which classes grow, and restart the JVM before then. More heap only delays a leak; if it is a \
        cache that is still filling, bound it.",
        command("classes", evidence.jvm)
    );
    Some((Found::new(Code::Leak, text, action), seconds))
}

/// Whether a leak has brought an area so near its limit that an alert must begin now, to fire in time.
pub fn will_fill(growth: Growth, used: f64, limit: f64) -> bool {
    used >= LEAKING_FULL.0 * limit && growth.seconds_left(limit - used) <= LEAKING_FULL.1
}

/// The growth of metaspace from classes that stay, and the time that it was seen in.
pub fn of_classes(evidence: &Evidence<'_>) -> Option<(Growth, Window)> {
    let metaspace = evidence.jvm.metaspace?;
    let growth = growth_of(Gauge::Metaspace, LEAST_METASPACE_RISE, evidence)?;
    let window = Window::over(evidence.latest(1.5 * growth.seconds))?;
    let (loaded, unloaded) = (window.sum(Total::ClassesLoaded), window.sum(Total::ClassesUnloaded));
    // Compilers that are short of CPU seem to rest now and then, so warm-up counts if it was seen at any time.
    let lately = evidence.latest((1.5 * growth.seconds).min(ALERT_WINDOW));
    let was_warming_up = evidence.load.is_none() || entry::most(lately, Gauge::WarmingUp) > Some(0.0);
    let is_start_up = was_warming_up && metaspace.fullness() < METASPACE_WHILE_WARMING;
    let seconds_left = metaspace.limit.map(|limit| growth.seconds_left(limit as f64 - metaspace.used as f64));
    let may_be_burst = growth.seconds < BURST_SECONDS
        && evidence.seconds() > BURST_SECONDS
        && seconds_left.is_none_or(|left| left > URGENT_SECONDS);
    (!is_start_up && !may_be_burst && unloaded < 0.9 * loaded).then_some((growth, window))
}

fn class_loaders(evidence: &Evidence<'_>) -> Option<Leak> {
    let (metaspace, (growth, window)) = (evidence.jvm.metaspace?, of_classes(evidence)?);
    let (loaded, unloaded) = (window.sum(Total::ClassesLoaded), window.sum(Total::ClassesUnloaded));
    let (seconds, limit) = time_left(growth, Some((metaspace, "-XX:MaxMetaspaceSize")), evidence);
    let text =
        format!("{} {loaded:.0} classes were loaded, and {unloaded:.0} unloaded.{limit}", rose("Metaspace", growth));
    let action = format!(
        "Run {} and look for a class loader whose count grows: a redeployed application, a script engine or generated \
        proxies. A higher limit only delays a leak.",
        command("classes", evidence.jvm)
    );
    Some((Found::new(Code::ClassLoaderLeak, text, action), seconds))
}

fn direct_buffers(evidence: &Evidence<'_>) -> Option<Leak> {
    let growth = growth_of(Gauge::DirectBuffers, LEAST_DIRECT_RISE, evidence)?;
    let (seconds, limit) = time_left(growth, Some((evidence.jvm.direct_buffers?, "their limit")), evidence);
    let collections = Window::over(evidence.latest(growth.seconds))?.collections();
    let outlasted = match collections {
        1.0.. => format!(" They outlasted {}.", counted(collections, "collection")),
        _ if seconds < UNCOLLECTED_BUFFERS_SECONDS => " No collection has run, which might free some.".to_owned(),
        _ => return None,
    };
    let action = format!(
        "Run {} to see whether DirectByteBuffer objects stay live, and what grows with them. With Netty, look for a \
        missing release(). A higher limit only delays a leak.",
        command("classes", evidence.jvm)
    );
    let text = format!("{}{outlasted}{limit}", rose("Direct buffers", growth));
    Some((Found::new(Code::DirectBufferLeak, text, action), seconds))
}

fn native(evidence: &Evidence<'_>) -> Option<Leak> {
    let factor = if evidence.jvm.is_warming_up { NATIVE_WHILE_WARMING } else { 1.0 };
    let growth = growth_of(Gauge::Native, factor * LEAST_NATIVE_RISE, evidence)?;
    let same_time = evidence.latest(1.5 * growth.seconds);
    let rise = |gauge: Gauge| Some(entry::most(same_time, gauge)? - entry::least(same_time, gauge)?);
    let companions = [(Gauge::Metaspace, NATIVE_PER_METASPACE), (Gauge::ResidentHeap, NATIVE_PER_HEAP)];
    let explained: f64 = companions.into_iter().filter_map(|(gauge, part)| Some(part * rise(gauge)?)).sum();
    if explained >= rise(Gauge::Native)? {
        return None;
    }
    let (seconds, limit) = time_left(growth, None, evidence);
    let text =
        format!("{}{limit}", rose("Memory outside the heap, metaspace, code, stacks and direct buffers", growth));
    let action = format!(
        "Run {} and look for a growing count of Inflater, Deflater or another wrapper of native memory that is never \
        closed. If there is none, restart with -XX:NativeMemoryTracking=summary to rule out the JVM itself, and with \
        MALLOC_ARENA_MAX=2 to rule out fragmentation. What remains is a native library: profile malloc with jemalloc.",
        command("classes", evidence.jvm)
    );
    Some((Found::new(Code::NativeMemoryGrowth, text, action), seconds))
}
