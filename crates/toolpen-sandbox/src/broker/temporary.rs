//! The session's own entries in the host's `/tmp` and its like.
//!
//! A program can be run, and a folder entered, only by its real path. So commands use the real
//! folders, but see only the entries that the session made. Those are removed when it ends.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufReader, Seek},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use rustix::fs::{FileType, MemfdFlags, memfd_create};

use super::{
    handle::{Handle, Identity},
    lock,
};
use crate::{frame, root::Layout};

/// A path, and what the session has put there, if anything.
type Record = (std::ffi::OsString, Option<Identity>);

/// The list of the session's entries. The worker writes it, and whoever cleans up reads it.
pub(crate) struct TemporaryJournal {
    file: File,
    folders: Vec<PathBuf>,
}

impl TemporaryJournal {
    /// Call it before the keeper and the worker part.
    pub(crate) fn create(layout: &Layout) -> io::Result<Self> {
        let folders = layout.nodes().filter(|(_, node)| node.is_temporary_folder());
        Ok(Self {
            file: memfd_create("temporary", MemfdFlags::CLOEXEC)?.into(),
            folders: folders.map(|(path, _)| path.to_owned()).collect(),
        })
    }

    /// The entries that are still the session's. Call it once every command has ended.
    pub(crate) fn entries_left(&self) -> Vec<PathBuf> {
        let (mut reader, mut entries) = (BufReader::new(&self.file), HashMap::new());
        let _ = reader.rewind();
        while let Ok((path, identity)) = frame::read::<Record>(&mut reader) {
            entries.insert(PathBuf::from(path), identity);
        }
        entries.retain(|path, identity| {
            self.folders.iter().any(|folder| path.parent() == Some(folder))
                && Handle::at(path).is_ok_and(|it| Some(it.identity()) == *identity)
        });
        entries.into_keys().collect()
    }
}

pub(super) struct TemporaryEntries {
    journal: Arc<TemporaryJournal>,
    named: Mutex<HashMap<PathBuf, Identity>>,
    /// Files that have lost their name, or never had one. Programs reopen them through `/proc`.
    unnamed: Mutex<HashSet<Identity>>,
}

impl TemporaryEntries {
    pub(super) fn new(journal: Arc<TemporaryJournal>) -> Self {
        Self { journal, named: Mutex::default(), unnamed: Mutex::default() }
    }

    /// The entry of a temporary folder that `path` is, or lies in.
    pub(super) fn top_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_temporary = |folder| self.journal.folders.iter().any(|it| it == folder);
        path.ancestors().find(|entry| entry.parent().is_some_and(is_temporary))
    }

    pub(super) fn owns(&self, top: &Path, file: &Handle) -> bool {
        lock(&self.named).get(top) == Some(&file.identity())
    }

    pub(super) fn owns_unnamed(&self, file: &Handle) -> bool {
        lock(&self.unnamed).contains(&file.identity())
    }

    pub(super) fn claim(&self, top: &Path, file: &Handle) {
        self.record(top, Some(file.identity()));
    }

    /// `file` is no longer at `top`, or was made without a name.
    pub(super) fn release(&self, top: &Path, file: &Handle) {
        if file.kind() != FileType::Socket {
            lock(&self.unnamed).insert(file.identity());
        }
        if self.owns(top, file) {
            self.record(top, None);
        }
    }

    fn record(&self, top: &Path, identity: Option<Identity>) {
        let mut named = lock(&self.named);
        match identity {
            Some(identity) => named.insert(top.to_owned(), identity),
            None => named.remove(top),
        };
        // At worst an entry is left behind.
        let _ = frame::write(&self.journal.file, &(top.as_os_str(), identity));
    }
}
