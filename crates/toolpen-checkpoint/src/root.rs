//! The way into the workspace. Every path is opened beneath its descriptor, through no link.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    time::SystemTime,
};

use rustix::{
    fs::{
        AtFlags, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags, StatxTimestamp, open,
        openat, openat2, statx,
    },
    io::Errno,
};

use crate::entry::NO_STAMP;

/// Longer than a tick of the clock that stamps files.
const TICK: i64 = 20_000_000;
const SECOND: i64 = 1_000_000_000;

pub(crate) struct Root(OwnedFd);

impl Root {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// A folder in which to name entries.
    pub(crate) fn folder(&self, path: &[u8]) -> Result<OwnedFd, Errno> {
        self.beneath(path, OFlags::PATH | OFlags::DIRECTORY)
    }

    /// A folder whose entries can be listed.
    pub(crate) fn listing(&self, path: &[u8]) -> Result<OwnedFd, Errno> {
        self.beneath(path, OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// A regular file, for reading. Anything else in its place counts as absent.
    pub(crate) fn file(&self, path: &[u8]) -> Result<(File, Stat), Errno> {
        let file = self.beneath(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let stat = Stat::at(&file, b"")?;
        if stat.kind == FileType::RegularFile { Ok((file.into(), stat)) } else { Err(Errno::NOENT) }
    }

    fn beneath(&self, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
        let path = if path.is_empty() { b"." } else { path };
        let always = OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        match openat2(&self.0, path, flags | always, Mode::empty(), resolve) {
            // A container's filter may refuse the call. A name at a time gives the same promise.
            Err(Errno::NOSYS | Errno::PERM | Errno::NAMETOOLONG) => {}
            opened => return opened,
        }
        let (folder, name) = crate::entry::split(path);
        let mut above: Option<OwnedFd> = None;
        for step in folder.split(|byte| *byte == b'/').filter(|step| !step.is_empty()) {
            let flags = OFlags::PATH | OFlags::DIRECTORY | always;
            above = Some(openat(above.as_ref().unwrap_or(&self.0), step, flags, Mode::empty())?);
        }
        openat(above.as_ref().unwrap_or(&self.0), name, flags | always, Mode::empty())
    }
}

/// Whether the error says that nothing of the expected type is at the path.
pub(crate) fn is_gone(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO | Errno::STALE)
}

/// A path that names just the file that `fd` holds.
pub(crate) fn by_descriptor(fd: &impl std::os::fd::AsRawFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

/// Times are in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Stat {
    pub kind: FileType,
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub device: u64,
    pub links: u32,
    pub owner: (u32, u32),
    pub modified: i64,
    pub changed: i64,
    born: Option<i64>,
}

impl Stat {
    /// Of `name` in `folder`, or of `folder` itself if the name is empty.
    pub(crate) fn at(folder: impl AsFd, name: &[u8]) -> Result<Self, Errno> {
        Self::read(folder, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)
    }

    /// Of what the link `name` leads to.
    pub(crate) fn behind(folder: impl AsFd, name: &[u8]) -> Result<Self, Errno> {
        Self::read(folder, name, AtFlags::empty())
    }

    fn read(folder: impl AsFd, name: &[u8], flags: AtFlags) -> Result<Self, Errno> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let it: Statx = statx(folder, name, flags | AtFlags::NO_AUTOMOUNT, wanted)?;
        let time =
            |it: StatxTimestamp| it.tv_sec.wrapping_mul(SECOND).wrapping_add(it.tv_nsec.into());
        let kind = FileType::from_raw_mode(it.stx_mode.into());
        // Root's undo must not make a set-id program out of an agent's file.
        let kept = if kind == FileType::Directory { 0o7777 } else { 0o777 };
        Ok(Self {
            kind,
            mode: u32::from(it.stx_mode) & kept,
            size: it.stx_size,
            inode: it.stx_ino,
            device: rustix::fs::makedev(it.stx_dev_major, it.stx_dev_minor),
            links: it.stx_nlink,
            owner: (it.stx_uid, it.stx_gid),
            modified: time(it.stx_mtime),
            changed: time(it.stx_ctime),
            born: (it.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| time(it.stx_btime)),
        })
    }

    /// Lasts through a rename. An inode's number alone is soon used again.
    pub(crate) fn identity(&self) -> u64 {
        let otherwise = if self.kind == FileType::Directory { 0 } else { self.modified };
        mix(&[self.inode, self.born.unwrap_or(otherwise).cast_unsigned()])
    }

    /// Lasts through a rename or a new link, but not through a write.
    pub(crate) fn version(&self) -> u64 {
        mix(&[self.identity(), self.size, self.modified.cast_unsigned()])
    }

    /// Differs after any change, since no program can set the change time.
    pub(crate) fn stamp(&self) -> u64 {
        mix(&[self.version(), self.changed.cast_unsigned()]) | 1
    }

    /// A second change within one tick would leave the stamp as it is, so a fresh one is not kept.
    pub(crate) fn stamp_if_settled(&self, now: i64) -> u64 {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { TICK };
        if now.saturating_sub(self.changed) > tick { self.stamp() } else { NO_STAMP }
    }
}

pub(crate) fn now() -> i64 {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The results are stored, and the standard library's hashers may change between versions.
fn mix(words: &[u64]) -> u64 {
    words.iter().fold(0, |sum, word| {
        let product = (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 29)
    })
}
