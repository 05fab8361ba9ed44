//! Notices that the workspace's path has come to name another folder.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// A sandbox holds on to the folder itself, and so would go on working in it under its new name.
pub(crate) struct PinnedWorkspace {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl PinnedWorkspace {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), identity: identify(path) }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if identify(&self.path) == self.identity {
            return Ok(());
        }
        Err(format!(
            "the workspace {:?} has been moved, replaced or removed, so nothing ran; start a new session",
            self.path
        ))
    }
}

fn identify(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|about| (about.dev(), about.ino()))
}
