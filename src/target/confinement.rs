//! Telling a refusal by AppArmor from one for want of the right ids.

use rustix::thread::{CapabilitySet, capabilities};

use crate::problem::{Problem, Reason};

/// Why a process's map may not be read: `by_ids`, unless jvmtap has the capability that overrides ids.
pub fn denial(by_ids: Reason) -> Problem {
    let overrides_ids = capabilities(None).is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_PTRACE));
    let label = std::fs::read_to_string("/proc/self/attr/current").unwrap_or_default();
    explain(by_ids, overrides_ids, &label)
}

/// AppArmor's label is the profile's name and its mode.
fn explain(by_ids: Reason, overrides_ids: bool, label: &str) -> Problem {
    match label.trim_end().strip_suffix(" (enforce)") {
        Some(profile) if overrides_ids => Reason::Confined.because(profile),
        _ => by_ids.into(),
    }
}

#[test]
fn apparmor_is_blamed_only_where_it_enforces_and_ids_cannot_be_the_cause() {
    let reason = |overrides_ids, label| explain(Reason::PermissionDenied, overrides_ids, label).reason;
    assert_eq!(reason(true, "cri-containerd.apparmor.d (enforce)\n"), Reason::Confined);
    assert_eq!(reason(false, "cri-containerd.apparmor.d (enforce)\n"), Reason::PermissionDenied);
    for label in ["", "unconfined\n", "docker-default (complain)\n", "system_u:system_r:container_t:s0\0"] {
        assert_eq!(reason(true, label), Reason::PermissionDenied);
    }
}
