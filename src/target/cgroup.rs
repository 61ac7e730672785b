//! The limits, throttling, memory and freezer of a process's cgroup, v1 or v2, read through the process's own mounts.

use std::io;
use std::path::{Path, PathBuf};

use procfs::process::MountInfo;

use super::cgroup_memory::Memory;
use super::process::Process;
use crate::model::Nanos;
use crate::model::reading::CgroupFigures;
use crate::problem::optional;

#[derive(Default)]
pub struct Cgroup {
    membership: String,
    /// The process's cgroup, then its ancestors as far as they are mounted.
    cpu_levels: Vec<PathBuf>,
    /// The same for memory, which in v1 is a hierarchy of its own.
    memory_levels: Vec<PathBuf>,
    /// The level whose CPU limit binds, and its own counter when last read.
    last: Option<(PathBuf, Nanos)>,
    throttled: Nanos,
}

impl Cgroup {
    pub fn read(&mut self, process: &Process) -> CgroupFigures {
        let membership = process.read_proc("cgroup").unwrap_or_default();
        if membership != self.membership {
            let Ok(mounts) = process.read_proc("mountinfo") else { return CgroupFigures::default() };
            self.cpu_levels = locate("cpu", &membership, &mounts).unwrap_or_default();
            self.memory_levels = locate("memory", &membership, &mounts).unwrap_or_default();
            self.membership = membership;
        }
        let memory = Memory::of_container(&self.memory_levels, &|path| optional(process.read_in_root(path)));
        let memory = memory.unwrap_or_default();
        CgroupFigures {
            memory_limit_bytes: memory.and_then(|memory| memory.limit),
            working_set_bytes: memory.map(|memory| memory.working_set),
            unreclaimable_bytes: memory.map(|memory| memory.unreclaimable),
            ..self.cpu_figures(|path| process.read_in_root(path).ok())
        }
    }

    fn cpu_figures(&mut self, read: impl Fn(&Path) -> Option<String>) -> CgroupFigures {
        let limits = self.cpu_levels.iter().filter_map(|level| Some((level, limit_cores(level, &read)?)));
        let tightest = limits.min_by(|a, b| a.1.total_cmp(&b.1));
        // Throttling is counted where the limit is set, which may be the pod and not the container.
        let level = tightest.map(|(level, _)| level).or(self.cpu_levels.first());
        let throttled = level.and_then(|level| {
            let now = throttled_time(&read(&level.join("cpu.stat"))?)?;
            self.throttled += match &self.last {
                None => now,
                Some((earlier_level, then)) if earlier_level == level => now.saturating_sub(*then),
                Some(_) => 0,
            };
            self.last = Some((level.clone(), now));
            Some(self.throttled)
        });
        CgroupFigures { throttled, limit_cores: tightest.map(|(_, cores)| cores), ..CgroupFigures::default() }
    }
}

/// Whether the cgroup freezer holds the process, as `docker pause` makes it. `None` if that cannot be read.
pub fn is_frozen(process: &Process) -> Option<bool> {
    let own = levels(process, "freezer").ok()?.into_iter().next()?;
    let read = |file: &str| process.read_in_root(&own.join(file)).ok();
    let v1 = || read("freezer.state").map(|state| state.trim() != "THAWED");
    read("cgroup.events").map(|events| events.lines().any(|line| line == "frozen 1")).or_else(v1)
}

/// The folders of the process's cgroup and of its ancestors, in the process's root. Empty if none can be seen.
pub fn levels(process: &Process, controller: &str) -> io::Result<Vec<PathBuf>> {
    let membership = optional(process.read_proc("cgroup"))?.unwrap_or_default();
    let mounts = optional(process.read_proc("mountinfo"))?.unwrap_or_default();
    Ok(locate(controller, &membership, &mounts).unwrap_or_default())
}

/// Finds a controller's folders from `/proc/PID/cgroup` and `mountinfo`. The kernel writes both relative to the reader's
/// cgroup namespace, so they fit together from anywhere.
fn locate(controller: &str, membership: &str, mountinfo: &str) -> Option<Vec<PathBuf>> {
    let groups = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let v1 = groups().find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
    let (_, path) = v1.or_else(|| groups().find(|(controllers, _)| controllers.is_empty()))?;
    let serves = |mount: &MountInfo| match v1 {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
        None => mount.fs_type == "cgroup2",
    };
    mountinfo.lines().rev().filter_map(|line| MountInfo::from_line(line).ok()).filter(serves).find_map(|mount| {
        let below = Path::new(path).strip_prefix(&mount.root).ok().filter(|below| !below.starts_with(".."))?;
        Some(below.ancestors().map(|level| mount.mount_point.join(level)).collect())
    })
}

fn limit_cores(level: &Path, read: impl Fn(&Path) -> Option<String>) -> Option<f64> {
    let v1 = || Some(format!("{} {}", read(&level.join("cpu.cfs_quota_us"))?, read(&level.join("cpu.cfs_period_us"))?));
    let text = read(&level.join("cpu.max")).or_else(v1)?;
    // No limit is written as `max` or -1, neither of which parses.
    let mut numbers = text.split_whitespace().map(|word| word.parse::<std::num::NonZeroU64>().ok());
    Some(numbers.next()??.get() as f64 / numbers.next()??.get() as f64)
}

fn throttled_time(cpu_stat: &str) -> Option<Nanos> {
    cpu_stat.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_time", nanos) => nanos.parse().ok(),
        ("throttled_usec", micros) => micros.parse::<Nanos>().ok()?.checked_mul(1_000),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(membership: &str, mount: &str, files: &[(&str, &str)]) -> CgroupFigures {
        let mut cgroup = Cgroup { cpu_levels: locate("cpu", membership, mount).unwrap(), ..Cgroup::default() };
        cgroup.cpu_figures(|path| {
            files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn v2_as_a_sidecar_sees_its_neighbour() {
        let files = [
            ("/sys/fs/cgroup/cpu.max", "50000 100000\n"),
            ("/sys/fs/cgroup/cpu.stat", "usage_usec 9\nnr_throttled 4\nthrottled_usec 1500\n"),
        ];
        let found = figures("0::/../app\n", "30 25 0:26 /../app /sys/fs/cgroup ro - cgroup2 cgroup2 rw", &files);
        assert_eq!(
            found,
            CgroupFigures { throttled: Some(1_500_000), limit_cores: Some(0.5), ..CgroupFigures::default() }
        );
    }

    #[test]
    fn v2_with_the_limit_on_a_parent() {
        let files = [
            ("/sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"),
            ("/sys/fs/cgroup/pod/app/cpu.stat", "throttled_usec 0\n"),
            ("/sys/fs/cgroup/pod/cpu.max", "200000 100000\n"),
            ("/sys/fs/cgroup/pod/cpu.stat", "throttled_usec 7\n"),
        ];
        let found = figures("0::/pod/app\n", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw", &files);
        assert_eq!(found, CgroupFigures { throttled: Some(7_000), limit_cores: Some(2.0), ..CgroupFigures::default() });
    }

    #[test]
    fn v1_without_a_limit() {
        let files = [
            ("/cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"),
            ("/cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("/cg/cpu,cpuacct/cpu.stat", "throttled_time 0\n"),
        ];
        let mount = "31 25 0:27 /docker/a /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct";
        let found = figures("5:cpuset:/\n4:cpu,cpuacct:/docker/a\n0::/\n", mount, &files);
        assert_eq!(found, CgroupFigures { throttled: Some(0), limit_cores: None, ..CgroupFigures::default() });
    }
}
