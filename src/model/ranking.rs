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
}

impl Source {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the JVM must run for this source to work. Its facts are withheld while the JVM is stopped.
    pub fn needs_running_jvm(self) -> bool {
        matches!(self, Self::Attach | Self::Jmx)
    }
}

/// The sources of a topic, best first. The first whose fact has not expired is believed, and those after it need not
/// ask the JVM. A fact from a source that is not listed for its topic is never used.
pub fn ranking(topic: Topic) -> &'static [Source] {
    use Source::{Attach, GcLog, Jmx, Kernel, Perfdata};
    match topic {
        Topic::ProcessCpu | Topic::ThreadClocks | Topic::Process | Topic::Cgroup | Topic::Stopped => &[Kernel],
        Topic::GcCpu => &[Jmx],
        Topic::Pauses => &[GcLog, Perfdata, Jmx],
        Topic::Stops => &[GcLog],
        Topic::Cycles | Topic::Collections => &[Jmx],
        Topic::Safepoints | Topic::VmOperations | Topic::WarmUpWork => &[Perfdata],
        Topic::Activity | Topic::Runtime => &[Perfdata, Jmx],
        Topic::Heap => &[Jmx],
        Topic::NonHeap | Topic::Buffers | Topic::PendingFinalization => &[Jmx],
        Topic::ThreadNames => &[Attach],
        Topic::JavaThreads | Topic::Stacks | Topic::Polling => &[Jmx],
    }
}
