//! Root owns `/etc`, and so would read all of it without any capability.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use nix::unistd::geteuid;
use rustix::fs::FileType;
use toolpen_policy::{Policy, Rule};

use super::listing;

/// What in `/etc` is closed to others and not granted by name. Nothing, unless this is root.
pub(crate) fn only_root_reads(policy: &Policy) -> Vec<PathBuf> {
    let users_grants = policy.grants().iter().filter(|grant| !grant.is_system_grant());
    let asked_for: Vec<_> =
        users_grants.map(Rule::path).filter(|path| path.starts_with("/etc")).collect();
    let mut pending = Vec::from_iter(geteuid().is_root().then(|| PathBuf::from("/etc")));
    let mut found = Vec::new();
    while let Some(folder) = pending.pop() {
        let entries = listing::list(&folder).map(|it| it.entries).unwrap_or_default();
        for (name, kind) in entries.into_iter().filter(|(_, kind)| *kind != FileType::Symlink) {
            let path = folder.join(name);
            if asked_for.contains(&path.as_path()) {
                continue;
            }
            let for_everyone = fs::symlink_metadata(&path).is_ok_and(|it| it.mode() & 0o004 != 0);
            if !for_everyone && !asked_for.iter().any(|grant| grant.starts_with(&path)) {
                found.push(path);
            } else if kind == FileType::Directory {
                pending.push(path);
            }
        }
    }
    found
}
