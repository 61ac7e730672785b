//! Attach files outlive a killed JVM. When its pid goes to another user's JVM, that one can neither use nor replace them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::{socket, trigger};
use crate::problem::{Problem, Reason, optional};
use crate::target::Target;

/// Whether a socket is there, and is of the JVM's user.
pub fn has_own_socket(target: &Target) -> bool {
    let file = target.process.open_in_root(&socket::path(target), OFlags::PATH | OFlags::NOFOLLOW);
    file.and_then(|file| file.metadata()).is_ok_and(|file| file.uid() == target.uid)
}

/// Fails if an attach file is another user's. The JVM answers a signal with a thread dump if the trigger is not its
/// user's, and looks in its working directory first.
pub fn check(target: &Target) -> Result<(), Problem> {
    let (process, trigger) = (&target.process, trigger::name(target));
    let status = process.status("status")?;
    let in_root =
        |path: &Path| (path.display().to_string(), process.open_in_root(path, OFlags::PATH | OFlags::NOFOLLOW));
    for (place, file) in [
        in_root(&socket::path(target)),
        in_root(&Path::new("/tmp").join(&trigger)),
        (format!("{trigger} in its working directory"), process.open_proc(&format!("cwd/{trigger}"), OFlags::PATH)),
    ] {
        match optional(file.and_then(|file| file.metadata()))?.map(|file| file.uid()) {
            Some(owner) if owner != status.euid => {
                return Err(Reason::ForeignFile.because(format!("{place}, of uid {owner}")));
            }
            _ => {}
        }
    }
    Ok(())
}
