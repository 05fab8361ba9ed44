//! Copies of the files that ssh includes, made so that the user owns them.
//!
//! In a user namespace root's files belong to `nobody`, and ssh refuses to start on an included
//! file that belongs to neither root nor the user.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;
use rustix::fs::{Mode, OFlags, fchmod, openat};
use toolpen_policy::git::read_small;

use super::{Layout, Node, mount, storage::Storage};

const INCLUDED_FOLDER: &str = "/etc/ssh/ssh_config.d";
/// Fedora and its relatives include this from that folder.
const CRYPTO_POLICY: &str = "/etc/crypto-policies/back-ends/openssh.config";

/// Each copy as a read-only mount, with the real path that it covers.
pub(super) fn prepare(
    layout: &Layout,
    storage: &mut Storage,
) -> io::Result<Vec<(PathBuf, OwnedFd)>> {
    let included = fs::read_dir(INCLUDED_FOLDER).into_iter().flatten().flatten();
    let is_foreign = |path: &PathBuf| {
        let public = fs::metadata(path).ok().filter(|it| it.is_file() && it.mode() & 0o004 != 0);
        public.is_some_and(|it| it.uid() != geteuid().as_raw())
    };
    let is_only_read = |path: &PathBuf| {
        matches!(layout.mount_of(path).1, Node::Grant { writable: false, cache: None, .. })
    };
    let files = included.map(|entry| entry.path()).chain([CRYPTO_POLICY.into()]).filter(is_foreign);
    let mut copies = Vec::new();
    for path in files.filter_map(|path| path.canonicalize().ok()).filter(is_only_read) {
        let Ok(content) = read_small(&path) else { continue };
        let (folder, flags) = (storage.folder(0o700)?, OFlags::CREATE | OFlags::WRONLY);
        let copy = openat(&folder, "copy", flags | OFlags::CLOEXEC, Mode::RUSR)?;
        fchmod(&copy, Mode::from_raw_mode(0o444))?;
        File::from(copy).write_all(&content)?;
        let copy = mount::locate_in(&folder, Path::new("copy"))?;
        copies.push((path, mount::copy(copy, mount::INERT | libc::MOUNT_ATTR_RDONLY)?));
    }
    Ok(copies)
}
