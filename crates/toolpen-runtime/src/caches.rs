//! Lists and clears what agents have written to caches. The host's own caches are never touched.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde::Serialize;
use toolpen_sandbox::CacheFolder;

use crate::Config;

/// The cache writes that a profile keeps for one workspace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SavedCaches {
    /// The workspace's path, if it is on record.
    pub workspace: Option<String>,
    /// The folder that holds them.
    pub path: String,
    #[serde(skip)]
    state: PathBuf,
}

impl SavedCaches {
    /// Those of the configured workspace, if it has any.
    pub fn of_workspace(config: &Config) -> Option<Self> {
        Self::in_state(config.state_directory())
    }

    /// Those of every workspace of the configured profile.
    pub fn of_profile(config: &Config) -> io::Result<Vec<Self>> {
        let state = config.state_directory();
        let entries = match fs::read_dir(state.parent().unwrap_or(&state)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let mut all: Vec<_> = entries.iter().filter_map(|it| Self::in_state(it.path())).collect();
        all.sort_by(|one, other| one.workspace.cmp(&other.workspace));
        Ok(all)
    }

    fn in_state(state: PathBuf) -> Option<Self> {
        let folder = CacheFolder(&state);
        let is_folder = |path: &Path| fs::symlink_metadata(path).is_ok_and(|it| it.is_dir());
        if !is_folder(&state) || !is_folder(&folder.path()) {
            return None;
        }
        let label = fs::read(folder.label()).ok();
        let workspace = label.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Some(Self { workspace, path: folder.path().display().to_string(), state })
    }

    /// The disk space of their files, leaving out folders that cannot be listed.
    pub fn bytes(&self) -> u64 {
        let (mut pending, mut bytes) = (vec![CacheFolder(&self.state).path()], 0);
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => pending.push(entry.path()),
                    Ok(metadata) => bytes += metadata.blocks() * 512,
                    Err(_) => {}
                }
            }
        }
        bytes
    }

    /// Removes them, unless a session is using them.
    pub fn clear(&self) -> io::Result<()> {
        let folder = CacheFolder(&self.state);
        let Some(_lock) = folder.lock()? else {
            let reason = "a session is using them; end it, and try again";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, reason));
        };
        remove_tree(&folder.path())
    }
}

/// Removes a tree of any depth and any modes (Go's folders are read-only), and follows no link.
/// Each folder is first moved up into `top`, so that no path grows too long to name.
pub(crate) fn remove_tree(top: &Path) -> io::Result<()> {
    let flat = tempfile::tempdir_in(top)?.keep();
    let (mut pending, mut moved) = (vec![top.to_owned()], 0u64);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
            } else if path != flat {
                moved += 1;
                let place = flat.join(moved.to_string());
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
                fs::rename(path, &place)?;
                pending.push(place);
            }
        }
    }
    fs::remove_dir_all(top)
}
