//! Git's pointer and configuration files, read directly: git is never run.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::{Policy, resolve, shortage};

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

/// The paths that `section.key` is set to, by the workspace's repository first and the system last.
/// Relative ones are left relative.
pub fn configured_paths(policy: &Policy, section: &str, key: &str) -> Vec<PathBuf> {
    let home = policy.home();
    let files = [
        common_directory(&git_directory(policy.workspace())).join("config"),
        home.join(".gitconfig"),
        home.join(".config/git/config"),
        "/etc/gitconfig".into(),
    ];
    files.iter().flat_map(|file| paths_in(file, section, key, home)).collect()
}

/// The values in one file, the last first.
pub(crate) fn paths_in(file: &Path, section: &str, key: &str, home: &Path) -> Vec<PathBuf> {
    let text = read_small(file).unwrap_or_default();
    if !text.windows(key.len()).any(|word| word.eq_ignore_ascii_case(key.as_bytes())) {
        return Vec::new();
    }
    let metadata = gix_config::file::Metadata::default();
    let Ok(config) = gix_config::File::from_bytes_no_includes(&text, metadata, Default::default())
    else {
        return Vec::new();
    };
    let values =
        config.sections_by_name(section).into_iter().flatten().flat_map(|it| it.values(key));
    let expand =
        |path: &Path| path.strip_prefix("~").map_or(path.to_owned(), |rest| home.join(rest));
    let mut paths: Vec<_> =
        values.filter(|value| !value.is_empty()).map(|value| expand(as_path(&value))).collect();
    paths.reverse();
    paths
}

/// The files that `file` includes, under any condition.
pub fn includes_of(file: &Path, home: &Path) -> Vec<PathBuf> {
    let named = ["include", "includeIf"]
        .into_iter()
        .flat_map(|section| paths_in(file, section, "path", home));
    named.map(|path| file.with_file_name(path)).collect()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.trim_ascii()))
}

pub(crate) fn pointed_to(git_directory: &Path, pointer: &str) -> Option<PathBuf> {
    let target = read_small(&git_directory.join(pointer)).ok()?;
    Some(resolve(&git_directory.join(as_path(&target))))
}

/// The part of a git directory that its linked worktrees share.
pub fn common_directory(git_directory: &Path) -> PathBuf {
    pointed_to(git_directory, "commondir").unwrap_or_else(|| git_directory.to_owned())
}
