//! How far a process is from its limits. `None` where no limit can be seen.

use std::fs;
use std::path::Path;

use procfs::process::{Status, all_processes};
use procfs::{Current, FromBufRead, LoadAverage};

use super::cgroup::locate;
use super::{count_fds, soft_limit};
use crate::discovery::process::Process;

/// So far above the machine's threads, a limit is not worth going through every process for.
const AMPLE_THREADS: u64 = 100;

/// Caches count as free, because the kernel drops them before it ends a process.
pub fn memory(process: &Process) -> Option<u64> {
    tightest(process, "memory", memory_at)
}

pub fn threads(process: &Process) -> Option<u64> {
    tightest(process, "pids", threads_at)
}

/// `ulimit -u` counts all of a user's threads and zombies, also those in pid namespaces out of sight. Root is exempt.
pub fn users_threads(process: &Process) -> Option<u64> {
    let user = Some(process.status("status").ok()?.ruid).filter(|&uid| uid != 0)?;
    let on_machine = LoadAverage::current().map_or(u32::MAX, |load| load.max);
    let limit = soft_limit(process, |limits| limits.max_processes)
        .filter(|&limit| limit < u64::from(on_machine) + AMPLE_THREADS)?;
    let status = |pid: i32| {
        let bytes = fs::read(format!("/proc/{pid}/status")).ok()?;
        Status::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
    };
    let statuses = all_processes().ok()?.flatten().filter_map(|other| status(other.pid));
    Some(limit.saturating_sub(statuses.filter(|status| status.ruid == user).map(|status| status.threads).sum()))
}

pub fn descriptors(process: &Process) -> Option<u64> {
    Some(soft_limit(process, |limits| limits.max_open_files)?.saturating_sub(count_fds(process).ok()?))
}

/// Reads a file of one cgroup.
type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

fn tightest(process: &Process, controller: &str, free_at: fn(Files<'_>) -> Option<u64>) -> Option<u64> {
    let levels = locate(controller, &process.read_proc("cgroup").ok()?, &process.read_proc("mountinfo").ok()?)?;
    let free = |level: &Path| free_at(&|file| process.read_in_root(&level.join(file)).ok());
    levels.iter().filter_map(|level| free(level)).min()
}

/// No limit is written as `max`, which does not parse.
fn number(files: Files<'_>, name: &str) -> Option<u64> {
    files(name)?.trim().parse().ok()
}

fn memory_at(files: Files<'_>) -> Option<u64> {
    const V2: (&str, &str, &[&str]) =
        ("memory.max", "memory.current", &["active_file", "inactive_file", "slab_reclaimable"]);
    const V1: (&str, &str, &[&str]) =
        ("memory.limit_in_bytes", "memory.usage_in_bytes", &["total_active_file", "total_inactive_file"]);
    [V2, V1].into_iter().find_map(|(limit, usage, caches)| {
        let (limit, usage, stat) = (number(files, limit)?, number(files, usage)?, files("memory.stat")?);
        let cached = stat.lines().filter_map(|line| line.split_once(' ')).filter(|(key, _)| caches.contains(key));
        let taken = cached.filter_map(|(_, bytes)| bytes.parse().ok()).fold(usage, u64::saturating_sub);
        Some(limit.saturating_sub(taken))
    })
}

fn threads_at(files: Files<'_>) -> Option<u64> {
    Some(number(files, "pids.max")?.saturating_sub(number(files, "pids.current")?))
}

#[test]
fn reads_v2() {
    let with_limit = |limit: &'static str| {
        move |name: &str| match name {
            "memory.max" | "pids.max" => Some(format!("{limit}\n")),
            "memory.current" | "pids.current" => Some("990\n".to_owned()),
            "memory.stat" => {
                Some("anon 700\nfile 250\nshmem 50\nactive_file 120\ninactive_file 80\nslab_reclaimable 5".into())
            }
            _ => None,
        }
    };
    assert_eq!([memory_at(&with_limit("1000")), threads_at(&with_limit("1000"))], [Some(215), Some(10)]);
    assert_eq!([memory_at(&with_limit("max")), threads_at(&with_limit("max"))], [None, None]);
}
