//! Deciding whether a process is a running HotSpot JVM, and what is fixed about it for its life.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::OFlags;

use super::launch::Launch;
use super::process::Process;
use super::tasks::Tasks;
use crate::clock;
use crate::model::snapshot::Identity;
use crate::model::text::clean;
use crate::model::{MILLISECOND, Nanos, Tid, seconds};

/// Marks a process as jvmtap, so that another jvmtap does not take its embedded JVM for a target.
pub const EMBEDDED_JVM_THREAD: &str = "jvmtap-bridge";
/// Marks the short-lived JVM with which jvmtap tries out its runtime.
pub const TRIAL_JVM_OPTION: &str = "-Djvmtap.trial";
/// The JVM's own threads come first among a process's tasks, unless a large host program embeds it.
const NAMES_TO_READ: usize = 1024;
/// A JVM that has started has at least this many threads; one that is still touching its heap has two.
const MIN_THREADS: usize = 6;
const DELETED_LIBJVM: &str = "libjvm.so (deleted)";

pub struct Target {
    pub process: Process,
    /// The pid in the JVM's own namespace, which names its socket and counters file.
    pub inner_pid: i32,
    pub uid: u32,
    pub process_name: String,
    pub process_started: Nanos,
    /// Later than the process's start where a script or a host program ran first.
    pub jvm_started: Nanos,
    /// `None` on the JDK 8 builds that leave every thread with the process's name.
    pub vm_thread: Option<Tid>,
    /// `None` if the process's memory map may not be read. It is then known by its threads' names, and never signalled.
    pub mapped: Option<MappedFiles>,
    pub launch: Launch,
}

#[derive(Default)]
pub struct MappedFiles {
    pub libjvm: PathBuf,
    /// Only a file that the process has mapped is its own; one that merely has its pid may be stale.
    pub counters: Option<PathBuf>,
    /// Whether the JDK's own launcher started the JVM, under whatever name.
    pub launcher: bool,
    openj9: bool,
}

pub enum Finding {
    HotSpot(Box<Target>),
    /// Has loaded HotSpot, which is not running yet.
    Starting,
    OpenJ9,
    Jvmtap,
    Other,
}

impl Target {
    pub fn inspect(process: Process, arguments: &[String]) -> io::Result<Finding> {
        if arguments.iter().any(|argument| argument == TRIAL_JVM_OPTION) {
            return Ok(Finding::Other);
        }
        let mapped = match MappedFiles::read(&process) {
            Ok(mapped) if mapped.openj9 => return Ok(Finding::OpenJ9),
            Ok(mapped) if mapped.libjvm.as_os_str().is_empty() => return Ok(Finding::Other),
            Ok(mapped) => Some(mapped),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            Err(error) => return Err(error),
        };
        let stat = process.stat()?;
        let tasks = Tasks::open(&process)?;
        let tids = tasks.list()?;
        let names: Vec<(Tid, String)> =
            tids.iter().take(NAMES_TO_READ).filter_map(|&tid| Some((tid, tasks.name(tid).ok()?))).collect();
        let named = |wanted: &str| names.iter().find(|(_, name)| name == wanted).map(|&(tid, _)| tid);
        if named(EMBEDDED_JVM_THREAD).is_some() || stat.comm == "jvmtap" {
            return Ok(Finding::Jvmtap);
        }
        let unnamed = names.iter().filter(|(_, name)| *name == stat.comm).count();
        let first_jvm_thread = match (named("VM Thread"), &mapped) {
            (Some(tid), _) => tid,
            (None, Some(mapped)) if mapped.is_jdk8() && unnamed >= MIN_THREADS => tids[MIN_THREADS - 1],
            (None, Some(_)) => return Ok(Finding::Starting),
            (None, None) => return Ok(Finding::Other),
        };
        let jvm_started = clock::from_boot_ticks(tasks.stat(first_jvm_thread)?.starttime);
        let status = process.status("status")?;
        Ok(Finding::HotSpot(Box::new(Self {
            inner_pid: status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(process.pid),
            uid: status.euid,
            process_started: clock::from_boot_ticks(stat.starttime),
            jvm_started,
            vm_thread: named("VM Thread"),
            process_name: stat.comm,
            // The map was read before the threads were: a JVM that has just started may have made its file since.
            mapped: mapped.and_then(|mapped| {
                if mapped.counters.is_some() { Some(mapped) } else { MappedFiles::read(&process).ok() }
            }),
            launch: Launch::read(
                &process,
                arguments,
                UNIX_EPOCH + Duration::from_nanos(clock::to_wall(jvm_started) + 20 * MILLISECOND),
            ),
            process,
        })))
    }

    pub fn identity(&self, configured_name: Option<&str>) -> Identity {
        let name = clean(configured_name.or(self.launch.main.as_deref()).unwrap_or(&self.process_name));
        let mut service: BTreeMap<_, _> = self.launch.service.iter().map(|(&key, value)| (key, clean(value))).collect();
        if configured_name.is_some() || !service.contains_key("service.name") {
            service.insert("service.name", name.clone());
        }
        let cgroups = self.process.read_proc("cgroup").unwrap_or_default();
        Identity {
            pid: self.process.pid,
            inner_pid: self.inner_pid,
            start_time: seconds(clock::to_wall(self.process_started)),
            host_name: self.launch.host_name.as_deref().map(clean),
            container_id: cgroups.split(|c: char| !c.is_ascii_hexdigit()).rfind(|word| word.len() == 64).map(clean),
            pod: OnceLock::new(),
            name,
            service,
        }
    }

    pub fn is_jdk8(&self) -> bool {
        self.mapped.as_ref().is_some_and(MappedFiles::is_jdk8)
    }
}

impl MappedFiles {
    pub fn read(process: &Process) -> io::Result<Self> {
        let mut mapped = Self::default();
        for line in BufReader::new(process.open_proc("maps", OFlags::RDONLY)?).split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            let Some(path) = line.find('/').map(|start| &line[start..]) else { continue };
            let name = path.rsplit('/').next().unwrap_or_default();
            if name.starts_with("libj9vm") {
                mapped.openj9 = true;
            } else if name.starts_with("libjli.so") {
                mapped.launcher = true;
            } else if matches!(name, "libjvm.so" | DELETED_LIBJVM) && line.contains(" r-xp ") {
                mapped.libjvm = path.into();
            } else if let Some(start) = path.rfind("/hsperfdata_").filter(|_| name.parse::<u32>().is_ok()) {
                // Shared and writable is how a JVM maps its own file; tools such as jstat map others' read-only.
                mapped.counters =
                    line.contains(" rw-s ").then(|| format!("/tmp{}", &path[start..]).into()).or(mapped.counters);
            }
        }
        Ok(mapped)
    }

    pub fn libjvm_is_deleted(&self) -> bool {
        self.libjvm.ends_with(DELETED_LIBJVM)
    }

    /// The folder of the runtime's libraries: `lib` from JDK 9 on, `lib/<architecture>` before.
    pub fn library_dir(&self) -> &Path {
        self.libjvm.ancestors().nth(2).unwrap_or(&self.libjvm)
    }

    fn is_jdk8(&self) -> bool {
        !self.library_dir().ends_with("lib")
    }
}
