//! Where a workspace's cache writes are kept in its state folder, and the lock on them.
//!
//! ```text
//! caches.lock
//! caches/v1/workspace             the workspace's path, for people
//! caches/v1/<digest>/upper, work  one cache's overlay folders
//! caches/v1/<digest>/copy         the same writes, on a host without namespaces
//! ```

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, open};
use sha2::{Digest, Sha256};
use toolpen_policy::text::hex;

pub(crate) const TOP: &str = "caches";
pub(crate) const VERSION: &str = "v1";
pub(crate) const LABEL: &str = "workspace";

/// The name of the folder in which a profile keeps something for `path`.
pub fn folder_name_for(path: &Path) -> String {
    let digest = Sha256::digest(path.as_os_str().as_encoded_bytes());
    hex(&digest[..16])
}

/// The cache writes in one workspace's state folder.
#[derive(Clone, Copy, Debug)]
pub struct CacheFolder<'a>(pub &'a Path);

impl CacheFolder<'_> {
    /// The folder that holds them all, and nothing else.
    pub fn path(self) -> PathBuf {
        self.0.join(TOP)
    }

    /// The file that names the workspace.
    pub fn label(self) -> PathBuf {
        self.path().join(VERSION).join(LABEL)
    }

    /// Takes them until the file is closed, or gives `None` if they are in use.
    pub fn lock(self) -> io::Result<Option<File>> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(open(self.0.join("caches.lock"), flags, Mode::RUSR | Mode::WUSR)?);
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
