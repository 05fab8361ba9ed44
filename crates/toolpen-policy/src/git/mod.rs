//! Git's pointer and configuration files, read directly: git is never run.

pub mod config;
mod host_runs;
mod includes;
mod repositories;
mod rules;
mod user_settings;

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

pub(crate) use self::rules::GitSetup;
pub use self::{includes::includes_of, user_settings::UserSettings};
use crate::{resolve, shortage};

/// The largest pointer, configuration file or secret that is read.
const MAX_SMALL_FILE: u64 = 4 << 20;

/// A regular file's bytes. A FIFO or a huge file in its place is an error.
pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    read_small_from(
        File::options().read(true).custom_flags(flags).open(path).map_err(shortage::note)?,
    )
}

/// As [`read_small`], for a file that is open.
pub fn read_small_from(file: File) -> io::Result<Vec<u8>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_SMALL_FILE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = Vec::new();
    file.take(MAX_SMALL_FILE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A work tree's `.git` folder, or the one that its `.git` file points to.
pub fn git_directory(top: &Path) -> PathBuf {
    let dot_git = top.join(".git");
    let pointer = read_small(&dot_git).unwrap_or_default();
    pointer.strip_prefix(b"gitdir:").map_or(dot_git, |target| resolve(&top.join(as_path(target))))
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.trim_ascii()))
}

/// The real path that a file such as `commondir` or `gitdir` names.
pub fn pointed_to(git_directory: &Path, pointer: &str) -> Option<PathBuf> {
    let target = read_small(&git_directory.join(pointer)).ok()?;
    Some(resolve(&git_directory.join(as_path(&target))))
}

/// The part of a git directory that its linked worktrees share.
pub fn common_directory(git_directory: &Path) -> PathBuf {
    pointed_to(git_directory, "commondir").unwrap_or_else(|| git_directory.to_owned())
}
