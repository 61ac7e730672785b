//! What a thread is for, told from its name.

use std::sync::LazyLock;

use regex::RegexSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Runs only during pauses.
    PauseWorker,
    /// Runs only while a collection is under way, mostly beside the application.
    ConcurrentWorker,
    /// A collector's other threads, some of which also wake on a timer.
    GcService,
    /// Runs GC operations and all other VM operations.
    VmThread,
    Jit,
    AttachListener,
    /// Sends GC notifications, among other duties.
    Notifier,
    VmService,
    Application,
}

/// Each pattern fits both a kernel name, cut to 15 bytes, and the full name in a JDK 8 thread dump.
const PATTERNS: &[(Role, &str)] = &[
    (Role::PauseWorker, r"^((Par)?GC Thread#\d+|GC task thread#.*|Gang worker#\d+ \(Parallel GC Threads\))$"),
    (Role::ConcurrentWorker, r"^(G1 (Conc|Marker)#\d+|CMS Thread#\d+|Gang worker#\d+.*)$"),
    (Role::ConcurrentWorker, r"^([ZX]Worker(Young|Old)?#\d+|Shenandoah (GC T|Conc).*|ShenWorker#\d+)$"),
    (Role::GcService, r"^G1 (Main (Marker|Conc.*)|Refine#\d+|Refine Cont.*|Refinement W.*|Concurrent R.*)$"),
    (Role::GcService, r"^G1 (Young RemSet.*|Service)$"),
    (Role::GcService, r"^(CMS Main Thread|Concurrent Mark(-Sweep GC Thread)?)$"),
    (Role::GcService, r"^([ZX](Driver(Minor|Major)?|Director|Stat|Unmapper|Uncommitter(#\d+)?)|RuntimeWorker#\d+)$"),
    (
        Role::GcService,
        r"^(Shenandoah ?(Cont|Regu|Unco).*|Shen(Control|Regulator|Uncommit)|Safepoint Clean(up Thread.*)?)$",
    ),
    (Role::GcService, r"^((G1 )?StrDedup|StringDedup(Proc|Thre).*|String Deduplic.*)$"),
    // On JDK 8, a G1 refinement thread that starts before it has been given its name.
    (Role::GcService, r"^Unknown Thread$"),
    (Role::VmThread, r"^VM Thread$"),
    (Role::Jit, r"^(C[12] CompilerThre.*|JVMCI(-native)? Co.*|Sweeper thread)$"),
    (Role::AttachListener, r"^Attach Listener$"),
    (Role::Notifier, r"^(Notification Th(read)?|Service Thread)$"),
    (Role::VmService, r"^(VM Periodic Tas|Monitor Deflati|Signal Dispatch|Reference Handl|Surrogate Locke)"),
    (
        Role::VmService,
        r"^(JFR (Thread Samp|Sampler Thr|Recorder Th).*|AsyncLog Thread|Native Heap Tri.*|ArchiveWorkerTh.*)$",
    ),
];

/// Beginnings of names that applications use too, and that no thread of the collector has with these options.
pub fn lookalikes(has_flag: impl Fn(&str) -> bool, is_jdk8: bool) -> Vec<&'static str> {
    let possible = [
        ("Concurrent Mark", has_flag("UseConcMarkSweepGC")),
        ("Safepoint Clean", has_flag("UseShenandoahGC")),
        ("String Deduplic", is_jdk8 && has_flag("UseStringDeduplication")),
        ("StringD..Thread", has_flag("UseStringDeduplication")),
        ("Unknown Thread", is_jdk8 && has_flag("UseG1GC")),
    ];
    possible.into_iter().filter(|&(_, possible)| !possible).map(|(name, _)| name).collect()
}

impl Role {
    pub const COUNT: usize = Self::Application as usize + 1;

    pub fn of(name: &str) -> Self {
        static SET: LazyLock<RegexSet> = LazyLock::new(|| {
            RegexSet::new(PATTERNS.iter().map(|(_, pattern)| pattern)).expect("the patterns are valid")
        });
        SET.matches(name).iter().next().map_or(Self::Application, |index| PATTERNS[index].0)
    }

    /// Whether threads of this role live as long as the JVM. Compiler threads come and go.
    pub fn is_permanent(self) -> bool {
        !matches!(self, Self::Application | Self::Jit)
    }

    /// Whether `ThreadMXBean` leaves such threads out. A Java thread with such a name only looks like one.
    pub fn is_hidden_from_java(self) -> bool {
        matches!(self, Self::PauseWorker | Self::ConcurrentWorker | Self::GcService | Self::VmThread | Self::Jit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectors_threads_are_known_by_kernel_name_and_by_dump_name() {
        let names = "ParGC Thread#1|GC Thread#12|CMS Main Thread|CMS Thread#0|G1 Main Marker|G1 Marker#0|G1 Conc#1|\
            G1 Refine#3|G1 Young RemSet|G1 Service|ZWorker#0|ZWorkerYoung#1|ZWorkerOld#0|ZDriverMinor|XDirector|\
            ZUncommitter#0|RuntimeWorker#1|Shenandoah GC T|Shenandoah Cont|ShenWorker#3|ShenControl|\
            G1 StrDedup|StrDedup|StringDedupProc|\
            StringDedupThre|GC task thread#0 (ParallelGC)|Gang worker#1 (Parallel GC Threads)|\
            Concurrent Mark-Sweep GC Thread|G1 Main Concurrent Mark GC Thread|G1 Concurrent Refinement Thread#2|\
            String Deduplication Thread";
        for name in names.split('|') {
            assert!(matches!(Role::of(name), Role::PauseWorker | Role::ConcurrentWorker | Role::GcService), "{name}");
        }
    }

    #[test]
    fn near_misses_belong_to_the_application() {
        for name in ["GC Daemon", "ZooKeeper", "ZStatistics", "G1 report", "VM Thread pool", "java", "Finalizer"] {
            assert_eq!(Role::of(name), Role::Application, "{name}");
        }
    }
}
