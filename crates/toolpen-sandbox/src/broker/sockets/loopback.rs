//! A localhost of the session's own, on the host's loopback.
//!
//! Any user may bind any address in 127.0.0.0/8. Each session takes one at random, and its servers
//! listen there whatever address they ask for. A connection leads only to a port that the session
//! has bound, to the proxy, or to one of the host side's relays.

use std::{
    collections::HashMap,
    ffi::OsString,
    net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4},
    os::fd::AsFd,
    sync::Mutex,
};

use nix::sys::socket::{setsockopt, sockopt::BindToDevice};
use rustix::{
    io::{Errno, Result},
    net::{
        self, AddressFamily, Shutdown, SocketFlags, SocketType,
        sockopt::{ipv6_v6only, set_ipv6_v6only},
    },
    rand::{GetRandomFlags, getrandom},
};
use serde::{Deserialize, Serialize};
use toolpen_policy::NetworkMode;

use super::{DirectRelay, Socket, bind_or_free};
use crate::{
    Spec,
    broker::{Refusals, Refused, kernel, lock},
};

/// The first of a session's three addresses on the host's loopback.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct SessionAddress(Ipv4Addr);

impl SessionAddress {
    pub(crate) fn random() -> Result<Self> {
        let mut bytes = [0; 3];
        getrandom(&mut bytes, GetRandomFlags::empty())?;
        // The host's own services keep to the low addresses, and the last one is for broadcasts.
        Ok(Self(Ipv4Addr::new(127, 64 + bytes[0] % 128, bytes[1], bytes[2] & !3)))
    }

    /// Where the session's servers listen: those for IPv4, and those for IPv6 alone.
    pub fn of_servers(self) -> [Ipv4Addr; 2] {
        [1, 2].map(|offset| Ipv4Addr::from_bits(self.0.to_bits() + offset))
    }
}

pub(super) struct Loopback {
    address: SessionAddress,
    /// For each port that leads out, the host's port of its relay.
    pub relays: Mutex<HashMap<u16, u16>>,
    direct: Option<DirectRelay>,
    /// The real address behind each of the session's addresses and ports that has been bound.
    bound: Mutex<HashMap<SocketAddrV4, SocketAddrV4>>,
}

impl Loopback {
    pub(super) fn new(spec: Spec) -> Option<Self> {
        let unmoved = spec.proxy_port.iter().chain(spec.route_ports).map(|&port| (port, port));
        (spec.policy.network().mode() != NetworkMode::Host).then(|| Self {
            address: spec.findings.session_address,
            relays: Mutex::new(spec.relays.iter().copied().chain(unmoved).collect()),
            direct: spec.direct.cloned(),
            bound: Mutex::default(),
        })
    }

    /// Returns the address that the command should be told.
    pub(super) fn bind(
        &self,
        socket: &Socket,
        mut given: Vec<u8>,
        free_ports: impl FnOnce(),
    ) -> Result<Vec<u8>> {
        let asked = parse(socket, &given)?;
        if !is_local(asked.ip()) {
            return Err(Errno::ADDRNOTAVAIL);
        } else if lock(&self.relays).contains_key(&asked.port()) {
            return Err(Errno::ADDRINUSE);
        }
        // A server may take one port twice, once for each family.
        let [for_ipv4, for_ipv6] = self.address.of_servers();
        let is_ipv6_alone = asked.ip().to_canonical().is_ipv6()
            && (asked.ip().is_loopback() || ipv6_v6only(&socket.fd)?);
        let ip = if is_ipv6_alone { for_ipv6 } else { for_ipv4 };
        let wanted = SocketAddrV4::new(ip, asked.port());
        let moved = lock(&self.bound).get(&wanted).copied();
        let first_choice = moved.unwrap_or(wanted);
        if asked.port() != 0 && self.is_hosts(first_choice.port())? {
            kernel::bind(socket.fd.as_fd(), &encode(socket, SocketAddrV4::new(ip, 0)))?;
        } else {
            bind_or_free(socket, &encode(socket, first_choice), free_ports)?;
        }
        let real =
            SocketAddrV4::new(ip, SocketAddr::try_from(net::getsockname(&socket.fd)?)?.port());
        let port = if asked.port() == 0 { real.port() } else { asked.port() };
        lock(&self.bound).insert(SocketAddrV4::new(ip, port), real);
        given[2..4].copy_from_slice(&port.to_be_bytes());
        Ok(given)
    }

    /// The real address for a connection to `given`, and what to send there first.
    pub(super) fn route(
        &self,
        socket: &Socket,
        given: &[u8],
        refusals: &Refusals,
    ) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let asked = parse(socket, given)?;
        let refuse = |errno| {
            refusals.add(Refused::Connection(asked));
            errno
        };
        let on_host = |port| encode(socket, SocketAddrV4::new(Ipv4Addr::LOCALHOST, port));
        if let Some(direct) = self.direct.as_ref().filter(|_| socket.kind == libc::SOCK_STREAM)
            && let Some(greeting) = direct.greeting_for(asked)
        {
            return Ok((on_host(direct.port), Some(greeting)));
        } else if socket.kind != libc::SOCK_STREAM || !is_local(asked.ip()) {
            return Err(refuse(Errno::NETUNREACH));
        } else if let Some(relay) = lock(&self.relays).get(&asked.port()) {
            return Ok((on_host(*relay), None));
        }
        let mut candidates =
            self.address.of_servers().map(|ip| SocketAddrV4::new(ip, asked.port()));
        if asked.ip().to_canonical().is_ipv6() {
            candidates.reverse();
        }
        let bound = candidates.map(|candidate| lock(&self.bound).get(&candidate).copied());
        for real in bound.into_iter().flatten() {
            // Once the session's server has gone, one of the host's on every address would answer.
            if is_taken(real)? && !self.is_hosts(real.port())? {
                return Ok((encode(socket, real), None));
            }
        }
        Err(refuse(Errno::CONNREFUSED))
    }

    /// Whether the host has `port` on every address. The session never binds its first address.
    fn is_hosts(&self, port: u16) -> Result<bool> {
        is_taken(SocketAddrV4::new(self.address.0, port))
    }
}

/// Holds a new socket to the loopback for good.
pub(super) fn confine(socket: &Socket, protocol: i32) -> Result<()> {
    let to_errno = |error| Errno::from_raw_os_error(error as i32);
    setsockopt(&socket.fd, BindToDevice, &OsString::from("lo")).map_err(to_errno)?;
    match (socket.kind, protocol) {
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Ok(()),
        // Programs list the interfaces through such a socket. Its sends name their own address, which
        // the broker never sees, so it is shut. That takes effect, although the call fails.
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {
            match net::shutdown(&socket.fd, Shutdown::Write) {
                Ok(()) | Err(Errno::NOTCONN) => Ok(()),
                Err(error) => Err(error),
            }
        }
        _ => Err(Errno::PROTONOSUPPORT),
    }
}

/// What `listen` binds an unbound socket to.
pub(super) fn any_address(family: i32) -> Vec<u8> {
    let mut address = vec![0; if family == libc::AF_INET { 16 } else { 28 }];
    address[..2].copy_from_slice(&family.to_le_bytes()[..2]);
    address
}

/// Whether a socket listens there, or is bound and shares with no other.
fn is_taken(address: SocketAddrV4) -> Result<bool> {
    let probe =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    net::sockopt::set_socket_reuseaddr(&probe, true)?;
    match net::bind(&probe, &address) {
        Err(Errno::ADDRINUSE) => Ok(true),
        bound => bound.map(|()| false),
    }
}

fn is_local(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback() || ip.to_canonical().is_unspecified()
}

fn parse(socket: &Socket, address: &[u8]) -> Result<SocketAddr> {
    if address[..2] != any_address(socket.family)[..2] {
        return Err(Errno::AFNOSUPPORT);
    }
    let ip = match socket.family {
        libc::AF_INET => {
            address.first_chunk::<16>().map(|it| IpAddr::from([it[4], it[5], it[6], it[7]]))
        }
        _ => address.get(8..).and_then(<[u8]>::first_chunk::<16>).map(|it| IpAddr::from(*it)),
    };
    Ok(SocketAddr::new(ip.ok_or(Errno::INVAL)?, u16::from_be_bytes([address[2], address[3]])))
}

/// An IPv6 socket reaches an IPv4 address by its mapped form, once it is allowed to.
fn encode(socket: &Socket, address: SocketAddrV4) -> Vec<u8> {
    let mut bytes = any_address(socket.family);
    bytes[2..4].copy_from_slice(&address.port().to_be_bytes());
    if socket.family == libc::AF_INET {
        bytes[4..8].copy_from_slice(&address.ip().octets());
    } else {
        // This fails for a socket that is bound, and then it has been done already.
        let _ = set_ipv6_v6only(&socket.fd, false);
        bytes[8..24].copy_from_slice(&address.ip().to_ipv6_mapped().octets());
    }
    bytes
}
