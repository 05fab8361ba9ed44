//! The gate: the host's line to the keeper, for sockets in the sandbox's network and for orders.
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

use crate::{
    frame,
    orders::{Answer, Order},
};

/// Stands in place of a socket's kind: an order follows, and it may come with a descriptor.
const ORDER: u8 = u8::MAX;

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
        receive(self.0.as_fd())
    }

    pub(crate) fn order(&self, order: &Order, tree: Option<OwnedFd>) -> io::Result<Option<i32>> {
        let order = frame::encode(order)?;
        (&self.0).write_all(&[ORDER])?;
        send(self.0.as_fd(), tree.as_ref().map(AsFd::as_fd))?;
        (&self.0).write_all(&order)?;
        frame::read::<Answer>(&self.0)?.map_err(io::Error::other)
    }
}

/// What is left at the gate once the sockets are sent.
#[derive(PartialEq)]
pub(crate) enum Waiting {
    Nothing,
    Order,
    /// The host will ask no more.
    Closed,
}

/// Sends each socket that has been asked for so far.
pub(crate) fn answer(gate: BorrowedFd) -> Waiting {
    let mut asked = [0];
    loop {
        match recv(gate, &mut asked, RecvFlags::DONTWAIT) {
            Ok((1, _)) if asked[0] == ORDER => return Waiting::Order,
            Ok((1, _)) if send_socket(gate, asked[0]).is_ok() => {}
            Err(rustix::io::Errno::AGAIN) => return Waiting::Nothing,
            _ => return Waiting::Closed,
        }
    }
}

pub(crate) fn read_order(gate: BorrowedFd) -> io::Result<(Order, Option<OwnedFd>)> {
    let tree = receive(gate)?;
    Ok((frame::read(UnixStream::from(gate.try_clone_to_owned()?))?, tree))
}

pub(crate) fn answer_order(gate: BorrowedFd, answer: &Answer) -> io::Result<()> {
    frame::write(UnixStream::from(gate.try_clone_to_owned()?), answer)
}

fn send_socket(gate: BorrowedFd, asked: u8) -> io::Result<()> {
    let kind = SocketKind::ALL.into_iter().find(|kind| *kind as u8 == asked);
    send(gate, kind.and_then(SocketKind::open).as_ref().map(AsFd::as_fd))
}

/// Async-signal-safe.
pub(crate) fn send(gate: BorrowedFd, file: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    sendmsg(gate, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) fn receive(gate: BorrowedFd) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut byte, mut control) = ([0], RecvAncillaryBuffer::new(&mut space));
    let parts = &mut [IoSliceMut::new(&mut byte)];
    if recvmsg(gate, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    }))
}
