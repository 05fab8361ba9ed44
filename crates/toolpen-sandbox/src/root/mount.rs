//! Mounts by descriptor. A mount by path would follow a link that was swapped in.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, chmodat, mkdirat, openat2},
    io::Errno,
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
        fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
    },
};

use crate::sys::mount_setattr;

/// Neither set-user-id bits nor devices work on such a mount.
pub(crate) const INERT: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;

const CLONE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_EMPTY_PATH);

/// A handle on exactly `path`: no link is followed, and a final one is the result.
pub(crate) fn locate_in(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub(crate) fn locate(path: &Path) -> io::Result<OwnedFd> {
    locate_in(CWD, path)
}

/// The folder `name`, which is no link. If it is missing it is made with `mode`, whatever the umask.
pub(super) fn folder_in(parent: &OwnedFd, name: &str, mode: u32) -> io::Result<OwnedFd> {
    let mode = Mode::from_raw_mode(mode);
    match mkdirat(parent, name, mode) {
        Ok(()) => chmodat(parent, name, mode, AtFlags::empty())?,
        Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// For calls that take only a path. It needs no escaping, and cannot be led elsewhere.
pub(super) fn path_of(handle: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

/// A new filesystem, not yet attached anywhere. An option with an empty value is a flag.
pub(crate) fn create(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match *value {
            "" => fsconfig_set_flag(&context, *key)?,
            value => fsconfig_set_string(&context, *key, value)?,
        }
    }
    fsconfig_create(&context)?;
    let mut attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
    attributes.set(MountAttrFlags::MOUNT_ATTR_NODEV, kind != "devpts");
    attributes.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, !matches!(kind, "tmpfs" | "overlay"));
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// A copy of `source` and the mounts beneath it, with the `MOUNT_ATTR_*` flags in `set` added.
pub(crate) fn copy(source: impl AsFd, set: u64) -> io::Result<OwnedFd> {
    let tree = open_tree(source, "", CLONE | OpenTreeFlags::AT_RECURSIVE)?;
    if set != 0 {
        mount_setattr(&tree, set, 0, true)?;
    }
    Ok(tree)
}

/// A copy of `source` without the mounts beneath it, which shows what they cover.
pub(crate) fn bare_copy(source: impl AsFd) -> io::Result<OwnedFd> {
    Ok(open_tree(source, "", CLONE)?)
}

pub(crate) fn attach(tree: impl AsFd, target: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", target, "", flags)?)
}

/// Covers `target` with a read-only view of `source`.
pub(crate) fn cover(target: impl AsFd, source: impl AsFd) -> io::Result<()> {
    attach(copy(source, libc::MOUNT_ATTR_RDONLY)?, target)
}
