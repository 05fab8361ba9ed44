//! Unix sockets: a command connects only to those that the session has bound, or that a grant names.

use std::{
    collections::HashSet,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::Path,
    sync::Mutex,
};

use rustix::{
    fs::FileType,
    io::{Errno, Result},
};
use toolpen_policy::Access;

use super::{Socket, Sockets};
use crate::{
    Spec,
    broker::{
        handle::{Handle, Identity},
        kernel, lock,
        serve::Request,
    },
    confine::abi,
    root::Node,
};

const FAMILY_BYTES: usize = 2;
/// The size of a `sockaddr_un`.
const MAX_BYTES: usize = 110;

pub(super) struct UnixNames {
    own_files: Mutex<HashSet<Identity>>,
    /// Abstract names are the host's too, so each gets this in front.
    prefix: Vec<u8>,
    allows_datagrams: bool,
}

impl UnixNames {
    pub(super) fn new(spec: Spec) -> Self {
        let prefix = format!("\0toolpen-{}-", spec.findings.session_address.of_servers()[0]);
        Self {
            own_files: Mutex::default(),
            prefix: prefix.into_bytes(),
            allows_datagrams: spec.findings.landlock >= abi::NAMED_SOCKETS,
        }
    }

    /// A datagram names its own address, which only Landlock sees.
    pub(super) fn check_kind(&self, kind: i32) -> Result<()> {
        let is_connected = matches!(kind, libc::SOCK_STREAM | libc::SOCK_SEQPACKET);
        if is_connected || self.allows_datagrams { Ok(()) } else { Err(Errno::PERM) }
    }

    fn abstract_address(&self, name: &[u8]) -> Vec<u8> {
        let digest = crate::folder_name_for(std::ffi::OsStr::from_bytes(name).as_ref());
        encode(&[&self.prefix, digest.as_bytes()].concat())
    }
}

impl Request<'_> {
    /// Returns the address that the command should be told, if that is not the real one.
    pub(super) fn bind_unix(
        &self,
        sockets: &Sockets,
        socket: &Socket,
        given: Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let bind = |address: &[u8]| kernel::bind(socket.fd.as_fd(), address);
        let path = match parse(&given)? {
            [] => return bind(&given).map(|()| None),
            name @ [0, ..] => {
                return bind(&sockets.unix.abstract_address(name)).map(|()| Some(given));
            }
            path => path.to_vec(),
        };
        let _names = lock(&self.broker.names);
        let entry = self.follow(libc::AT_FDCWD, path.clone(), false, Access::Write)?;
        self.check_vacant(&entry, false).map_err(|error| match error {
            Errno::EXIST => Errno::ADDRINUSE,
            other => other,
        })?;
        let (folder, name) = entry.slot(Errno::ADDRINUSE)?;
        // Peers see the address, so it is the command's own where that leads through no link.
        let is_direct = entry.path.as_os_str() == entry.given.as_os_str() && !entry.is_detoured;
        let real = if is_direct { entry.path.clone() } else { folder.path_in_proc().join(name) };
        let make = |_| bind(&encode_path(&real)).and_then(|()| Handle::beneath(folder, name));
        let file = self.with_umask(0o777, make)?;
        self.broker.claim(&entry, &file);
        lock(&sockets.unix.own_files).insert(file.identity());
        Ok((!is_direct).then(|| encode(&[&path[..], b"\0"].concat())))
    }

    /// The real address for a connection to `given`, and the handle that it names.
    pub(super) fn route_unix(
        &self,
        sockets: &Sockets,
        given: Vec<u8>,
    ) -> Result<(Vec<u8>, Option<Handle>)> {
        let path = match parse(&given)? {
            [] => return Err(Errno::INVAL),
            name @ [0, ..] => return Ok((sockets.unix.abstract_address(name), None)),
            path => path.to_vec(),
        };
        let entry = self.follow(libc::AT_FDCWD, path, true, Access::Read)?;
        let Some(file) = &entry.file else { return Err(self.missing(&entry, Access::Write)) };
        let is_named = matches!(self.broker.layout.node_at(&entry.path), Some(Node::Grant { .. }));
        if file.kind() != FileType::Socket {
            Err(Errno::CONNREFUSED)
        } else if is_named || lock(&sockets.unix.own_files).contains(&file.identity()) {
            Ok((encode_path(&file.path_in_proc()), entry.file))
        } else {
            Err(self.refuse(&entry, Access::Write, Errno::ACCESS))
        }
    }
}

/// A path, an abstract name with its leading NUL, or nothing.
fn parse(address: &[u8]) -> Result<&[u8]> {
    match address.strip_prefix(&encode(&[])[..]).filter(|_| address.len() <= MAX_BYTES) {
        Some(name @ [0, ..]) => Ok(name),
        Some(path) => Ok(path.split(|byte| *byte == 0).next().unwrap_or_default()),
        None => Err(Errno::INVAL),
    }
}

fn encode(name: &[u8]) -> Vec<u8> {
    [&libc::AF_UNIX.to_le_bytes()[..FAMILY_BYTES], name].concat()
}

fn encode_path(path: &Path) -> Vec<u8> {
    encode(path.as_os_str().as_bytes())
}
