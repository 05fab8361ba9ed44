//! Lists a folder.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, openat2, statat};
use toolpen_policy::shortage;

pub(super) struct Listing {
    pub folder: File,
    /// From before the entries were read.
    pub metadata: Metadata,
    pub entries: Vec<(OsString, FileType)>,
}

/// Whether `error` says that nothing is at the path, or that a link now stands in the way. Any other
/// error may hide a secret.
pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
}

/// The names and kinds in a folder, reached through no link.
pub(super) fn list(folder: &Path) -> io::Result<Listing> {
    list_in(CWD, folder)
}

/// The same, for a path that is relative to `top`.
pub(super) fn list_in(top: BorrowedFd, folder: &Path) -> io::Result<Listing> {
    read(top, folder).map_err(shortage::note)
}

fn read(top: BorrowedFd, folder: &Path) -> io::Result<Listing> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let handle = File::from(openat2(top, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
    let metadata = handle.metadata()?;
    Ok(Listing { entries: entries(&handle)?, folder: handle, metadata })
}

/// The names and kinds in a folder that has just been opened for reading.
pub(crate) fn entries(folder: impl AsFd) -> rustix::io::Result<Vec<(OsString, FileType)>> {
    let mut buffer = [const { MaybeUninit::uninit() }; 16 << 10];
    let mut listing = RawDir::new(&folder, &mut buffer);
    let mut entries = Vec::new();
    while let Some(entry) = listing.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Unknown => match statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(status) => FileType::from_raw_mode(status.st_mode),
                Err(error) if is_gone(&error.into()) => continue,
                Err(error) => return Err(error),
            },
            kind => kind,
        };
        entries.push((name.to_owned(), kind));
    }
    Ok(entries)
}

/// The kind and the permissions of an entry, which may be a link.
pub(super) fn mode_in(folder: &File, name: &OsStr) -> io::Result<u32> {
    Ok(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
}
