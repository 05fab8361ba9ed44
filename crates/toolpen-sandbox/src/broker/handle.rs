//! A handle on a file: it can read nothing, and no later rename redirects it.

use std::{
    ffi::{OsStr, OsString},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustix::{
    fs::{
        AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags, chmodat, makedev,
        open, openat, openat2, readlinkat, statx,
    },
    io::{Errno, Result, retry_on_intr},
};
use serde::{Deserialize, Serialize};

use crate::keeper::entries;

/// The worker's own `/proc/self/fd`, through which a handle is opened or changed.
static OWN_DESCRIPTORS: LazyLock<Result<OwnedFd>> =
    LazyLock::new(|| open("/proc/self/fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));

/// Tells one file from all others. An inode's number is used again at once, but not its birth.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(super) struct Identity {
    device: u64,
    inode: u64,
    born: (i64, u32),
}

pub(super) struct Handle {
    fd: OwnedFd,
    pub status: Statx,
}

impl Handle {
    pub(super) fn new(fd: OwnedFd) -> Result<Self> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let status = statx(&fd, "", AtFlags::EMPTY_PATH, wanted)?;
        Ok(Self { fd, status })
    }

    /// What is at `path` in `folder`. No link is followed: a final one is the result, and any other
    /// is ELOOP.
    pub(super) fn beneath(folder: impl AsFd, path: impl AsRef<Path>) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Self::new(openat2(folder, path.as_ref(), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
    }

    /// The same for an absolute path.
    pub(super) fn at(path: &Path) -> Result<Self> {
        Self::beneath(CWD, path)
    }

    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.stx_mode.into())
    }

    pub(super) fn device(&self) -> u64 {
        makedev(self.status.stx_dev_major, self.status.stx_dev_minor)
    }

    pub(super) fn identity(&self) -> Identity {
        let born = (self.status.stx_btime.tv_sec, self.status.stx_btime.tv_nsec);
        Identity { device: self.device(), inode: self.status.stx_ino, born }
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.status.stx_nlink == 0
    }

    /// Another handle on the same file, with its status as of now.
    pub(super) fn renewed(&self) -> Result<Self> {
        Self::new(self.open(OFlags::PATH)?)
    }

    /// The folder and the name by which a call that takes a path reaches this very file.
    pub(super) fn address(&self) -> Result<(BorrowedFd<'static>, String)> {
        let folder = OWN_DESCRIPTORS.as_ref().map_err(|error| *error)?;
        Ok((folder.as_fd(), self.fd.as_raw_fd().to_string()))
    }

    /// The same, for a call that takes no folder.
    pub(super) fn path_in_proc(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.fd.as_raw_fd()).into()
    }

    /// The worker must never gain a controlling terminal, nor pass the file to a later command.
    pub(super) fn open(&self, flags: OFlags) -> Result<OwnedFd> {
        let (folder, name) = self.address()?;
        openat(folder, name, flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
    }

    pub(super) fn set_mode(&self, mode: u32) -> Result<()> {
        let (folder, name) = self.address()?;
        chmodat(folder, name, Mode::from_raw_mode(mode), AtFlags::empty())
    }

    /// Where the file is, or was. A pipe or socket has a name that does not start with a slash.
    pub(super) fn real_path(&self) -> Result<PathBuf> {
        let (folder, name) = self.address()?;
        let shown = readlinkat(folder, name, Vec::with_capacity(256))?.into_bytes();
        let is_there = || {
            let named = Self::at(OsStr::from_bytes(&shown).as_ref());
            named.is_ok_and(|named| named.identity() == self.identity())
        };
        // The kernel marks a file that has lost its name. With the mark, no rule would match it.
        let name = shown.strip_suffix(b" (deleted)").filter(|_| !is_there());
        Ok(OsStr::from_bytes(name.unwrap_or(&shown)).into())
    }

    pub(super) fn link_target(&self) -> Result<Vec<u8>> {
        Ok(readlinkat(&self.fd, "", [])?.into_bytes())
    }

    /// The entries of a folder. One that has been removed has none.
    pub(super) fn list(&self) -> Result<Vec<(OsString, FileType)>> {
        let listed = retry_on_intr(|| entries(self.open(OFlags::RDONLY | OFlags::DIRECTORY)?));
        Ok(if_present(listed)?.unwrap_or_default())
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// `None` for what does not exist.
pub(super) fn if_present<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(Errno::NOENT) => Ok(None),
        found => found.map(Some),
    }
}

pub(super) fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl From<Handle> for OwnedFd {
    fn from(handle: Handle) -> Self {
        handle.fd
    }
}
