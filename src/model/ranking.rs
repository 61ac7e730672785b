//! The sources, and the one place that chooses between them.

use super::fact::Topic;

/// A source's name is the `source` label: its variant in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Kernel,
    Perfdata,
    Memory,
    Attach,
    Jmx,
    GcLog,
    MBeans,
}

impl Source {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the JVM must run for this source to work. Its facts are withheld while the JVM is stopped.
    pub fn needs_running_jvm(self) -> bool {
        match self {
            Self::Attach | Self::Jmx | Self::MBeans => true,
            Self::Kernel | Self::Perfdata | Self::Memory | Self::GcLog => false,
        }
    }
}

/// The sources of a topic, best first. The first whose fact is whole and has not expired is believed, and those after
/// it need not ask the JVM. A fact from a source that is not listed for its topic is never used.
pub fn ranking(topic: Topic) -> &'static [Source] {
    use Source::{Attach, GcLog, Jmx, Kernel, MBeans, Memory, Perfdata};
    match topic {
        // JMX gives these only for a remote JVM.
        Topic::ProcessCpu | Topic::Process => &[Kernel, Jmx],
        Topic::ThreadClocks | Topic::Cgroup | Topic::Stopped => &[Kernel],
        Topic::GcCpu => &[Jmx],
        Topic::Pauses => &[GcLog, Perfdata, Memory, Jmx],
        Topic::Interruptions => &[GcLog],
        Topic::Cycles => &[Jmx],
        Topic::Safepoints | Topic::VmOperations | Topic::WarmUpWork | Topic::Metaspace => &[Perfdata, Memory],
        Topic::Activity | Topic::Runtime | Topic::Collections => &[Perfdata, Memory, Jmx],
        // Memory has the same counters, and the current use that they lack on some JVMs.
        Topic::Spaces => &[Memory, Perfdata],
        Topic::Heap => &[Memory, Perfdata, Jmx, Attach],
        Topic::Allocation | Topic::Buffers | Topic::JavaThreads | Topic::Deadlocks => &[Memory, Jmx],
        Topic::MemoryLimits | Topic::CodeCache | Topic::CommittedMetaspace | Topic::Resident => &[Memory],
        Topic::ThreadStacks | Topic::RequestThreads => &[Memory],
        Topic::VirtualThreads => &[Memory, Jmx],
        Topic::NonHeap | Topic::PendingFinalization | Topic::Processors => &[Jmx],
        Topic::MBeans => &[MBeans],
        Topic::ThreadNames => &[Attach],
        Topic::Stacks | Topic::Polling => &[Jmx],
    }
}
