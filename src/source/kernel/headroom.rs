//! How far a process is from its limits on memory and threads. `None` where no limit can be seen.

use std::path::Path;

use super::cgroup::locate;
use super::soft_limit;
use crate::discovery::process::Process;

/// Caches count as free, because the kernel drops them before it ends a process.
pub fn free_memory(process: &Process) -> Option<u64> {
    tightest(process, "memory", memory_at)
}

pub fn free_threads(process: &Process) -> Option<u64> {
    tightest(process, "pids", threads_at).into_iter().chain(free_for_user(process)).min()
}

/// `ulimit -u` counts all of a user's threads, of which those in other pid namespaces cannot be seen. Root is exempt.
fn free_for_user(process: &Process) -> Option<u64> {
    let user = Some(process.status("status").ok()?.ruid).filter(|&uid| uid != 0)?;
    let limit = soft_limit(process, |limits| limits.max_processes)?;
    let everyone = procfs::process::all_processes().ok()?.flatten();
    let statuses = everyone.filter_map(|other| Process::open(other.pid).ok()?.status("status").ok());
    Some(limit.saturating_sub(statuses.filter(|status| status.ruid == user).map(|status| status.threads).sum()))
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
