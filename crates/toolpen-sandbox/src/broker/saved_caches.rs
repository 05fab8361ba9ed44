//! Keeps what commands wrote to the mirror's caches for the workspace's next session.
//!
//! Each cache's folder is moved into the mirror at the start, and back into the profile at the end,
//! less its placeholders. So both must be on one filesystem, and a removal is not remembered.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, renameat};

use super::mirror::{self, PLACEHOLDER_MARK};
use crate::root::{Layout, Node, Saved, mount::locate};

/// Its name beside the cache's overlay folders.
const COPY: &str = "copy";

pub(crate) struct SavedCaches {
    saved: Saved,
    caches: Vec<PathBuf>,
}

impl SavedCaches {
    /// `None` if there is no cache, or another session has them. Call it before the keeper and the
    /// worker part.
    pub(crate) fn claim(layout: &Layout) -> Option<Self> {
        let is_cache = |node: &Node| matches!(node, Node::Grant { cache: Some(_), .. });
        // The mirror would make its way to a node inside through what commands left there.
        let holds_a_node =
            |cache: &Path| layout.nodes().any(|(path, _)| path != cache && path.starts_with(cache));
        let caches = layout.nodes().filter(|(path, node)| is_cache(node) && !holds_a_node(path));
        let caches: Vec<_> = caches.map(|(path, _)| path.to_owned()).collect();
        let saved = (!caches.is_empty()).then(|| Saved::claim_for(layout).ok())??;
        Some(Self { saved, caches })
    }

    /// Call it before the mirror is built.
    pub(crate) fn restore(&self, scratch: &Path) {
        for cache in &self.caches {
            if let Ok(layer) = self.saved.existing_layer_of(cache) {
                let copy = mirror::path_in(scratch, cache);
                let _ = fs::create_dir_all(&copy);
                let _ = renameat(layer, COPY, CWD, copy);
            }
        }
    }

    /// Call it once every command has ended. What cannot be saved is only a cache, and is dropped.
    pub(crate) fn save(&self, scratch: &Path) {
        for cache in &self.caches {
            let copy = mirror::path_in(scratch, cache);
            if locate(&copy).is_ok_and(|_| !copy.is_symlink())
                && drop_what_is_the_hosts(&copy, cache).is_ok_and(|is_empty| !is_empty)
                && let Ok(layer) = self.saved.layer_of(cache)
            {
                let _ = renameat(CWD, &copy, layer, COPY);
            }
        }
    }
}

/// Removes all in `copy` that only stands for the same in `original`. Returns whether that was all.
/// The limit on a path's length bounds the depth.
fn drop_what_is_the_hosts(copy: &Path, original: &Path) -> io::Result<bool> {
    let mut is_empty = true;
    for entry in fs::read_dir(copy)?.collect::<io::Result<Vec<_>>>()? {
        let (path, original, metadata) =
            (entry.path(), original.join(entry.file_name()), entry.metadata()?);
        let is_the_hosts = if metadata.is_dir() {
            drop_what_is_the_hosts(&path, &original)? && original.is_dir()
        } else if metadata.is_symlink() {
            fs::read_link(&original).ok() == Some(fs::read_link(&path)?)
        } else {
            !metadata.is_file() || metadata.mode() & PLACEHOLDER_MARK.bits() != 0
        };
        match is_the_hosts {
            true if metadata.is_dir() => fs::remove_dir(path)?,
            true => fs::remove_file(path)?,
            false => is_empty = false,
        }
    }
    Ok(is_empty)
}
