//! The gate: the host's way to sockets in the sandbox's network namespace.
//!
//! A socket stays in the namespace where it was made, whoever holds it. So the keeper makes each
//! one that the host asks for, and the host then listens or connects inside with no hop between.

use std::{
    io::{self, IoSlice, IoSliceMut, Write},
    mem::MaybeUninit,
    net::IpAddr,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, netlink, recv, recvmsg, sendmsg,
    socket_with,
};

/// A socket that the host can ask for.
#[derive(Clone, Copy)]
pub enum SocketKind {
    /// TCP over IPv4.
    Tcp4,
    /// TCP over IPv6.
    Tcp6,
    /// UDP over IPv4.
    Udp4,
    /// Netlink, to change the routing table.
    Routes,
    /// Netlink, to change the nftables rules.
    Netfilter,
}

impl SocketKind {
    const ALL: [Self; 5] = [Self::Tcp4, Self::Tcp6, Self::Udp4, Self::Routes, Self::Netfilter];

    /// TCP, in the family of `address`.
    pub fn tcp_for(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::Tcp4 } else { Self::Tcp6 }
    }

    fn open(self) -> Option<OwnedFd> {
        let (family, kind, protocol) = match self {
            Self::Tcp4 => (AddressFamily::INET, SocketType::STREAM, None),
            Self::Tcp6 => (AddressFamily::INET6, SocketType::STREAM, None),
            Self::Udp4 => (AddressFamily::INET, SocketType::DGRAM, None),
            Self::Routes => (AddressFamily::NETLINK, SocketType::RAW, None),
            Self::Netfilter => (AddressFamily::NETLINK, SocketType::RAW, Some(netlink::NETFILTER)),
        };
        socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, protocol).ok()
    }
}

/// The host's end.
pub struct Gate(UnixStream);

impl Gate {
    /// Returns the keeper's end too, for [`launch`](crate::launch()).
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        UnixStream::pair().map(|(ours, theirs)| (Self(ours), theirs.into()))
    }

    /// Asks for a socket. What is asked before a launch is answered during it, and so
    /// does not wait for the keeper's scan.
    pub fn ask(&self, kind: SocketKind) -> io::Result<()> {
        (&self.0).write_all(&[kind as u8])
    }

    /// Waits for the next answer: a non-blocking socket, or none if the kernel has no such kind.
    pub fn take(&self) -> io::Result<Option<OwnedFd>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut byte, mut control) = ([0], RecvAncillaryBuffer::new(&mut space));
        let parts = &mut [IoSliceMut::new(&mut byte)];
        if recvmsg(&self.0, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        }))
    }
}

/// Answers all that has been asked so far. Returns whether the host may ask more.
pub(crate) fn answer(gate: BorrowedFd) -> bool {
    let mut asked = [0];
    loop {
        match recv(gate, &mut asked, RecvFlags::DONTWAIT) {
            Ok((1, _)) if send_socket(gate, asked[0]).is_ok() => {}
            outcome => return outcome == Err(rustix::io::Errno::AGAIN),
        }
    }
}

fn send_socket(gate: BorrowedFd, asked: u8) -> io::Result<()> {
    let kind = SocketKind::ALL.into_iter().find(|kind| *kind as u8 == asked);
    let socket = kind.and_then(SocketKind::open);
    let sockets = Vec::from_iter(socket.as_ref().map(AsFd::as_fd));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    sendmsg(gate, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}
