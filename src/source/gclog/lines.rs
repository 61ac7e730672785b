//! Lines of the JVM's unified log, each stamped `[<nanoseconds>ns]` on the monotonic clock when its event ended.

use std::sync::LazyLock;

use regex::Regex;

use super::labels::Collector;
use crate::model::fact::LoggedPause;
use crate::model::timeline::Interruptions;
use crate::model::timeline::track::Event;
use crate::model::{MILLISECOND, Nanos, SECOND};
use crate::text::clean;

/// The tags to log. `gc+phases` has ZGC's pauses, and `gc+start` tells that a pause is under way.
pub const SELECTION: &str = "gc,gc+start,gc+phases,safepoint";

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The GC id, ZGC's generation, and the pause's name.
static PAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^GC\((?<id>[0-9]+)\) (?:(?<generation>[yYO]): )?(?<name>Pause(?: [A-Z][A-Za-z]*)+)"));
/// The cause of a young or full collection. G1 puts the kind of young collection before it.
static CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"Pause (?:Young|Full) (?:\((?:Normal|Mixed|Prepare Mixed|Concurrent Start)\) )?\(((?:[^()]|\(\))+)\)")
});

/// What a stretch of the log held.
#[derive(Debug, Default)]
pub struct Logged {
    pub pauses: Vec<LoggedPause>,
    pub interruptions: Interruptions,
}

/// A pause that has begun.
struct OpenPause {
    id: String,
    start: Nanos,
    /// The label and length of a full collection inside it, as Serial and CMS log theirs.
    inner: Option<(&'static str, Nanos)>,
}

pub struct LineReader {
    collector: Collector,
    open_pause: Option<OpenPause>,
    /// The safepoint under way. JDK 11 names it in a line of its own.
    operation: String,
}

impl LineReader {
    pub fn new(collector: Collector) -> Self {
        Self { collector, open_pause: None, operation: String::new() }
    }

    /// When the pause that is under way began. Nothing later is known yet.
    pub fn paused_since(&self) -> Option<Nanos> {
        self.open_pause.as_ref().map(|pause| pause.start)
    }

    /// Adds the line's event to `into`. A line that is not understood is passed over.
    pub fn read(&mut self, line: &str, into: &mut Logged) -> Option<()> {
        let (time, text) = line.strip_prefix('[')?.split_once("] ")?;
        let end: Nanos = time.trim_end().strip_suffix("ns")?.parse().ok()?;
        let event = |name: &str, length: Nanos| Event::at(clean(name), end.saturating_sub(length), end);
        let length = text.rsplit(' ').next().and_then(|word| scaled(word.strip_suffix("ms")?, MILLISECOND));

        if let Some(pause) = PAUSE.captures(text) {
            let generation = pause.name("generation").map(|letter| letter.as_str());
            let label = self.collector.label(&pause["name"], generation);
            match (&mut self.open_pause, length) {
                (Some(outer), _) if outer.id != pause["id"] => outer.inner = length.map(|length| (label, length)),
                (_, None) => self.open_pause = Some(OpenPause { id: pause["id"].to_owned(), start: end, inner: None }),
                (_, Some(length)) => {
                    let inner = self.open_pause.take().and_then(|pause| pause.inner);
                    let own = length.saturating_sub(inner.map_or(0, |(_, length)| length));
                    let parts = [(label, own)].into_iter().chain(inner).collect();
                    let cause = CAUSE.captures(text).map(|cause| clean(&cause[1]));
                    into.pauses.push(LoggedPause { event: Event { cause, ..event(&pause["name"], length) }, parts });
                }
            }
        } else if let Some(rest) = text.strip_prefix("Allocation Stall (") {
            into.interruptions.stalls.push(event(rest.rsplit_once(") ")?.0, length?));
        } else if let Some(operation) = text.strip_prefix("Entering safepoint region: ") {
            operation.clone_into(&mut self.operation);
        } else if let Some((operation, length)) = self.safepoint(text) {
            into.interruptions.safepoints.push(event(operation, length));
            self.open_pause = None;
        } else {
            // The other collectors' cycles have beans, and come as notifications.
            let name = text.strip_prefix("GC(")?.split_once(") ")?.1.rsplit_once(' ')?.0;
            if matches!(name, "Concurrent Cycle" | "Concurrent Mark Cycle" | "Concurrent Undo Cycle") {
                into.interruptions.cycles.push(event(&format!("G1 {name}"), length?));
            }
        }
        Some(())
    }

    fn safepoint<'a>(&'a self, text: &'a str) -> Option<(&'a str, Nanos)> {
        if let Some(rest) = text.strip_prefix("Total time for which application threads were stopped: ") {
            return Some((&self.operation, scaled(rest.split(' ').next()?, SECOND)?));
        }
        let (operation, rest) = text.strip_prefix("Safepoint \"")?.split_once('"')?;
        Some((operation, rest.split_once("Total: ")?.1.split(' ').next()?.parse().ok()?))
    }
}

/// A decimal number of `unit`s. The JVM writes it in its locale, with a point or a comma.
fn scaled(number: &str, unit: Nanos) -> Option<Nanos> {
    let value: f64 = number.replace(',', ".").parse().ok()?;
    (value.is_finite() && value >= 0.0).then(|| (value * unit as f64).round() as Nanos)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(collector: Collector, lines: &str) -> (Logged, LineReader) {
        let (mut logged, mut reader) = (Logged::default(), LineReader::new(collector));
        lines.lines().for_each(|line| _ = reader.read(line.trim_start(), &mut logged));
        (logged, reader)
    }

    fn pauses(logged: &Logged) -> impl Iterator<Item = &Event> {
        logged.pauses.iter().map(|pause| &pause.event)
    }

    fn shape<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<(&'a str, Nanos, Nanos)> {
        events.into_iter().map(|event| (&*event.name, event.period.start, event.period.end)).collect()
    }

    #[test]
    fn tells_pauses_cycles_stalls_and_safepoints_apart() {
        let (logged, reader) = read(
            Collector::G1,
            r#"[1000000ns] GC(3) Pause Young (Normal) (G1 Evacuation Pause)
            [2000000ns] GC(3)   Evacuate Collection Set: 0.9ms
            [3000000ns] GC(3) Pause Young (Normal) (G1 Evacuation Pause) 24M->4M(256M) 2,000ms
            [3100000ns] Safepoint "G1CollectForAllocation", Time since last: 5 ns, At safepoint: 9 ns, Total: 2200000 ns, Threads: 1 runnable
            [4000000ns] GC(4) Y: Pause Mark Start (Major) 0.010ms
            [5000000ns] GC(4) O: Concurrent Mark 0.900ms
            [6000000ns] GC(5) Concurrent Mark Cycle 3.000ms
            [7000000ns] Allocation Stall (pool (a) 1) 1.500ms
            [7500000ns] Entering safepoint region: ThreadDump
            [8000000ns] Total time for which application threads were stopped: 0.0005000 seconds, Stopping threads took: 0.1 seconds
            [9000000ns] GC(6) Pause Full (System.gc())"#,
        );
        assert_eq!(
            shape(pauses(&logged)),
            [("Pause Young", 1_000_000, 3_000_000), ("Pause Mark Start", 3_990_000, 4_000_000)]
        );
        assert_eq!(shape(&logged.interruptions.cycles), [("G1 Concurrent Mark Cycle", 3_000_000, 6_000_000)]);
        assert_eq!(shape(&logged.interruptions.stalls), [("pool (a) 1", 5_500_000, 7_000_000)]);
        assert_eq!(
            shape(&logged.interruptions.safepoints),
            [("G1CollectForAllocation", 900_000, 3_100_000), ("ThreadDump", 7_500_000, 8_000_000)]
        );
        assert_eq!(reader.paused_since(), Some(9_000_000));
        let causes: Vec<_> = pauses(&logged).map(|pause| pause.cause.as_deref()).collect();
        assert_eq!(causes, [Some("G1 Evacuation Pause"), None]);
    }

    #[test]
    fn a_pause_inside_another_is_not_counted_again() {
        let (logged, _) = read(
            Collector::Serial,
            "[1000000ns] GC(4) Pause Young (Allocation Failure)
            [2000000ns] GC(5) Pause Full (Allocation Failure)
            [8000000ns] GC(5) Pause Full (Allocation Failure) 90M->40M(96M) 6.000ms
            [8100000ns] GC(4) Pause Young (Allocation Failure) 90M->40M(96M) 7.100ms",
        );
        assert_eq!(shape(pauses(&logged)), [("Pause Young", 1_000_000, 8_100_000)]);
        assert_eq!(logged.pauses[0].parts, [("Copy", 1_100_000), ("MarkSweepCompact", 6_000_000)]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn no_line_gives_an_event_that_runs_backwards_or_past_its_stamp(
            stamp in any::<u32>(),
            text in r#"(GC\(1\) Pause Full |Allocation Stall \(|GC\(1\) Concurrent Cycle |Safepoint "a" Total: )(\) | |-|e99|inf|NaN|[0-9.,]{1,22}|ms|🦀){0,6}"#,
        ) {
            let (logged, _) = read(Collector::G1, &format!("[{stamp}ns] {text}"));
            let Interruptions { cycles, safepoints, stalls, .. } = &logged.interruptions;
            for event in pauses(&logged).chain(cycles).chain(safepoints).chain(stalls) {
                prop_assert!(event.period.start <= event.period.end && event.period.end == u64::from(stamp));
            }
        }
    }
}
