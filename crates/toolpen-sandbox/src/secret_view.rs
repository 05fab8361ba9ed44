//! What commands see in place of a denied file, whether a mount or the broker shows it to them.
//!
//! Git must never take the view for the user's content, or a later checkout would write it over the
//! secret. So a tracked file reads as git's own copy, and a stand-in is given only to a file that
//! the keeper's excludes keep git from staging.

use std::{fs, io, os::unix::ffi::OsStringExt, path::Path};

use toolpen_git::{Indexes, is_unignored};
use toolpen_policy::{Author, Policy, Rule, git::read_small, reveal::Shown};

/// Where commands see the keeper's folder. Masks are mounted from the file system that holds it.
pub const KEEPER_FOLDER: &str = "/dev/.toolpen";
/// Every stand-in starts with this. Git's filter and the keeper know a stand-in by it.
pub(crate) const STAND_IN_MARK: &str = "# Hidden by toolpen: ";

/// What a command gets when it opens a denied file for reading.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SecretView {
    /// The real file, which may also be written: it holds no secret, or git holds the same content
    /// and a checkout must be able to replace it.
    Itself,
    /// These bytes, read-only: git's copy, or a stand-in. Git takes a file for changed when its inode,
    /// times or executable bit change, so keep those steady while the bytes stay the same.
    Content(Vec<u8>),
    /// Permission denied.
    Unreadable,
}

impl SecretView {
    /// The view of the real `path`, which `rule` denies. Keep `indexes` between calls: it notices
    /// changes by itself. Whatever cannot be found out gives [`SecretView::Unreadable`].
    pub(crate) fn of(policy: &Policy, path: &Path, rule: &Rule, indexes: &mut Indexes) -> Self {
        let link = || fs::read_link(path).map(|target| target.into_os_string().into_vec());
        Self::of_content(policy, path, rule, indexes, || link().or_else(|_| read_small(path)))
    }

    /// The same for a file that only `read` can reach, since a mask lies over it.
    pub(crate) fn of_content(
        policy: &Policy,
        path: &Path,
        rule: &Rule,
        indexes: &mut Indexes,
        read: impl Fn() -> io::Result<Vec<u8>>,
    ) -> Self {
        let is_folder = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
        if rule.author != Author::Blocklist || is_folder || path.starts_with("/etc") {
            return Self::Unreadable;
        }
        let Shown::Lines(shown) = policy.shown_of(path, &read) else { return Self::Itself };
        match indexes.entry(path) {
            Ok(Some(entry)) if read().is_ok_and(|content| entry.equals(&content)) => Self::Itself,
            // A copy that is not text has been through a filter, such as git-crypt's, and git
            // would put it through again.
            Ok(Some(entry)) => (entry.content(policy).ok())
                .filter(|content| !content.contains(&0))
                .map_or(Self::Unreadable, Self::Content),
            Ok(None) if !is_unignored(path) => Self::Content(stand_in(rule, &shown)),
            Ok(None) | Err(_) => Self::Unreadable,
        }
    }
}

/// The mode of the file that shows [`SecretView::Content`]. Git compares the executable bit.
pub(crate) fn view_mode(real_mode: u32) -> u32 {
    let is_executable = real_mode & libc::S_IFMT == libc::S_IFREG && real_mode & 0o100 != 0;
    if is_executable { 0o555 } else { 0o444 }
}

/// One comment line, which loaders of `.env` and the like skip, and then the lines that are `shown`.
fn stand_in(rule: &Rule, shown: &str) -> Vec<u8> {
    format!("{STAND_IN_MARK}{rule}. A policy can lift this with `except`.\n{shown}").into_bytes()
}
