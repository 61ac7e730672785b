//! How far a process is from its limits. Each figure is `None` where no limit can be seen.

use std::fs::File;
use std::io;
use std::path::Path;

use procfs::{Current, LoadAverage};
use rustix::fs::Dir;

use super::cgroup;
use super::process::{Process, numbered_entries, read_status};
use crate::problem::optional;

/// A limit this far above the machine's number of threads is not worth going through every process for.
const AMPLE_THREADS: u64 = 100;

/// Free bytes under the cgroup's limit. File caches count as free, because the kernel drops them before it ends a
/// process; so do its own reclaimable caches on cgroup v2, which tells their size.
pub fn memory(process: &Process) -> io::Result<Option<u64>> {
    tightest(process, "memory", memory_at)
}

/// Threads that may still be started under `pids.max`.
pub fn threads(process: &Process) -> io::Result<Option<u64>> {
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

/// Reads a file of one cgroup; `None` if it has no such file.
type Files<'a> = &'a dyn Fn(&str) -> io::Result<Option<String>>;
type Free = io::Result<Option<u64>>;

fn tightest(process: &Process, controller: &str, free_at: fn(Files<'_>) -> Free) -> Free {
    let free = |level: &Path| free_at(&|file| optional(process.read_in_root(&level.join(file))));
    let by_level = cgroup::levels(process, controller)?.iter().map(|level| free(level)).collect::<io::Result<Vec<_>>>();
    Ok(by_level?.into_iter().flatten().min())
}

/// A file's number. No limit is written as `max`, which does not parse.
fn number(files: Files<'_>, name: &str) -> Free {
    Ok(files(name)?.and_then(|text| text.trim().parse().ok()))
}

fn memory_at(files: Files<'_>) -> Free {
    const V2: (&str, &str, &[&str]) =
        ("memory.max", "memory.current", &["active_file", "inactive_file", "slab_reclaimable"]);
    const V1: (&str, &str, &[&str]) =
        ("memory.limit_in_bytes", "memory.usage_in_bytes", &["total_active_file", "total_inactive_file"]);
    for (limit, usage, caches) in [V2, V1] {
        let Some((limit, usage)) = number(files, limit)?.zip(number(files, usage)?) else { continue };
        let stat = files("memory.stat")?.unwrap_or_default();
        let cached = stat.lines().filter_map(|line| line.split_once(' ')).filter(|(key, _)| caches.contains(key));
        let taken = cached.filter_map(|(_, bytes)| bytes.parse().ok()).fold(usage, u64::saturating_sub);
        return Ok(Some(limit.saturating_sub(taken)));
    }
    Ok(None)
}

fn threads_at(files: Files<'_>) -> Free {
    Ok(number(files, "pids.max")?.zip(number(files, "pids.current")?).map(|(limit, taken)| limit.saturating_sub(taken)))
}

#[test]
fn reads_v2() {
    let free_with_limit = |limit: &str| {
        let files = |name: &str| {
            Ok(match name {
                "memory.max" | "pids.max" => Some(format!("{limit}\n")),
                "memory.current" | "pids.current" => Some("990\n".to_owned()),
                "memory.stat" => {
                    Some("anon 700\nfile 250\nshmem 50\nactive_file 120\ninactive_file 80\nslab_reclaimable 5".into())
                }
                _ => None,
            })
        };
        [memory_at(&files).unwrap(), threads_at(&files).unwrap()]
    };
    assert_eq!(free_with_limit("1000"), [Some(215), Some(10)]);
    assert_eq!(free_with_limit("max"), [None, None]);
}
