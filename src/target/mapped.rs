//! The files that a process has mapped, which tell what it runs.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::process::Process;

const DELETED: &str = " (deleted)";
const DELETED_LIBJVM: &str = "libjvm.so (deleted)";

#[derive(Default)]
pub struct MappedFiles {
    pub libjvm: PathBuf,
    /// The address at which libjvm's image begins.
    pub libjvm_base: u64,
    /// The counters file. Only one that the process has mapped is its own; one that merely has its pid may be stale.
    pub counters: Option<PathBuf>,
    pub counters_deleted: bool,
    /// Whether the JDK's own launcher started the JVM, under whatever name.
    pub launcher: bool,
    pub openj9: bool,
}

impl MappedFiles {
    pub fn read(process: &Process) -> io::Result<Self> {
        let mut mapped = Self::default();
        let mut file_start = 0;
        for line in BufReader::new(process.open_proc("maps", OFlags::RDONLY)?).split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            let Some(path) = line.find('/').map(|start| &line[start..]) else { continue };
            let name = path.rsplit('/').next().unwrap_or_default();
            if name.starts_with("libj9vm") {
                mapped.openj9 = true;
            } else if name.starts_with("libjli.so") {
                mapped.launcher = true;
            } else if matches!(name, "libjvm.so" | DELETED_LIBJVM) {
                file_start = start_of_file(&line).unwrap_or(file_start);
                if line.contains(" r-xp ") {
                    mapped.libjvm = path.into();
                    mapped.libjvm_base = file_start;
                }
            } else if let Some(start) = path.rfind("/hsperfdata_")
                && name.trim_end_matches(DELETED).parse::<u32>().is_ok()
                // Shared and writable is how a JVM maps its own file; tools such as jstat map others' read-only.
                && line.contains(" rw-s ")
            {
                mapped.counters_deleted = name.ends_with(DELETED);
                mapped.counters = (!mapped.counters_deleted).then(|| format!("/tmp{}", &path[start..]).into());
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

    pub fn is_jdk8(&self) -> bool {
        !self.library_dir().ends_with("lib")
    }
}

/// The address in a line of the map, if that is where the first byte of its file is.
fn start_of_file(line: &str) -> Option<u64> {
    let (address, offset) = (line.split('-').next()?, line.split(' ').nth(2)?);
    u64::from_str_radix(address, 16).ok().filter(|_| u64::from_str_radix(offset, 16) == Ok(0))
}
