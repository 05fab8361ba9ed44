//! Tells whether git tracks a file in a folder, in whichever repository holds that folder.

use std::{
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix_hash::Kind;
use gix_index::State;
use parking_lot::Mutex;
use toolpen_policy::git::git_directory;

use crate::{
    git::{parse_index, read_capped},
    root::Root,
};

/// The parts of each work tree's index, read when they are first needed.
#[derive(Default)]
pub(crate) struct Tracked(Mutex<HashMap<PathBuf, Vec<State>>>);

impl Tracked {
    /// `folder` is absolute. The answer can only bring more of the workspace into a checkpoint.
    pub(crate) fn has_file_in(&self, folder: &Path) -> bool {
        let Some(top) = toolpen_git::work_trees(folder).next() else { return false };
        let name = folder.strip_prefix(top).unwrap_or(folder).as_os_str().as_bytes();
        let prefix = [name, b"/"].concat();
        let mut indexes = self.0.lock();
        let parts = indexes.entry(top.to_owned()).or_insert_with(|| read_parts(top));
        parts.iter().any(|part| part.prefixed_entries(prefix.as_slice().into()).is_some())
    }
}

/// The index, and the shared one that it adds to if it is split. An agent may have written either,
/// so neither is mapped, and each has a limit.
fn read_parts(top: &Path) -> Vec<State> {
    let Ok(directory) = Root::open(&git_directory(top)) else { return Vec::new() };
    let read = |name: &str| {
        let (bytes, _) = read_capped(&directory, name.as_bytes())?;
        [Kind::Sha1, Kind::Sha256].into_iter().find_map(|kind| parse_index(&bytes, kind))
    };
    let own = read("index");
    let link = own.as_ref().and_then(State::link);
    let shared = link.and_then(|it| read(&format!("sharedindex.{}", it.shared_index_checksum)));
    shared.into_iter().chain(own).collect()
}
