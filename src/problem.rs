//! Why a source does not work, and what to do about it.

use std::{fmt, io};

use rustix::io::Errno;

use crate::text::{Text, clean_up_to};

const MAX_DETAIL_CHARS: usize = 300;

/// What sort of reason it is, which decides how it is logged and when the source is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The user asked for it, or nothing is lost by it.
    Chosen,
    /// jvmtap waits for a safe moment, which it can see by reading alone.
    Deferred,
    /// It passes by itself, soon.
    Transient,
    /// jvmtap holds back for the JVM's sake.
    SafetyHold,
    /// It may pass at any time.
    Fault,
    /// It seldom changes while the JVM lives, but looking again costs the JVM nothing.
    Lasting,
    /// Each try would leave an error in the application's output, so there is only one.
    Final,
}

/// A row is: variant, class, code, cause, remedy. The code is the `reason` label, and part of the released interface.
/// Rows share a code where they differ only in which remedy works.
macro_rules! reasons {
    ($($variant:ident $class:ident $code:literal $cause:literal $remedy:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($variant),* }

        impl Reason {
            #[cfg(test)]
            pub const ALL: &[Reason] = &[$(Self::$variant),*];

            pub fn class(self) -> Class { match self { $(Self::$variant => Class::$class),* } }
            pub fn code(self) -> &'static str { match self { $(Self::$variant => $code),* } }
            pub fn cause(self) -> &'static str { match self { $(Self::$variant => $cause),* } }
            pub fn remedy(self) -> &'static str { match self { $(Self::$variant => $remedy),* } }
        }
    };
}

reasons! {
    PassiveMode Chosen "passive_mode"
        "jvmtap runs in passive mode"
        "Nearly all figures come from the memory source. Use `--mode auto` for MBeans, and for the few that need JMX."
    NotSelected Chosen "not_selected"
        "the JVM belongs to another user and was not selected"
        "Select it with `--pid` or `--match` to have it attached to."
    TooYoung Transient "too_young"
        "the JVM is younger than the attach delay"
        "Wait, or lower `--attach-delay`."
    StillSettingUp Deferred "too_young"
        "the application may still be setting itself up, which a management agent could disturb"
        "Wait: the other sources give nearly everything meanwhile. `--mode attach` starts the agent after `--attach-delay`."
    JmxNotNeeded Deferred "passive_mode"
        "on JDK 8 jvmtap uses JMX only for MBean rules or span stacks, or where pauses or threads have no other source"
        "Nothing is wrong. `--mode attach` adds the few figures that only JMX has."
    HasDefaultHandler Deferred "passive_mode"
        "the application has a default handler for uncaught errors, which might end it over an `OutOfMemoryError` in a JMX thread"
        "Nothing is wrong. jvmtap then uses JMX only for MBean rules or span stacks, or where pauses or threads have no other source. `--mode attach` adds the few figures that only JMX has."
    Starting Transient "starting"
        "attaching has not finished yet"
        "Wait."
    Stopped Fault "stopped"
        "the JVM is stopped or frozen"
        "Resume it (`kill -CONT`, or unpause its container); jvmtap carries on by itself."
    PermissionDenied Lasting "permission_denied"
        "jvmtap may not read the JVM's files or attach to it"
        "Run jvmtap with the JVM's uid and gid (`runAsUser` and `runAsGroup` in a pod), or as root with CAP_SETUID and CAP_SETGID."
    Confined Lasting "permission_denied"
        "jvmtap's AppArmor profile does not let it read this JVM, which runs under another profile or under none"
        "Run jvmtap unconfined (`daemonSet.appArmorProfile.type=Unconfined` in the chart, `--security-opt apparmor=unconfined` in Docker), or under a profile that allows `ptrace (read, trace)` of any peer."
    BlockedCall Lasting "blocked_system_call"
        "a system call that jvmtap needs for this is missing or blocked"
        "Use Linux 5.6 or newer, and allow the call in jvmtap's seccomp profile."
    CannotSignal Fault "blocked_system_call"
        "the JVM has no attach socket, and `pidfd_send_signal` is missing or blocked"
        "Open the socket with `jcmd PID VM.version` or `-XX:+StartAttachListener`. Or use Linux 5.6 or newer, and allow the call in jvmtap's seccomp profile."
    OwnShortage Fault "jvmtap_short_of_resources"
        "jvmtap itself is short of descriptors, threads or memory"
        "jvmtap keeps trying. If this lasts, raise its own `ulimit -n`, `pids.max` or memory limit."
    OwnHeapFull Fault "jvmtap_short_of_resources"
        "the heap of jvmtap's embedded JVM ran out"
        "jvmtap keeps trying. Look for a bean with a huge value, or watch fewer JVMs with each jvmtap."
    NoJavaRuntime Fault "no_java_runtime"
        "jvmtap has no Java runtime of its own, which JMX needs"
        "Install Java 11 or newer with the java.management.rmi module, and set `JAVA_HOME` or `--java-home`."
    RuntimeFailed Fault "no_java_runtime"
        "jvmtap's own Java runtime did not start"
        "jvmtap keeps trying. If this lasts, see the runtime's error in the log, or choose another with `--java-home`."
    RuntimeBroken Final "no_java_runtime"
        "jvmtap's own Java runtime failed while it was being embedded, which a process can do only once"
        "Restart jvmtap. If this recurs, choose another runtime with `--java-home`."
    NoClocks Lasting "no_thread_clocks"
        "the kernel gives no thread clocks in `/proc/PID/task/TID/schedstat`, so CPU cannot be split by thread"
        "gVisor has none: run the JVM under another container runtime. Linux needs CONFIG_SCHED_INFO, and before 5.14 also delay accounting or `kernel.sched_schedstats=1`."
    ThreadsUnnamed Fault "threads_unnamed"
        "GC CPU is unknown because this JDK 8 build gives its threads no kernel names"
        "Attaching names them with one thread dump, so get the attach source up, or update JDK 8."
    NoCountersFile Lasting "no_counters_file"
        "the JVM has no counters file (hsperfdata)"
        "The memory source stands in where it works, and else JMX in attach mode. To have the file, give the JVM's uid a passwd entry and a writable `/tmp`."
    CountersFileOff Lasting "no_counters_file"
        "the JVM has no counters file (hsperfdata), because a flag switches it off"
        "The memory source stands in where it works, and else JMX in attach mode. To have the file, drop that flag."
    CountersFileDeleted Lasting "no_counters_file"
        "the JVM has no counters file (hsperfdata) any more: it was deleted or replaced"
        "The memory source stands in where it works, and else JMX in attach mode. Keep `/tmp` cleaners away from `/tmp/hsperfdata_*`, then restart the JVM."
    InvalidCountersFile Fault "invalid_counters_file"
        "the counters file is damaged"
        "The memory source stands in where it works, and else JMX in attach mode. Stop whatever changes `/tmp/hsperfdata_*`, then restart the JVM."
    MemoryOff Chosen "read_memory_off"
        "jvmtap runs with `--read-memory false`"
        "Drop that setting to have thread names, states, allocation, deadlocks and the code cache without JMX."
    MemoryDeniedByYama Lasting "ptrace_restricted"
        "the kernel's Yama module does not let jvmtap read the JVM's memory"
        "The counters file and, in attach mode, JMX stand in. To allow it, give jvmtap CAP_SYS_PTRACE, or set `kernel.yama.ptrace_scope` to 0. At scope 3 nothing allows it until a reboot."
    MemoryDenied Lasting "permission_denied"
        "jvmtap may not read the JVM's memory"
        "The counters file and, in attach mode, JMX stand in. To allow it, run jvmtap with the JVM's uid and gid, or as root with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH. A security module such as AppArmor must allow `ptrace` too."
    UnknownLayout Lasting "unknown_layout"
        "this JVM's structure tables lack something that jvmtap needs to read its memory"
        "Only what needs it is missing, and `jvmtap doctor` lists that. In attach mode JMX stands in. Update jvmtap, or report the JVM's version and the name in the log."
    CountersOff Lasting "no_counters_file"
        "the JVM runs with `-XX:-UsePerfData`, so its memory has no counters of pauses or of the heap"
        "In attach mode JMX stands in. `-XX:+PerfDisableSharedMem` in place of that flag keeps the counters, and writes no file either."
    MemoryUnreadable Fault "unreadable_memory"
        "what jvmtap read in the JVM's memory did not pass its checks"
        "jvmtap keeps trying, and the other sources stand in. If this lasts, report the JVM's version and the error in the log."
    HeapFull SafetyHold "short_of_memory"
        "the JVM's heap is nearly full, so jvmtap asks it nothing"
        "jvmtap carries on by itself once the heap has room. If this lasts, look for a leak or raise `-Xmx`."
    MetaspaceFull SafetyHold "short_of_memory"
        "the JVM's metaspace or class space is nearly full, so jvmtap asks it nothing"
        "jvmtap carries on by itself once there is room. If this lasts, look for a leak of class loaders, or raise `-XX:MaxMetaspaceSize` or `-XX:CompressedClassSpaceSize`."
    AttachDisabled Lasting "attach_disabled"
        "the JVM runs with `-XX:+DisableAttachMechanism`"
        "Drop that flag, and restart the JVM."
    AttachDisabledNoAgent Lasting "attach_disabled"
        "the JVM runs with `-XX:+DisableAttachMechanism`, and has a counters file but no management agent"
        "Drop that flag, or add `-Dcom.sun.management.jmxremote`, which starts the local agent without attaching."
    AttachDisabledAgentRuns Chosen "attach_disabled"
        "the JVM runs with `-XX:+DisableAttachMechanism`, and its management agent runs already"
        "JMX needs no change. Only `--gc-events log`, and naming the threads of an old JDK 8, need that flag dropped."
    OptionsUnknown Fault "options_unknown"
        "the JVM may refuse attach: it has no counters file, and a file of its options is gone or has changed"
        "Restart the JVM and leave that file in place, or open its socket yourself with `jcmd PID VM.version`."
    SigquitNotCaught Fault "sigquit_not_caught"
        "the JVM has no attach socket and does not handle SIGQUIT (it runs with `-Xrs`, or is still starting)"
        "With `-Xrs`, restart the JVM and keep `/tmp` cleaners away from `/tmp/.java_pid*`."
    EmbeddedJvm Fault "embedded_jvm"
        "the JVM has no attach socket and runs inside another program, which may take SIGQUIT for an order to quit"
        "Add `-XX:+StartAttachListener` to its options, or, if the program leaves SIGQUIT to the JVM, open the socket with `jcmd PID VM.version`."
    SocketDeleted Lasting "socket_deleted"
        "the attach socket was deleted or replaced, and the JVM cannot make a new one"
        "Restart the JVM, give it a `/tmp` of its own, and keep `/tmp` cleaners away from `/tmp/.java_pid*`."
    ForeignFile Fault "foreign_file"
        "an attach file with the JVM's pid belongs to another user, probably from an earlier process with that pid"
        "Remove the file that the log names. jvmtap looks again from time to time."
    TmpNotWritable Fault "tmp_not_writable"
        "the JVM's `/tmp` is not writable, so it cannot open an attach socket"
        "Give the JVM a writable `/tmp` (an `emptyDir` in a pod)."
    NoAnswer Fault "no_answer"
        "the JVM did not answer the attach request"
        "See whether `jcmd PID VM.version` works. jvmtap signals a JVM at most three times; restart jvmtap to try again."
    ListenerBusy Fault "no_answer"
        "the JVM's attach socket is open, but a command got no answer in time"
        "The JVM serves one attach client at a time: look for a `jcmd`, `jmap` or profiler that is stuck, or for a long pause. jvmtap keeps trying."
    OtherNetworkNamespace Lasting "other_network_namespace"
        "the JVM is in another network namespace, where its JMX port is out of reach"
        "Run jvmtap in the JVM's network namespace (as a sidecar) for the JMX metrics."
    NoManagementAgent Lasting "no_management_agent"
        "the JVM's runtime has no management agent"
        "Add the jdk.management.agent module to its runtime."
    AgentFailed Fault "no_management_agent"
        "the JVM's management agent did not start"
        "See the JVM's own error in jvmtap's log. jvmtap tries again after a minute, and then ever more seldom."
    LockedAgentFailed Fault "no_locked_agent"
        "the JVM did not start or stop the locked management agent"
        "See the JVM's own error in jvmtap's log. jvmtap tries again ever more seldom. `--agent local` starts the agent that has no password instead."
    AgentFiles Fault "no_locked_agent"
        "the locked management agent's files cannot be kept in the JVM's `/tmp`"
        "Remove what the log names, or make room in that `/tmp`. `--agent local` starts the agent that has no password instead."
    AgentTaken Fault "no_locked_agent"
        "the JVM runs a remote management agent that jvmtap cannot use, and can have no locked one beside it"
        "Use `--agent local`, which starts the agent that has no password. Or, if nobody needs the remote one, run `jcmd PID ManagementAgent.stop`."
    AgentEnded Fault "agent_ended"
        "the JVM's local management agent no longer accepts connections, as happens after an OutOfMemoryError, and the JDK cannot start it again"
        "Restart the JVM. With `--agent locked`, and no agent of the application's, JMX comes back by itself."
    ShortOfMemory SafetyHold "short_of_memory"
        "the JVM has too little free memory to be attached to safely"
        "jvmtap looks again from time to time. If this lasts, raise the limit that the log names: `-Xmx`, `-XX:MaxMetaspaceSize`, `-XX:CompressedClassSpaceSize` or the container's memory."
    ShortOfThreads SafetyHold "short_of_threads"
        "the JVM is too near a limit on threads to be attached to safely"
        "jvmtap looks again from time to time. If this lasts, raise `ulimit -u` or `pids.max` (`TasksMax` in systemd, `--pids-limit` in Docker)."
    ShortOfDescriptors SafetyHold "short_of_descriptors"
        "the JVM is too near its limit on open files to be attached to safely"
        "jvmtap looks again from time to time. If this lasts, raise `ulimit -n` (`LimitNOFILE` in systemd), or look for a leak."
    LimitsUnknown SafetyHold "limits_unknown"
        "the JVM's cgroup is mounted neither for it nor for jvmtap, so it may be too near a limit to be attached to safely"
        "Mount the cgroup file system, read-only if you like, at `/sys/fs/cgroup` for the JVM, or the host's for jvmtap."
    RuntimeReplaced SafetyHold "runtime_replaced"
        "the JVM's runtime was upgraded, moved or removed on disk, so it cannot load the management agent safely"
        "Restart the JVM."
    NoVmLog Lasting "no_vm_log"
        "JDK 8 has no `VM.log` command, so pauses come from the other sources"
        "Use `--gc-events auto`."
    OtherTimeNamespace Lasting "gc_log_failed"
        "the JVM is in another time namespace, which shifts the times in its log, so pauses come from the other sources"
        "Run jvmtap in the JVM's time namespace, or use `--gc-events auto`."
    GcLogFailed Fault "gc_log_failed"
        "the JVM's log cannot be followed, so pauses come from the other sources"
        "jvmtap keeps trying. Leave `/tmp/.jvmtap-*` alone, and run one jvmtap with `--gc-events log` for each JVM."
    Unreachable Fault "unreachable"
        "the JVM's JMX connector does not answer"
        "jvmtap keeps trying. See whether the JVM is hung or out of memory."
    ConnectionLost Fault "unreachable"
        "the JVM's JMX connector refused or closed the connection"
        "jvmtap keeps trying. See whether something has stopped the management agent, or filters loopback."
    UnusableReply Fault "unreachable"
        "the JVM's JMX connector answered with an error, or with a reply that jvmtap does not accept"
        "jvmtap keeps trying. The log has the error; look for a bean of the application's among the platform's."
    Refused Final "refused"
        "the JVM refused jvmtap's JMX call, by a serial filter or a security policy"
        "Allow JMX in its `jdk.serialFilter` or its policy, or use `--mode passive`. A security manager that allows JMX may still refuse the locked agent's user: grant it the permissions that docs/security.md lists, or use `--agent local`. jvmtap tries once for each JVM."
    ArtemisGuard Fault "refused"
        "ActiveMQ Artemis's own guard refused jvmtap's JMX call, because jvmtap has none of the broker's roles"
        "In the broker's `etc/management.xml`, add an `<entry domain=\"...\"/>` to the `allowlist` for each of `org.apache.activemq.artemis`, `java.lang`, `java.nio` and `JMImplementation`, and restart the broker. That lifts its role checks on those domains for every JMX and console user."
    StartDelay Transient "starting"
        "the rule file's `startDelaySeconds` have not passed"
        "Wait."
    RemoteUnreachable Fault "unreachable"
        "the remote JVM cannot be reached, or has closed the connection"
        "jvmtap keeps trying. Check `hostPort` or `jmxUrl`, and `ssl` if the JVM uses TLS. The connector's own port must be open too: set `com.sun.management.jmxremote.rmi.port` to the registry's."
    LoginRefused Fault "login_refused"
        "the JVM refused jvmtap's login, or a call that its user may not make"
        "jvmtap keeps trying. For a remote JVM, check `username` and `password` in the rule file, and that user's line in the JVM's access file."
    TlsFailed Fault "tls_failed"
        "the TLS connection to the JVM failed, or only one side uses TLS"
        "jvmtap keeps trying. Set `ssl` in the rule file if the JVM uses TLS, and only then. Its `trustStore` must hold the JVM's certificate, and its `keyStore` one that the JVM trusts, if it asks for one."
    GettersHang SafetyHold "getters_hang"
        "16 calls to MBeans have not returned, and jvmtap makes no more until some do"
        "Look at the `RMI TCP Connection` threads in `jvmtap threads PID`. Mend the getters, or leave their beans out with `excludeObjectNames`."
    NoThreadForGetters SafetyHold "short_of_threads"
        "the JVM has no thread to spare for a getter that hangs, so no MBean is read"
        "jvmtap carries on by itself once it has. Mend any getters that hang, or raise `ulimit -u` or `pids.max`."
    NoDescriptorForGetters SafetyHold "short_of_descriptors"
        "the JVM has no descriptor to spare for a getter that hangs, so no MBean is read"
        "jvmtap carries on by itself once it has. Raise `ulimit -n`, or look for a leak."
    NoHeapForNames SafetyHold "short_of_memory"
        "a list of the JVM's MBeans may not fit in its free heap"
        "jvmtap carries on by itself once it fits. Raise `-Xmx`, or name the beans in full in `includeObjectNames`."
    TooManySeries Fault "too_many_series"
        "the rules make over 250,000 series of this JVM, so none is exported"
        "Narrow the rules, or leave beans out with `includeObjectNames` or `excludeObjectNames`."
    Stalled Fault "stalled"
        "the source has been busy for minutes with no result"
        "See whether the JVM is hung. If it is not, restart jvmtap."
    Unexpected Fault "unexpected_error"
        "jvmtap met an error that it has no explanation for"
        "jvmtap keeps trying. If this lasts, please report the error in the log."
}

impl Reason {
    /// Whether this is a matter of choice or of waiting, and no fault.
    pub fn is_expected(self) -> bool {
        matches!(self.class(), Class::Chosen | Class::Deferred | Class::Transient)
    }

    pub fn is_transient(self) -> bool {
        self.class() == Class::Transient
    }

    pub fn because(self, detail: impl fmt::Display) -> Problem {
        Problem { reason: self, detail: Some(clean_up_to(&detail.to_string(), MAX_DETAIL_CHARS)) }
    }

    /// This reason if `error` is of one of the kinds that prove it, and else whatever the error itself proves.
    pub fn if_proved_by(self, kinds: &[io::ErrorKind], error: io::Error) -> Problem {
        if kinds.contains(&error.kind()) { self.because(error) } else { error.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub detail: Option<Text>,
}

impl Problem {
    pub fn cause(&self) -> String {
        let cause = self.reason.cause();
        self.detail.as_ref().map_or_else(|| cause.to_owned(), |detail| format!("{cause} ({detail})"))
    }
}

impl From<Reason> for Problem {
    fn from(reason: Reason) -> Self {
        Self { reason, detail: None }
    }
}

/// Only what the error proves wherever it arose. For more, see [`Reason::if_proved_by`].
impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        let reason = match error.kind() {
            _ if is_own_shortage(&error) => Reason::OwnShortage,
            io::ErrorKind::PermissionDenied => Reason::PermissionDenied,
            io::ErrorKind::Unsupported => Reason::BlockedCall,
            _ => Reason::Unexpected,
        };
        reason.because(error)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.cause(), self.reason.remedy())
    }
}

impl std::error::Error for Problem {}

/// Whether jvmtap ran out of descriptors, threads or memory. Such an error says nothing about the target.
pub fn is_own_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
        || matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS))
}

/// Marks a failure to start a thread or a process as a shortage. Its `EAGAIN` would elsewhere mean a timeout.
pub fn spawn_error(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::new(io::ErrorKind::OutOfMemory, format!("no new thread: {error}")),
        _ => error,
    }
}

/// `None` for what a target lacks or hides. A shortage of jvmtap's own stays an error, so that it is not taken for that.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_own_shortage(&error) => Err(error),
        result => Ok(result.ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_only_the_reason_that_it_proves() {
        let reason = |errno: Errno| {
            Reason::TmpNotWritable.if_proved_by(&[io::ErrorKind::ReadOnlyFilesystem], errno.into()).reason
        };
        assert_eq!(reason(Errno::ROFS), Reason::TmpNotWritable);
        assert_eq!(reason(Errno::MFILE), Reason::OwnShortage);
        assert_eq!(reason(Errno::NOSYS), Reason::BlockedCall);
        assert_eq!(reason(Errno::IO), Reason::Unexpected);
        assert_eq!(Problem::from(spawn_error(Errno::AGAIN.into())).reason, Reason::OwnShortage);
    }

    #[test]
    fn a_shortage_is_not_taken_for_something_that_the_target_lacks() {
        assert!(optional::<()>(Err(Errno::NOENT.into())).is_ok_and(|found| found.is_none()));
        assert!(optional::<()>(Err(Errno::MFILE.into())).is_err());
    }
}
