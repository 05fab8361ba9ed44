//! The Landlock ruleset: a second wall behind the mounts or the broker, or else the only one.
//!
//! It asks for every right that the ABI in use knows, and fails rather than get fewer.
//! Landlock only grants; denies inside a grant are up to the keeper's mounts or the broker.

use std::{
    error::Error,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rustix::fs::{FileType, Mode, OFlags, fstat, open};

use super::{abi, in_place};
use crate::{
    Mechanism, Spec,
    process::reserve_terminals,
    root::{Layout, Node},
};

pub(super) fn restrict(spec: Spec, layout: &Layout, scratch: &Path) -> Result<(), Box<dyn Error>> {
    if spec.findings.landlock < abi::RENAMES {
        return Ok(());
    }
    let abi = ABI::from(i32::try_from(spec.findings.landlock)?);
    let (all, on_files) = (AccessFs::from_all(abi), AccessFs::from_file(abi));
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
    if spec.findings.landlock >= abi::SCOPES {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket | Scope::Signal)?;
    }
    let mechanism = spec.findings.mechanism();
    let by_port = spec.policy.network().has_routes()
        && mechanism == Mechanism::Landlock
        && spec.findings.landlock >= abi::TCP_PORTS;
    if by_port {
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;
    for rule in by_port.then(|| open_ports(spec)).into_iter().flatten() {
        ruleset = ruleset.add_rule(rule)?;
    }
    let rules = match mechanism {
        Mechanism::Mounts => rules_in_the_new_root(layout, abi),
        _ => in_place::rules(spec.policy, layout, scratch, abi, mechanism)?,
    };
    for (path, rights) in rules {
        // What has gone since it was planned, or has become a link, gets no rights.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(handle) = open(&path, flags, Mode::empty()) else { continue };
        // The session's own sockets need no right, and a folder's would pass down to the host's.
        let rights = match FileType::from_raw_mode(fstat(&handle)?.st_mode) {
            FileType::Directory => rights & all & !AccessFs::ResolveUnix,
            _ => rights & on_files,
        };
        if !rights.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(handle, rights))?;
        }
    }
    for folder in layout.spare_folders.iter() {
        ruleset = ruleset.add_rule(PathBeneath::new(folder, all & !AccessFs::ResolveUnix))?;
    }
    if spec.foreground {
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        for stream in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            if let Some(rights) = rights_to_reopen(stream) {
                // A file on an internal filesystem, such as a memfd, takes no rule and needs none.
                let _ = (&mut ruleset).add_rule(PathBeneath::new(stream, rights & on_files));
            }
        }
    } else if mechanism == Mechanism::Landlock {
        for terminal in reserve_terminals() {
            ruleset = ruleset.add_rule(PathBeneath::new(terminal, on_files))?;
        }
    }
    ruleset.restrict_self()?;
    Ok(())
}

/// Landlock sees no address, so each of these is open towards any host.
fn open_ports(spec: Spec) -> impl Iterator<Item = NetPort> {
    let network = spec.policy.network();
    let outward = network.host_ports().iter().map(|port| port.number).chain(spec.proxy_port);
    let outward = outward.chain(spec.route_ports.iter().copied());
    let both = AccessNet::BindTcp | AccessNet::ConnectTcp;
    let published = network.published().iter().map(move |port| NetPort::new(port.number, both));
    outward.map(|port| NetPort::new(port, AccessNet::ConnectTcp)).chain(published)
}

fn rules_in_the_new_root(layout: &Layout, abi: ABI) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
    let nodes = layout.nodes().filter_map(|(path, node)| Some((path.into(), rights(node, abi)?)));
    // The new root holds nothing but the way to the grants, so it may be listed.
    // All of it may be read too, so a right for a later grant adds nothing now.
    let on_root =
        if layout.takes_grants { AccessFs::from_read(abi) } else { AccessFs::ReadDir.into() };
    let for_writes = layout.folders_for_later_writes().into_iter();
    let for_writes = for_writes.map(|folder| (folder, AccessFs::from_all(abi)));
    nodes.chain([("/".into(), on_root)]).chain(for_writes).collect()
}

fn rights(node: &Node, abi: ABI) -> Option<BitFlags<AccessFs>> {
    let (read, all, on_files) =
        (AccessFs::from_read(abi), AccessFs::from_all(abi), AccessFs::from_file(abi));
    let write_existing = AccessFs::WriteFile | AccessFs::Truncate;
    Some(match *node {
        Node::Link(_) | Node::Scaffold => return None,
        Node::Private { .. } | Node::Grant { cache: Some(_), .. } => all,
        // Rights pass down, and a device that is granted for reading must not be written.
        Node::Dev => read,
        Node::Terminals => read | write_existing | AccessFs::IoctlDev,
        Node::Proc => read | write_existing,
        Node::Grant { kind: FileType::Directory, writable, .. } => {
            if writable {
                all
            } else {
                read
            }
        }
        // To name a socket is to mean that it be used.
        Node::Grant { kind: FileType::Socket, .. } | Node::Grant { writable: true, .. } => on_files,
        Node::Grant { .. } => read & on_files,
    })
}

/// `/dev/stdout` opens the file again, and may do so with the rights that the caller gave.
fn rights_to_reopen(stream: BorrowedFd) -> Option<BitFlags<AccessFs>> {
    let kind = FileType::from_raw_mode(fstat(stream).ok()?.st_mode);
    if !matches!(kind, FileType::RegularFile | FileType::CharacterDevice | FileType::Fifo) {
        return None;
    }
    let flags = OFlag::from_bits_truncate(fcntl(stream, FcntlArg::F_GETFL).ok()?);
    let write = AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    Some(match flags & OFlag::O_ACCMODE {
        OFlag::O_RDONLY => AccessFs::ReadFile.into(),
        OFlag::O_WRONLY => write,
        _ => write | AccessFs::ReadFile,
    })
}
