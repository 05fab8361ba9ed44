//! Lists a folder.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, Metadata},
    io,
    mem::MaybeUninit,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, openat2};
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
    read(folder).map_err(shortage::note)
}

fn read(folder: &Path) -> io::Result<Listing> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let handle = File::from(openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
    let metadata = handle.metadata()?;
    let mut buffer = [const { MaybeUninit::uninit() }; 16 << 10];
    let mut listing = RawDir::new(&handle, &mut buffer);
    let mut entries = Vec::new();
    while let Some(entry) = listing.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Unknown => match fs::symlink_metadata(folder.join(name)) {
                Ok(metadata) => FileType::from_raw_mode(metadata.mode()),
                Err(error) if is_gone(&error) => continue,
                Err(error) => return Err(error),
            },
            kind => kind,
        };
        entries.push((name.to_owned(), kind));
    }
    Ok(Listing { folder: handle, metadata, entries })
}
