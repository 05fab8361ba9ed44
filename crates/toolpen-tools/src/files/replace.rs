//! Puts new content on disk, so that a full disk or a kill leaves the old content or the new.
//!
//! The content is written to a file without a name, which then takes the old one's place. Only
//! where that would change what the file is, or cannot be done, is it written in place.

use std::{
    ffi::OsStr,
    fs::{self, File, OpenOptions, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use nix::sys::statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, FsType, TMPFS_MAGIC, fstatfs};
use rustix::fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags, fallocate, linkat, openat};
use tempfile::Builder;

use super::{access::handle_path, attributes, content::Content};

pub(super) const DRAFT_PREFIX: &str = ".toolpen-";
/// These report a full disk at the write, and put a file's data on disk before a rename over another.
const NEED_NO_FLUSH: [FsType; 3] = [EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC];

/// Makes the new file `name`. It fails with `AlreadyExists` if another writer was quicker.
pub(super) fn create(folder: &File, name: &OsStr, content: Content) -> io::Result<()> {
    // The kernel takes the umask, or the folder's default ACL, off this mode.
    const MODE: u32 = 0o666;
    let within = handle_path(folder);
    if let Ok(draft) = nameless(folder, MODE) {
        fill(&draft, content)?;
        if link(&draft, &within.join(name)).is_ok() {
            return Ok(());
        }
    }
    let mut named = Builder::new();
    named.prefix(DRAFT_PREFIX).permissions(Permissions::from_mode(MODE));
    let draft = named.tempfile_in(&within).map_err(without_path)?;
    fill(draft.as_file(), content)?;
    draft.persist_noclobber(within.join(name))?;
    Ok(())
}

/// Makes the new file `name` a copy of `source`, with its attributes.
pub(super) fn copy(mut source: &File, folder: &File, name: &OsStr) -> io::Result<()> {
    let within = handle_path(folder);
    let mut draft =
        Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&within).map_err(without_path)?;
    io::copy(&mut source, draft.as_file_mut())?;
    attributes::copy(source, draft.as_file())?;
    draft.as_file().sync_data()?;
    draft.persist_noclobber(within.join(name))?;
    Ok(())
}

/// Replaces the content of `old`, which is `name` in `folder`.
pub(super) fn overwrite(
    folder: &File,
    name: &OsStr,
    old: &File,
    content: Content,
) -> io::Result<()> {
    if old.metadata()?.nlink() > 1 {
        return write_in_place(old, content);
    }
    match write_by_rename(folder, name, old, content) {
        Err(error) if rename_cannot_serve(&error) => write_in_place(old, content),
        done => done,
    }
}

/// The file is a mount point, its folder is closed to us, or a copy cannot have its attributes.
fn rename_cannot_serve(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), CrossesDevices | PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

fn write_by_rename(folder: &File, name: &OsStr, old: &File, content: Content) -> io::Result<()> {
    let within = handle_path(folder);
    let prepare = |draft: &File| {
        fill(draft, content)?;
        attributes::copy(old, draft).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error,
            _ => ErrorKind::PermissionDenied.into(),
        })
    };
    let mut named = Builder::new();
    named.prefix(DRAFT_PREFIX);
    if let Ok(draft) = nameless(folder, 0o600) {
        prepare(&draft)?;
        // No call links over an existing name, so the draft has one of its own for an instant.
        if let Ok(linked) = named.make_in(&within, |path| link(&draft, path)) {
            return Ok(linked.persist(within.join(name))?);
        }
    }
    let draft = named.tempfile_in(&within).map_err(without_path)?;
    prepare(draft.as_file())?;
    draft.persist(within.join(name))?;
    Ok(())
}

fn write_in_place(old: &File, content: Content) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(handle_path(old))?;
    let before = file.metadata()?;
    let shared = before.len().min(content.len());
    // The holes of a sparse file need room too. Not every file system can reserve it.
    if let Err(error) = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, content.len())
        && matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    {
        return Err(error.into());
    }
    // Growth comes first: if the disk is full, the old content is still whole.
    if let Err(error) = content.write_part(shared..content.len(), &file) {
        file.set_len(before.len())?;
        return Err(error);
    }
    content.write_part(0..shared, &file)?;
    file.set_len(content.len())?;
    if file.metadata()?.mode() != before.mode() {
        // Writing clears the set-id bits, and only the owner may put them back.
        let _ = fs::set_permissions(handle_path(&file), before.permissions());
    }
    file.sync_data()
}

fn nameless(folder: &File, mode: u32) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    Ok(openat(folder, ".", flags, Mode::from_raw_mode(mode))?.into())
}

fn link(draft: &File, path: &Path) -> io::Result<()> {
    Ok(linkat(CWD, handle_path(draft), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn fill(draft: &File, content: Content) -> io::Result<()> {
    content.write_part(0..content.len(), draft)?;
    let kind = fstatfs(draft).map(|found| found.filesystem_type());
    if kind.is_ok_and(|kind| NEED_NO_FLUSH.contains(&kind)) { Ok(()) } else { draft.sync_data() }
}

/// A draft's name would mean nothing to the caller.
fn without_path(error: io::Error) -> io::Error {
    error.kind().into()
}
