//! What a process does to itself: it enters namespaces, and then gives up its rights for good.

pub(crate) mod bpf;
#[cfg(test)]
pub(crate) mod evaluate;
mod in_place;
mod landlock;
mod seccomp;

use std::{fs, io, path::Path};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::prctl,
    unistd::{getegid, geteuid},
};
use rustix::{
    io::Errno,
    mount::{FsOpenFlags, fsopen},
    thread::{
        CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
    },
};
use toolpen_policy::NetworkMode;

pub(crate) use self::in_place::check_restrictions;
use crate::{SetupError, Spec, Step, error::During, root::Layout, sys};

/// The first Landlock ABI that has each feature.
pub(crate) mod abi {
    /// Below this, Landlock refuses every rename between folders, and so is left out.
    pub(crate) const RENAMES: u32 = 2;
    pub(crate) const TRUNCATION: u32 = 3;
    pub(crate) const TCP_PORTS: u32 = 4;
    /// Signals and abstract sockets.
    pub(crate) const SCOPES: u32 = 6;
    pub(crate) const NAMED_SOCKETS: u32 = 9;
}

/// Enters new namespaces. The next child is pid 1 of the new pid namespace.
pub(crate) fn enter_namespaces(network: NetworkMode) -> Result<(), SetupError> {
    enter_user_namespace().during(Step::UserNamespace)?;
    enter_other_namespaces(network).during(Step::Namespaces)
}

fn enter_other_namespaces(network: NetworkMode) -> io::Result<()> {
    let mut flags = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    flags.set(CloneFlags::CLONE_NEWNET, network != NetworkMode::Host);
    unshare(flags)?;
    // Some hosts hand out namespaces, and then refuse either way to mount in them.
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_PRIVATE, None::<&str>)?;
    fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    if network != NetworkMode::Host {
        sys::raise_loopback()?;
    }
    Ok(())
}

/// The user keeps their own ids, so files have the same owner inside as outside.
fn enter_user_namespace() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Confines this process, and all that it starts.
pub(crate) fn give_up_rights(
    spec: Spec,
    layout: &Layout,
    scratch: &Path,
) -> Result<(), SetupError> {
    drop_privileges().during(Step::Privileges)?;
    landlock::restrict(spec, layout, scratch).during(Step::Landlock)?;
    seccomp::restrict(spec).during(Step::Seccomp)
}

fn drop_privileges() -> io::Result<()> {
    match empty_bounding_set() {
        // Outside a user namespace only root may. `no_new_privs` keeps the set out of reach anyway.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        emptied => emptied?,
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    prctl::set_no_new_privs()?;
    // Commands run as the same user: this hides the worker's memory and descriptors from them.
    Ok(prctl::set_dumpable(false)?)
}

/// Goes by number until the kernel knows no more, since it may have capabilities that rustix lacks.
fn empty_bounding_set() -> io::Result<()> {
    for number in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << number)) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    Ok(())
}
