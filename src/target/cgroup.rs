//! The limits, throttling, memory and freezer of a process's cgroup, v1 or v2.

use std::io;
use std::path::{Path, PathBuf};

use super::cgroup_memory::Memory;
use super::cgroup_place::Place;
use super::process::Process;
use crate::model::Nanos;
use crate::model::reading::CgroupFigures;

#[derive(Default)]
pub struct Cgroup {
    membership: String,
    cpu: Place,
    /// In v1 it is a hierarchy of its own.
    memory: Place,
    throttling: Throttling,
}

#[derive(Default)]
struct Throttling {
    /// The level whose CPU limit binds, and its own counter when last read.
    last: Option<(PathBuf, Nanos)>,
    total: Nanos,
}

impl Cgroup {
    pub fn read(&mut self, process: &Process) -> CgroupFigures {
        let membership = process.read_proc("cgroup").unwrap_or_default();
        if membership != self.membership {
            let (Ok(cpu), Ok(memory)) = (Place::find(process, "cpu"), Place::find(process, "memory")) else {
                return CgroupFigures::default();
            };
            (self.cpu, self.memory, self.membership) = (cpu, memory, membership);
        }
        let memory = Memory::of_container(&self.memory.levels, &|path| self.memory.read(process, path));
        let memory = memory.unwrap_or_default();
        CgroupFigures {
            memory_limit_bytes: memory.and_then(|memory| memory.limit),
            working_set_bytes: memory.map(|memory| memory.working_set),
            unreclaimable_bytes: memory.map(|memory| memory.unreclaimable),
            ..self.throttling.cpu_figures(&self.cpu.levels, |path| self.cpu.read(process, path).ok()?)
        }
    }
}

impl Throttling {
    fn cpu_figures(&mut self, levels: &[PathBuf], read: impl Fn(&Path) -> Option<String>) -> CgroupFigures {
        let limits = levels.iter().filter_map(|level| Some((level, limit_cores(level, &read)?)));
        let tightest = limits.min_by(|a, b| a.1.total_cmp(&b.1));
        // Throttling is counted where the limit is set, which may be the pod and not the container.
        let level = tightest.map(|(level, _)| level).or(levels.first());
        let throttled = level.and_then(|level| {
            let now = throttled_time(&read(&level.join("cpu.stat"))?)?;
            self.total += match &self.last {
                None => now,
                Some((earlier_level, then)) if earlier_level == level => now.saturating_sub(*then),
                Some(_) => 0,
            };
            self.last = Some((level.clone(), now));
            Some(self.total)
        });
        CgroupFigures { throttled, limit_cores: tightest.map(|(_, cores)| cores), ..CgroupFigures::default() }
    }
}

/// Whether the cgroup freezer holds the process, as `docker pause` makes it. `None` if that cannot be read.
pub fn is_frozen(process: &Process) -> Option<bool> {
    let place = Place::find(process, "freezer").ok()?;
    let level = place.levels.first()?;
    freezer_state(|file| place.read(process, &level.join(file))).ok()
}

/// Whether a cgroup is frozen, by v2's file or v1's. A hierarchy's root has neither, and cannot be frozen.
fn freezer_state(read: impl Fn(&str) -> io::Result<Option<String>>) -> io::Result<bool> {
    Ok(match read("cgroup.events")? {
        Some(events) => events.lines().any(|line| line == "frozen 1"),
        None => read("freezer.state")?.is_some_and(|state| state.trim() != "THAWED"),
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

    fn figures(own: &str, files: &[(&str, &str)]) -> CgroupFigures {
        let levels: Vec<_> = Path::new(own).ancestors().map(Path::to_owned).collect();
        Throttling::default().cpu_figures(&levels, |path| {
            files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn v2_as_a_sidecar_sees_its_neighbour() {
        let files = [
            ("/sys/fs/cgroup/cpu.max", "50000 100000\n"),
            ("/sys/fs/cgroup/cpu.stat", "usage_usec 9\nnr_throttled 4\nthrottled_usec 1500\n"),
        ];
        let found = figures("/sys/fs/cgroup", &files);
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
        let found = figures("/sys/fs/cgroup/pod/app", &files);
        assert_eq!(found, CgroupFigures { throttled: Some(7_000), limit_cores: Some(2.0), ..CgroupFigures::default() });
    }

    #[test]
    fn a_root_cgroup_is_not_frozen_and_an_unreadable_one_is_unknown() {
        let with = |name: &str, text: &str| freezer_state(|file| Ok((file == name).then(|| text.to_owned()))).ok();
        assert_eq!(with("cgroup.events", "populated 1\nfrozen 1\n"), Some(true));
        assert_eq!(with("cgroup.events", "populated 1\nfrozen 0\n"), Some(false));
        assert_eq!(with("freezer.state", "FREEZING\n"), Some(true));
        assert_eq!(with("freezer.state", "THAWED\n"), Some(false));
        assert_eq!(with("cgroup.procs", "1\n"), Some(false));
        assert!(freezer_state(|_| Err(io::ErrorKind::PermissionDenied.into())).is_err());
    }

    #[test]
    fn v1_without_a_limit() {
        let files = [
            ("/cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"),
            ("/cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("/cg/cpu,cpuacct/cpu.stat", "throttled_time 0\n"),
        ];
        let found = figures("/cg/cpu,cpuacct", &files);
        assert_eq!(found, CgroupFigures { throttled: Some(0), limit_cores: None, ..CgroupFigures::default() });
    }
}
