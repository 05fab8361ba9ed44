//! Root owns `/etc`, and so would read all of it without any capability.

use std::{os::fd::BorrowedFd, path::PathBuf};

use nix::unistd::geteuid;
use rustix::fs::FileType;
use toolpen_policy::{Policy, Rule};

use super::listing::{Listing, list_in, mode_in};
use crate::root::relative;

/// What in `/etc` is closed to others and not granted by name. Nothing, unless this is root.
/// `top` is the folder that commands will see as `/`.
pub(crate) fn only_root_reads(policy: &Policy, top: BorrowedFd) -> Vec<PathBuf> {
    let users_grants = policy.grants().iter().filter(|grant| !grant.is_system_grant());
    let asked_for: Vec<_> =
        users_grants.map(Rule::path).filter(|path| path.starts_with("/etc")).collect();
    let mut pending = Vec::from_iter(geteuid().is_root().then(|| PathBuf::from("/etc")));
    let mut found = Vec::new();
    while let Some(folder) = pending.pop() {
        let listed = list_in(top, relative(&folder));
        let Ok(Listing { folder: handle, entries, .. }) = listed else { continue };
        for (name, kind) in entries.into_iter().filter(|(_, kind)| *kind != FileType::Symlink) {
            let path = folder.join(&name);
            if asked_for.contains(&path.as_path()) {
                continue;
            }
            let for_everyone = mode_in(&handle, &name).is_ok_and(|mode| mode & 0o004 != 0);
            if !for_everyone && !asked_for.iter().any(|grant| grant.starts_with(&path)) {
                found.push(path);
            } else if kind == FileType::Directory {
                pending.push(path);
            }
        }
    }
    found
}
