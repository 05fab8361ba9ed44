//! Removes a folder in which commands have worked.

use std::{
    fs::{self, Permissions},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::Path,
};

use rustix::fs::{Mode, OFlags, open};

/// Deeper than any cache, and within a thread's stack and the limit on descriptors.
const MAX_DEPTH: usize = 256;

/// Removes `folder` with all that is in it, read-only folders too, such as those of Go's modules.
pub(crate) fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        open_up(folder, MAX_DEPTH);
        let _ = fs::remove_dir_all(folder);
    }
}

/// Goes by descriptor and follows no link, so that nothing outside the folder can change.
fn open_up(folder: &Path, depth: usize) {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(handle) = open(folder, flags, Mode::empty()) else { return };
    let held = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let _ = fs::set_permissions(&held, Permissions::from_mode(0o700));
    if let Some(depth) = depth.checked_sub(1) {
        fs::read_dir(&held)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|it| open_up(&it.path(), depth));
    }
}
