//! The mounts that keep a path from being written or moved.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags, StatVfsMountFlags, fstatvfs, openat},
    mount::UnmountFlags,
    process::{chdir, fchdir},
};
use toolpen_policy::{Access, Rule, Target};

use super::{
    classifier::{Action, Classifier},
    listing::is_gone,
};
use crate::{error::at, root::mount, sys::mount_setattr};

/// Makes `path` read-only or writable again, unless it is so already.
pub(super) fn set_read_only(path: &Path, read_only: bool) -> io::Result<()> {
    at_path(path, |target| {
        if fstatvfs(target)?.f_flag.contains(StatVfsMountFlags::RDONLY) == read_only {
            return Ok(());
        }
        if read_only {
            return mount::cover(target, target);
        }
        let tree = mount::copy(target, 0)?;
        mount_setattr(&tree, 0, libc::MOUNT_ATTR_RDONLY, false)?;
        mount::attach(tree, target)
    })
}

/// Makes mount points of the folders above each path that is held by its place, so that it cannot
/// be moved away with one of them.
///
/// Only at the start: a program whose directory lies under a new pin would miss later masks.
pub(super) fn pin(classifier: Classifier, found: &BTreeMap<PathBuf, Action>) -> io::Result<()> {
    let Classifier { policy, layout } = classifier;
    let is_anchored =
        |rule: &Rule| !rule.is_floating() || layout.mount_of(rule.path()).0 != rule.path();
    let held = found.iter().filter(|(path, action)| match action {
        // The rule that decides may float while another deny, or a protect, holds the place.
        Action::Mask(rule) => {
            let target = Target::new(path, path.is_dir());
            // Or a rename could bring it under an `except`, and the next session would show it.
            policy.restrictions_on(Access::Write, target).any(is_anchored)
                || policy.may_lift_beneath(rule, layout.mount_of(path).0)
        }
        // The next session has to find the secrets in it where the record has them.
        Action::MakeUnreadable => path.is_dir(),
        action => matches!(action, Action::MakeReadOnly(_)),
    });
    let links = policy.restrictions().flat_map(|rule| &rule.links).map(|link| &*link.path);
    let pins: BTreeSet<_> = (held.filter_map(|(path, _)| path.parent()).chain(links))
        .flat_map(Path::ancestors)
        .filter(|path| classifier.takes_writes(path) && layout.mount_of(path).0 != *path)
        .collect();
    pins.into_iter()
        .try_for_each(|path| at_path(path, |target| mount::attach(mount::copy(target, 0)?, target)))
}

/// Takes the topmost mount off `path`.
pub(super) fn unmount(path: &Path) -> io::Result<()> {
    let (above, name) = split(path)?;
    at_path(above, |folder| {
        // The call takes only a path, and one of a single name leads through no link.
        fchdir(folder)?;
        let done = rustix::mount::unmount(name, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        chdir("/")?;
        // The user has replaced the file, which took the mount with it.
        Ok(done
            .or_else(|error| if error == rustix::io::Errno::INVAL { Ok(()) } else { Err(error) })?)
    })
}

/// Opens the file that lies under the mount at `path`, through a bare copy of its folder's mount.
pub(super) fn open_covered(path: &Path, access: OFlags) -> io::Result<File> {
    let (above, name) = split(path)?;
    let folder = mount::bare_copy(mount::locate(above)?)?;
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    Ok(path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?)
}

/// Acts on what is at `path`, unless it has gone meanwhile or a link now stands in the way.
pub(super) fn at_path(path: &Path, act: impl FnOnce(&OwnedFd) -> io::Result<()>) -> io::Result<()> {
    match mount::locate(path).and_then(|target| act(&target)) {
        Err(error) if is_gone(&error) => Ok(()),
        done => done.map_err(at(path)),
    }
}
