//! What git knows of a file, read from its own files: git itself is never run here.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use gix_hash::Kind;

use crate::git::{git_directory, read_small};

/// How a path stands to the index of its repository.
#[derive(Clone, Copy, PartialEq)]
pub enum Tracking {
    /// Git does not know it.
    Untracked,
    /// Its content is in git's objects anyway.
    Unchanged,
    /// It differs from git's copy.
    Changed,
}

/// The indexes read so far, by work tree.
#[derive(Default)]
pub struct Indexes(HashMap<PathBuf, io::Result<Option<gix_index::File>>>);

impl Indexes {
    /// How `path` stands to the index of the nearest repository.
    pub fn tracking(&mut self, path: &Path) -> Tracking {
        let Some(top) = work_trees(path).next() else { return Tracking::Untracked };
        let name = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes();
        let index = match self.0.entry(top.to_owned()).or_insert_with(|| read_index(top)) {
            Ok(Some(index)) => index,
            Ok(None) => return Tracking::Untracked,
            // The answer under which git can commit no stand-in.
            Err(_) => return Tracking::Changed,
        };
        match index.entry_by_path(name.into()) {
            None => Tracking::Untracked,
            Some(entry) if blob_id(path, entry.id.kind()) == Some(entry.id) => Tracking::Unchanged,
            Some(_) => Tracking::Changed,
        }
    }

    /// Whether git tracks `path`, or something inside it.
    pub fn tracks_any_of(&mut self, path: &Path) -> bool {
        let Some(top) = work_trees(path).next() else { return false };
        let name = path.strip_prefix(top).unwrap_or(path);
        if name.starts_with(".git") {
            return false;
        }
        let Ok(Some(index)) = self.0.entry(top.to_owned()).or_insert_with(|| read_index(top))
        else {
            return false;
        };
        let name = name.as_os_str().as_bytes();
        index.entry_by_path(name.into()).is_some()
            || index.prefixed_entries([name, b"/"].concat().as_slice().into()).is_some()
    }
}

/// The tops of the work trees that hold `path`, nearest first.
pub fn work_trees(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| folder.join(".git").exists())
}

/// The index of the work tree at `top`, if it has one.
pub fn read_index(top: &Path) -> io::Result<Option<gix_index::File>> {
    let path = git_directory(top).join("index");
    if !path.is_file() {
        return Ok(None);
    }
    // A process that has a new pid namespace for its children cannot start threads.
    let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
    let read = |kind| gix_index::File::at(&path, kind, true, options);
    read(Kind::Sha1).or_else(|_| read(Kind::Sha256)).map(Some).map_err(io::Error::other)
}

fn blob_id(path: &Path, kind: Kind) -> Option<gix_hash::ObjectId> {
    let link = fs::read_link(path).map(|target| target.into_os_string().into_vec());
    let content = link.or_else(|_| read_small(path)).ok()?;
    let mut hasher = gix_hash::hasher(kind);
    hasher.update(format!("blob {}\0", content.len()).as_bytes());
    hasher.update(&content);
    hasher.try_finalize().ok()
}
