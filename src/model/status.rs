//! Which sources work for a target and, where one does not, why and what to do.

use std::collections::BTreeMap;
use std::fmt;

use super::text::{Text, clean_up_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Kernel,
    Perfdata,
    Attach,
    Jmx,
    GcLog,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Perfdata => "perfdata",
            Self::Attach => "attach",
            Self::Jmx => "jmx",
            Self::GcLog => "gclog",
        }
    }
}

macro_rules! reasons {
    ($($variant:ident $code:literal $cause:literal $remedy:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($variant),* }

        impl Reason {
            #[cfg(test)]
            pub const ALL: &[Reason] = &[$(Self::$variant),*];

            pub fn code(self) -> &'static str { match self { $(Self::$variant => $code),* } }
            pub fn cause(self) -> &'static str { match self { $(Self::$variant => $cause),* } }
            pub fn remedy(self) -> &'static str { match self { $(Self::$variant => $remedy),* } }
        }
    };
}

reasons! {
    PassiveMode "passive_mode"
        "jvmtap runs in passive mode"
        "Use `--mode attach` for heap figures, thread states and full thread names."
    NotSelected "not_selected"
        "the JVM belongs to another user and was not selected"
        "Select it with `--pid` or `--match` to have it attached to."
    TooYoung "too_young"
        "the JVM is younger than the attach delay"
        "Wait, or lower `--attach-delay`."
    Starting "starting"
        "attaching has not finished yet"
        "Wait."
    Stopped "stopped"
        "the JVM is stopped"
        "Resume it; jvmtap carries on by itself."
    PermissionDenied "permission_denied"
        "jvmtap may not read the JVM's files or attach to it"
        "Run jvmtap with the JVM's uid and gid (`runAsUser` and `runAsGroup` in a pod), or as root with CAP_SETUID and CAP_SETGID."
    NoJavaRuntime "no_java_runtime"
        "jvmtap has no Java runtime of its own, so it runs passively"
        "Install Java 11 or newer with the java.management.rmi module, and set `JAVA_HOME` or `--java-home`."
    NoClocks "no_thread_clocks"
        "the kernel gives no thread clocks"
        "Use a kernel with CONFIG_SCHED_INFO, which provides `/proc/PID/task/TID/schedstat`."
    ThreadsUnnamed "threads_unnamed"
        "GC CPU is unknown because this JDK 8 build gives its threads no kernel names"
        "Attaching names them with one thread dump, so get the attach source up, or update JDK 8."
    NoCountersFile "no_counters_file"
        "the JVM has no counters file (hsperfdata)"
        "In attach mode JMX stands in. For exact pauses and safepoints, give the JVM's uid a passwd entry and a writable `/tmp`, and drop `-XX:+PerfDisableSharedMem` and `-XX:-UsePerfData`."
    InvalidCountersFile "invalid_counters_file"
        "the counters file was refused"
        "Stop whatever changes `/tmp/hsperfdata_*`, then restart the JVM."
    AttachDisabled "attach_disabled"
        "the JVM runs with `-XX:+DisableAttachMechanism`"
        "Drop that flag, or add `-Dcom.sun.management.jmxremote`, which starts the local agent without attaching."
    OptionsUnknown "options_unknown"
        "the JVM may refuse attach: it has no counters file, and a file of its options is gone or has changed"
        "Restart the JVM and leave that file in place, or open its socket yourself with `jcmd PID VM.version`."
    SigquitNotCaught "sigquit_not_caught"
        "the JVM has no attach socket and does not handle SIGQUIT (it runs with `-Xrs`, or is still starting)"
        "With `-Xrs`, restart the JVM and keep `/tmp` cleaners away from `/tmp/.java_pid*`."
    EmbeddedJvm "embedded_jvm"
        "the JVM has no attach socket and runs inside another program, which may take SIGQUIT for an order to quit"
        "Add `-XX:+StartAttachListener` to its options, or, if the program leaves SIGQUIT to the JVM, open the socket with `jcmd PID VM.version`."
    SocketDeleted "socket_deleted"
        "the attach socket was deleted or replaced, and the JVM cannot make a new one"
        "Restart the JVM, give it a `/tmp` of its own, and keep `/tmp` cleaners away from `/tmp/.java_pid*`."
    ForeignFile "foreign_file"
        "an attach file with the JVM's pid belongs to another user, probably from an earlier process with that pid"
        "Remove the file that the log names. jvmtap looks again from time to time."
    TmpNotWritable "tmp_not_writable"
        "the JVM's `/tmp` is not writable, so it cannot open an attach socket"
        "Give the JVM a writable `/tmp` (an `emptyDir` in a pod)."
    NoAnswer "no_answer"
        "the JVM did not answer the attach request"
        "See whether `jcmd PID VM.version` works. jvmtap signals a JVM at most three times; restart jvmtap to try again."
    OtherNetworkNamespace "other_network_namespace"
        "the JVM is in another network namespace, where its JMX port is out of reach"
        "Run jvmtap in the JVM's network namespace (as a sidecar) for the JMX metrics."
    NoManagementAgent "no_management_agent"
        "the JVM's runtime cannot start the management agent"
        "Add the jdk.management.agent module to its runtime. If it has that, see the JVM's own error in jvmtap's log."
    ShortOfMemory "short_of_memory"
        "the JVM has too little free memory to be attached to safely"
        "jvmtap looks again from time to time. If this lasts, raise the limit that the log names: `-Xmx`, `-XX:MaxMetaspaceSize`, `-XX:CompressedClassSpaceSize` or the container's memory."
    ShortOfThreads "short_of_threads"
        "the JVM is too near a limit on threads to be attached to safely"
        "jvmtap looks again from time to time. If this lasts, raise `ulimit -u` or `pids.max` (`TasksMax` in systemd, `--pids-limit` in Docker)."
    ShortOfDescriptors "short_of_descriptors"
        "the JVM is too near its limit on open files to be attached to safely"
        "jvmtap looks again from time to time. If this lasts, raise `ulimit -n` (`LimitNOFILE` in systemd), or look for a leak."
    RuntimeReplaced "runtime_replaced"
        "the JVM's runtime was upgraded, moved or removed on disk, so it cannot load the management agent safely"
        "Restart the JVM."
    NoVmLog "no_vm_log"
        "JDK 8 has no `VM.log` command, so pauses come from the other sources"
        "Use `--gc-events auto`."
    GcLogFailed "gc_log_failed"
        "the JVM's log cannot be followed, so pauses come from the other sources"
        "Leave `/tmp/.jvmtap-*` alone, run one jvmtap with `--gc-events log` for each JVM, and restart it."
    Unreachable "unreachable"
        "the JVM's JMX connector does not answer"
        "jvmtap keeps trying. See whether the JVM is hung or out of memory."
}

impl Reason {
    /// Whether this is a matter of choice or of waiting, and no fault.
    pub fn is_expected(self) -> bool {
        self.is_passing() || matches!(self, Self::PassiveMode | Self::NotSelected)
    }

    pub fn is_passing(self) -> bool {
        matches!(self, Self::TooYoung | Self::Starting)
    }

    /// Whether trying again is pointless while the JVM lives.
    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::AttachDisabled
                | Self::NoJavaRuntime
                | Self::NoManagementAgent
                | Self::OtherNetworkNamespace
                | Self::PermissionDenied
                | Self::RuntimeReplaced
                | Self::SocketDeleted
        )
    }

    /// Whether jvmtap has held back for the JVM's sake.
    pub fn is_caution(self) -> bool {
        matches!(self, Self::ShortOfMemory | Self::ShortOfThreads | Self::ShortOfDescriptors | Self::RuntimeReplaced)
    }

    pub fn because(self, detail: impl fmt::Display) -> Problem {
        Problem { reason: self, detail: Some(clean_up_to(&detail.to_string(), 300)) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub detail: Option<Text>,
}

impl From<Reason> for Problem {
    fn from(reason: Reason) -> Self {
        Self { reason, detail: None }
    }
}

impl Problem {
    pub fn cause(&self) -> String {
        let cause = self.reason.cause();
        self.detail.as_ref().map_or_else(|| cause.to_owned(), |detail| format!("{cause} ({detail})"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.cause(), self.reason.remedy())
    }
}

impl std::error::Error for Problem {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Up,
    /// Works, but gives less than it should.
    Limited(Problem),
    Down(Problem),
}

impl Status {
    pub fn is_up(&self) -> bool {
        !matches!(self, Self::Down(_))
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Up => None,
            Self::Limited(problem) | Self::Down(problem) => Some(problem),
        }
    }
}

pub type Statuses = BTreeMap<Source, Status>;
