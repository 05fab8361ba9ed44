//! What a checkpoint knows of one path, and of a whole workspace.

use std::{collections::BTreeMap, ffi::OsStr, ops::Bound, os::unix::ffi::OsStrExt, path::Path};

use gix_hash::ObjectId;

/// A path inside the workspace, with `/` between names. The workspace itself is the empty one.
pub(crate) type RelPath = Vec<u8>;
pub(crate) type Digest = [u8; 32];
pub(crate) type Tree = BTreeMap<RelPath, Node>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    File {
        mode: u32,
        size: u64,
        content: Content,
    },
    Link(Vec<u8>),
    Folder {
        mode: u32,
    },
    /// Its content is not saved. `identity` recognises it after a rename.
    Skipped {
        reason: Reason,
        identity: u64,
    },
}

/// Where the store has a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    /// In an object of its own, with this SHA-256.
    Object(Digest),
    /// In git's objects, as this blob.
    GitBlob(ObjectId),
    /// It is one of git's object files, which is kept under its own name.
    GitFile,
}

/// Why a path is left out. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    Secret = 0,
    SecretAlias = 1,
    Generated = 2,
    Large = 3,
    Special = 4,
    Unreadable = 5,
    NoRoom = 6,
    TooDeep = 7,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub entry: Entry,
    /// Equal only while the file is unchanged. [`NO_STAMP`] proves nothing.
    pub stamp: u64,
}

pub(crate) const NO_STAMP: u64 = 0;

/// One path's change. `None` is absence.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Delta {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// Only the place of its saved bytes differs, or git has refreshed the times in its index.
    pub is_refresh: bool,
}

impl Entry {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(crate) fn skipped(&self) -> Option<Reason> {
        if let Self::Skipped { reason, .. } = self { Some(*reason) } else { None }
    }
}

impl Reason {
    pub(crate) const ALL: [Self; 8] = [
        Self::Secret,
        Self::SecretAlias,
        Self::Generated,
        Self::Large,
        Self::Special,
        Self::Unreadable,
        Self::NoRoom,
        Self::TooDeep,
    ];

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Secret => "the policy denies it",
            Self::SecretAlias => "it is another name for something that the policy denies",
            Self::Generated => "it is a dependency or build folder",
            Self::Large => "it is larger than 64 MiB",
            Self::Special => "it is a socket, a pipe or a device",
            Self::Unreadable => "it cannot be read",
            Self::NoRoom => "there was no room to save it",
            Self::TooDeep => "its path is too long",
        }
    }
}

impl Delta {
    pub(crate) fn new(path: RelPath, before: Option<Entry>, after: Option<Entry>) -> Self {
        Self { path, before, after, is_refresh: false }
    }

    /// Why it cannot be undone from saved content, if it cannot.
    pub(crate) fn skipped(&self) -> Option<Reason> {
        self.before.as_ref().or(self.after.as_ref())?.skipped()
    }

    pub(crate) fn apply_to(&self, tree: &mut Tree) {
        match self.after.clone() {
            Some(entry) => tree.insert(self.path.clone(), Node { entry, stamp: NO_STAMP }),
            None => tree.remove(&self.path),
        };
    }
}

/// All that lies below `folder`.
pub(crate) fn beneath<'a, T>(
    map: &'a BTreeMap<RelPath, T>,
    folder: &[u8],
) -> impl Iterator<Item = (&'a RelPath, &'a T)> + use<'a, T> {
    // `0` is the byte after `/`.
    let end = |last| [folder, &[last]].concat();
    map.range::<RelPath, _>(match folder {
        [] => (Bound::Unbounded, Bound::Unbounded),
        _ => (Bound::Included(end(b'/')), Bound::Excluded(end(b'0'))),
    })
}

pub(crate) fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|it| matches!(it, [] | [b'/', ..]))
}

/// A path's folder and its name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let slash = path.iter().rposition(|byte| *byte == b'/');
    slash.map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> RelPath {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

/// The folders above `path`, outermost first, without the workspace itself.
pub(crate) fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(at, _)| &path[..at])
}

pub(crate) fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub(crate) fn parse_digest(text: &str) -> Option<Digest> {
    ObjectId::from_hex(text.as_bytes()).ok()?.as_slice().try_into().ok()
}
