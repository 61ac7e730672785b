//! How many processors a current HotSpot takes itself to have.

use rustix::process::Pid;
use rustix::thread::sched_getaffinity;

use crate::target::Target;

/// `None` where a flag may have been missed, or brings CPU shares into it.
pub fn count(target: &Target, quota_cores: Option<f64>) -> Option<u64> {
    let launch = &target.launch;
    if launch.incomplete || launch.flag("UseContainerCpuShares") == Some(true) {
        return None;
    }
    let given = launch.value_of("ActiveProcessorCount").and_then(|count| count.parse().ok());
    if let Some(given @ 1..) = given {
        return Some(given);
    }
    let allowed = u64::from(sched_getaffinity(Some(Pid::from_raw(target.process.pid)?)).ok()?.count());
    let quota = quota_cores.filter(|_| launch.flag("UseContainerSupport") != Some(false));
    Some(quota.map_or(allowed, |cores| allowed.min(cores.ceil() as u64)))
}
