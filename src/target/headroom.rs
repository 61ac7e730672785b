//! How far a process is from its limits. Each figure is `None` where there is no limit.

use std::fs::File;
use std::io;
use std::path::Path;

use procfs::{Current, LoadAverage};
use rustix::fs::Dir;

use super::cgroup_memory::{Files, Memory, number};
use super::cgroup_place::Place;
use super::process::{Process, numbered_entries, read_status};
use crate::problem::{Problem, Reason, optional};

/// A limit this far above the machine's number of threads is not worth going through every process for.
const AMPLE_THREADS: u64 = 100;

/// Free bytes under the cgroup's limit. File caches count as free, because the kernel drops them before it ends a
/// process; so do its own reclaimable caches on cgroup v2, which tells their size.
pub fn memory(process: &Process) -> Result<Option<u64>, Problem> {
    tightest(process, "memory", memory_at)
}

/// Threads that may still be started under `pids.max`.
pub fn threads(process: &Process) -> Result<Option<u64>, Problem> {
    tightest(process, "pids", threads_at)
}

/// Threads that may still be started under `ulimit -u`. It counts all of a user's threads and zombies, also those in
/// pid namespaces out of sight. Root is exempt.
pub fn users_threads(process: &Process) -> io::Result<Option<u64>> {
    let user = process.status("status")?.ruid;
    let on_machine = LoadAverage::current().map_or(u32::MAX, |load| load.max);
    let limit = process.soft_limit(|limits| limits.max_processes)?;
    let Some(limit) = limit.filter(|&limit| user != 0 && limit < u64::from(on_machine) + AMPLE_THREADS) else {
        return Ok(None);
    };
    let mut taken = 0;
    for pid in numbered_entries(Dir::new(File::open("/proc")?)?)? {
        let status = optional(File::open(format!("/proc/{pid}/status")).and_then(read_status))?;
        taken += status.filter(|status| status.ruid == user).map_or(0, |status| status.threads);
    }
    Ok(Some(limit.saturating_sub(taken)))
}

/// Files that may still be opened under `ulimit -n`.
pub fn descriptors(process: &Process) -> io::Result<Option<u64>> {
    let (limit, open) = (process.soft_limit(|limits| limits.max_open_files)?, optional(process.count_fds())?);
    Ok(limit.zip(open).map(|(limit, open)| limit.saturating_sub(open)))
}

type Free = io::Result<Option<u64>>;

fn tightest(
    process: &Process,
    controller: &str,
    free_at: fn(&Path, Files<'_>) -> Free,
) -> Result<Option<u64>, Problem> {
    let place = Place::find(process, controller)?;
    if place.is_hidden {
        return Err(Reason::LimitsUnknown.into());
    }
    let by_level = place.levels.iter().map(|level| free_at(level, &|path| place.read(process, path)));
    Ok(by_level.collect::<io::Result<Vec<_>>>()?.into_iter().flatten().min())
}

fn memory_at(level: &Path, files: Files<'_>) -> Free {
    Ok(Memory::of_level(level, files)?.and_then(|memory| Some(memory.limit?.saturating_sub(memory.unreclaimable))))
}

fn threads_at(level: &Path, files: Files<'_>) -> Free {
    let (limit, taken) = (number(&level.join("pids.max"), files)?, number(&level.join("pids.current"), files)?);
    Ok(limit.zip(taken).map(|(limit, taken)| limit.saturating_sub(taken)))
}

#[test]
fn reads_v2() {
    let free_with_limit = |limit: &str| {
        let files = |path: &Path| {
            Ok(match path.to_str().unwrap() {
                "memory.max" | "pids.max" => Some(format!("{limit}\n")),
                "memory.current" | "pids.current" => Some("990\n".to_owned()),
                "memory.stat" => {
                    Some("anon 700\nfile 250\nshmem 50\nactive_file 120\ninactive_file 80\nslab_reclaimable 5".into())
                }
                _ => None,
            })
        };
        let level = Path::new("");
        [memory_at(level, &files).unwrap(), threads_at(level, &files).unwrap()]
    };
    assert_eq!(free_with_limit("1000"), [Some(215), Some(10)]);
    assert_eq!(free_with_limit("max"), [None, None]);
}
