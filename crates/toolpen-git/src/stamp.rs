//! Tells whether a file or folder has changed, without reading it.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

/// Longer than the tick of the clock that stamps files.
const TICK_NANOSECONDS: i128 = 20_000_000;

/// Differs once a file's content, or a folder's list of entries, has changed. No program can set it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: i128,
}

impl Stamp {
    /// The stamp in `metadata`.
    pub fn of(metadata: &Metadata) -> Self {
        let changed =
            i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
        Self { inode: metadata.ino(), size: metadata.size(), changed }
    }

    /// The stamp of what is at `path`, which may be a link.
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().map(|metadata| Self::of(&metadata))
    }

    /// A second change within one tick would leave the stamp as it is, so a fresh one proves nothing.
    pub fn if_settled(self) -> Option<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos().cast_signed();
        (now - self.changed > TICK_NANOSECONDS).then_some(self)
    }
}
