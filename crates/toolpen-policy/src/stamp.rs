//! Tells whether a file or folder has changed, without reading it.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

const SECOND: i128 = 1_000_000_000;
/// Longer than the tick of the clock that stamps files.
const TICK: i128 = SECOND / 50;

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
        let changed = i128::from(metadata.ctime()) * SECOND + i128::from(metadata.ctime_nsec());
        Self { inode: metadata.ino(), size: metadata.size(), changed }
    }

    /// The stamp of what is at `path`, which may be a link.
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().map(|metadata| Self::of(&metadata))
    }

    /// The stamp of what `path` leads to.
    pub fn behind(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| Self::of(&metadata))
    }

    /// A second change within one tick would leave the stamp as it is, so a fresh one proves nothing.
    pub fn if_settled(self) -> Option<Self> {
        self.was_settled_at(SystemTime::now()).then_some(self)
    }

    /// Whether every change after `time` gives another stamp.
    pub fn was_settled_at(self, time: SystemTime) -> bool {
        // Some file systems count whole seconds, and FAT counts them in twos.
        let tick = if self.changed % SECOND == 0 { 2 * SECOND + TICK } else { TICK };
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        since_epoch.as_nanos().cast_signed() - self.changed > tick
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_stamp_in_whole_seconds_takes_longer_to_settle() {
        for (changed, now_ms, expected) in [
            (5 * SECOND + 1, 5_010, false),
            (5 * SECOND + 1, 5_030, true),
            (5 * SECOND, 6_990, false),
            (5 * SECOND, 7_030, true),
        ] {
            let now = SystemTime::UNIX_EPOCH + Duration::from_millis(now_ms);
            assert_eq!(Stamp { inode: 1, size: 0, changed }.was_settled_at(now), expected);
        }
    }
}
