//! What the host side asks of the keeper when a session gets a grant. The worker has no say in it.

use std::{
    ffi::{CStr, CString},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, openat2},
    mount::{MountPropagationFlags, mount_change},
    process::{Pid, PidfdFlags, pidfd_open},
};
use serde::{Deserialize, Serialize};
use toolpen_policy::Policy;

use crate::{Gate, gate, root::mount, sys};

#[derive(Deserialize, Serialize)]
pub(crate) enum Order {
    /// Could this be mounted?
    Consider { path: PathBuf, writable: bool },
    /// Mount the tree that follows as the last grant of this policy.
    Mount(Box<Policy>),
    /// Point programs at the name server, as this policy has an allow list.
    CoverResolverFiles(Box<Policy>),
}

/// The keeper's process id, or `None` if only a new sandbox could do it.
pub(crate) type Answer = Result<Option<i32>, String>;

impl Gate {
    /// Whether [`Gate::mount`] can be tried.
    pub fn can_mount(&self, path: &Path, writable: bool) -> io::Result<bool> {
        Ok(self.order(&Order::Consider { path: path.to_owned(), writable }, None)?.is_some())
    }

    /// Adds `path`, the last grant of `policy`, with its secrets hidden. Returns `false` if only a
    /// new sandbox can have it.
    pub fn mount(&self, policy: &Policy, path: &Path, writable: bool) -> io::Result<bool> {
        let considered = self.order(&Order::Consider { path: path.to_owned(), writable }, None)?;
        let Some(keeper) = considered.and_then(Pid::from_raw) else { return Ok(false) };
        let tree = copy_for(&pidfd_open(keeper, PidfdFlags::empty())?, path, writable)?;
        Ok(self.order(&Order::Mount(policy.clone().into()), Some(tree))?.is_some())
    }

    /// For a sandbox that began without an allow list.
    pub fn cover_resolver_files(&self, policy: &Policy) -> io::Result<()> {
        self.order(&Order::CoverResolverFiles(policy.clone().into()), None).map(drop)
    }
}

/// A mount of the host's `path`. The keeper no longer sees the host's files, and this process may
/// not mount, so a child does it with the rights that it has in the keeper's user namespace.
fn copy_for(keeper: &OwnedFd, path: &Path, writable: bool) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let attributes = mount::INERT | if writable { 0 } else { libc::MOUNT_ATTR_RDONLY };
    let (ours, theirs) = Gate::new()?;
    let copy = |path: &CStr| {
        setns(keeper, CloneFlags::CLONE_NEWUSER)?;
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let source = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        gate::send(theirs.as_fd(), Some(mount::copy(source, attributes)?.as_fd()))
    };
    // SAFETY: the closure only makes system calls on prepared data. It takes no lock and allocates
    // nothing.
    unsafe { sys::in_a_child(|| copy(&path)) }?;
    drop(theirs);
    ours.take()?.ok_or(io::ErrorKind::InvalidData.into())
}
