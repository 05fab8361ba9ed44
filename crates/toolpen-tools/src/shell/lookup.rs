//! Finds programs as a shell would.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

/// Where to look when the environment has no `PATH`.
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The first executable `name` on `path`, whose relative entries are under `cwd`.
pub(crate) fn find_program(name: &str, path: Option<&OsStr>, cwd: &Path) -> Option<PathBuf> {
    places_of(name, path, cwd).find(|candidate| is_executable(candidate))
}

/// Where a program `name` could be, in order.
pub(crate) fn places_of(
    name: &str,
    path: Option<&OsStr>,
    cwd: &Path,
) -> impl Iterator<Item = PathBuf> {
    env::split_paths(path.unwrap_or(USUAL_PATH.as_ref()))
        .map(move |folder| cwd.join(folder).join(name))
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
