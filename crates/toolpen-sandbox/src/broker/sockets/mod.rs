//! Makes a command's sockets, and binds and connects them, where there is no network namespace.
//!
//! A default container lets no process take another's descriptor. So the broker makes each socket
//! itself, and keeps a copy until the socket listens or is connected.

mod direct;
mod loopback;
mod unix;

use std::{
    collections::{HashMap, HashSet},
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex},
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::{
    fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat},
    io::{Errno, Result},
    net::{
        AddressFamily, Protocol, SendFlags, SocketFlags, SocketType, listen, send, socket_with,
        sockopt::socket_error,
    },
};

pub use self::{direct::DirectRelay, loopback::SessionAddress};
use self::{loopback::Loopback, unix::UnixNames};
use super::{
    calls::SocketCall,
    handle::Handle,
    kernel, lock,
    processes::Processes,
    serve::{Answer, DONE, Request},
};

/// The size of a `sockaddr_storage`.
const MAX_ADDRESS_BYTES: usize = 128;
const KIND_MASK: i32 = 0xf;
/// How many sockets may be noted before the broker looks for those that no command has any more.
const FIRST_SWEEP: usize = 64;

pub(super) struct Sockets {
    table: Mutex<Table>,
    /// `None` if the policy asks for the host's network.
    loopback: Option<Loopback>,
    unix: UnixNames,
}

#[derive(Default)]
struct Table {
    /// By inode.
    sockets: HashMap<u64, Noted>,
    left_by_last_sweep: usize,
}

#[derive(Clone, Default)]
struct Noted {
    /// Until it listens or is connected. From then on, the command's `close` must end it.
    copy: Option<Arc<Socket>>,
    is_listening: bool,
    /// The address that the command bound it to, where that is not the real one.
    name: Option<Vec<u8>>,
}

struct Socket {
    fd: OwnedFd,
    inode: u64,
    family: i32,
    kind: i32,
}

impl Sockets {
    pub(super) fn add_relays(&self, relays: &[(u16, u16)]) {
        self.loopback.iter().for_each(|it| lock(&it.relays).extend(relays.iter().copied()));
    }

    pub(super) fn new(spec: crate::Spec) -> Self {
        Self { table: Mutex::default(), loopback: Loopback::new(spec), unix: UnixNames::new(spec) }
    }

    /// Drops the copy of each socket that commands have closed, which would go on holding its port.
    pub(super) fn close_abandoned(&self, processes: &Processes) {
        let noted: HashSet<_> = lock(&self.table).sockets.keys().copied().collect();
        if noted.is_empty() {
            return;
        }
        let open = processes.open_sockets();
        let mut table = lock(&self.table);
        // One that is shared is in use by another command's thread, or on its way to the command.
        let is_in_use =
            |it: &Noted| it.copy.as_ref().is_some_and(|copy| Arc::strong_count(copy) > 1);
        table
            .sockets
            .retain(|inode, it| open.contains(inode) || !noted.contains(inode) || is_in_use(it));
        table.left_by_last_sweep = table.sockets.len();
    }

    fn update(&self, socket: &Socket, change: impl FnOnce(&mut Noted)) {
        lock(&self.table).sockets.get_mut(&socket.inode).map(change);
    }

    fn let_go(&self, socket: &Socket) {
        lock(&self.table).sockets.remove(&socket.inode);
    }

    /// Connects without blocking the broker. The caller waits, if its socket does, or if there is a
    /// `greeting` to send first.
    fn connect(
        &'static self,
        socket: Arc<Socket>,
        address: Vec<u8>,
        target: Option<Handle>,
        greeting: Option<Vec<u8>>,
    ) -> Result<Answer> {
        let flags = fcntl_getfl(&socket.fd)?;
        let blocks = !flags.contains(OFlags::NONBLOCK) || greeting.is_some();
        let mut is_under_way = false;
        let mut attempt = move || {
            // The address may name this handle.
            let _ = &target;
            let outcome = if is_under_way {
                let mut events = [PollFd::new(socket.fd.as_fd(), PollFlags::POLLOUT)];
                match poll(&mut events, PollTimeout::ZERO) {
                    Ok(1) => socket_error(&socket.fd)?,
                    _ => return Ok(None),
                }
            } else {
                fcntl_setfl(&socket.fd, flags | OFlags::NONBLOCK)?;
                let outcome = kernel::connect(socket.fd.as_fd(), &address);
                fcntl_setfl(&socket.fd, flags)?;
                outcome
            };
            match outcome {
                Err(Errno::INPROGRESS | Errno::ALREADY) if blocks => is_under_way = true,
                Err(Errno::AGAIN) if blocks => {}
                Ok(()) | Err(Errno::INPROGRESS) if socket.kind != libc::SOCK_DGRAM => {
                    self.let_go(&socket);
                    if let Some(greeting) = &greeting {
                        send(&socket.fd, greeting, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
                    }
                    return outcome.map(|()| Some(DONE));
                }
                _ => return outcome.map(|()| Some(DONE)),
            }
            Ok(None)
        };
        // On the loopback, a connection is complete by the second look.
        match attempt().transpose().or_else(|| attempt().transpose()) {
            Some(answer) => answer,
            None => Ok(Answer::Later(Box::new(attempt))),
        }
    }
}

impl Request<'_> {
    pub(super) fn socket_call(&self, call: SocketCall) -> Result<Answer> {
        let sockets = self.broker.sockets.as_ref().ok_or(Errno::NOSYS)?;
        match call {
            SocketCall::Create { family, kind, protocol } => {
                self.create_socket(sockets, family, kind, protocol)
            }
            SocketCall::Bind { fd, address, length } => {
                let socket = self.noted(sockets, fd)?.copy.ok_or(Errno::INVAL)?;
                self.bind(sockets, &socket, self.read_address(address, length)?).map(|()| DONE)
            }
            SocketCall::Connect { fd, address, length } => {
                let socket = self.noted(sockets, fd)?.copy.ok_or(Errno::ISCONN)?;
                let address = self.read_address(address, length)?;
                let mut greeting = None;
                let (address, target) = match (socket.family, &sockets.loopback) {
                    (libc::AF_UNIX, _) => self.route_unix(sockets, address)?,
                    (libc::AF_INET | libc::AF_INET6, Some(loopback)) => {
                        let real;
                        (real, greeting) = loopback.route(&socket, &address, self.refusals)?;
                        (real, None)
                    }
                    _ => (address, None),
                };
                sockets.connect(socket, address, target, greeting)
            }
            SocketCall::Listen { fd, backlog } => match self.noted(sockets, fd)? {
                Noted { copy: Some(socket), name, .. } => {
                    // The kernel would choose a port on every address.
                    if name.is_none() && sockets.loopback.is_some() && socket.is_internet() {
                        self.bind(sockets, &socket, loopback::any_address(socket.family))?;
                    }
                    listen(&socket.fd, backlog)?;
                    sockets.update(&socket, |it| (it.copy, it.is_listening) = (None, true));
                    Ok(DONE)
                }
                Noted { is_listening: true, .. } => Ok(DONE),
                _ => Err(Errno::INVAL),
            },
            SocketCall::Name { fd, address, length } => {
                let Some(name) = self.noted(sockets, fd)?.name else { return Ok(Answer::Pass) };
                let room = self.caller.read(length, 4)?.try_into().map(u32::from_ne_bytes);
                let shown = name.len().min(room.unwrap_or_default() as usize);
                self.caller.write(address, &name[..shown])?;
                let whole = u32::try_from(name.len()).unwrap_or_default();
                self.caller.write(length, &whole.to_ne_bytes()).map(|()| DONE)
            }
        }
    }

    fn create_socket(
        &self,
        sockets: &Sockets,
        family: i32,
        flags: i32,
        protocol: i32,
    ) -> Result<Answer> {
        let (kind, is_internet) =
            (flags & KIND_MASK, matches!(family, libc::AF_INET | libc::AF_INET6));
        if family == libc::AF_UNIX {
            sockets.unix.check_kind(kind)?;
        }
        let fd = socket_with(
            AddressFamily::from_raw(family.try_into().map_err(|_| Errno::AFNOSUPPORT)?),
            SocketType::from_raw(kind.cast_unsigned()),
            SocketFlags::from_bits_retain((flags & !KIND_MASK).cast_unsigned())
                | SocketFlags::CLOEXEC,
            protocol.cast_unsigned().try_into().ok().map(Protocol::from_raw),
        )?;
        let socket = Arc::new(Socket { inode: fstat(&fd)?.st_ino, fd, family, kind });
        if is_internet && sockets.loopback.is_some() {
            loopback::confine(&socket, protocol)?;
        }
        let is_full = |table: &Table| table.sockets.len() >= FIRST_SWEEP + table.left_by_last_sweep;
        if is_full(&lock(&sockets.table)) {
            sockets.close_abandoned(&self.broker.processes);
        }
        let noted = Noted { copy: Some(Arc::clone(&socket)), ..Noted::default() };
        lock(&sockets.table).sockets.insert(socket.inode, noted);
        Ok(Answer::Descriptor(Box::new(Lent(socket)), flags & libc::SOCK_CLOEXEC != 0))
    }

    fn bind(&self, sockets: &Sockets, socket: &Socket, address: Vec<u8>) -> Result<()> {
        let free_ports = || sockets.close_abandoned(&self.broker.processes);
        let name = match (socket.family, &sockets.loopback) {
            (libc::AF_UNIX, _) => self.bind_unix(sockets, socket, address)?,
            (libc::AF_INET | libc::AF_INET6, Some(loopback)) => {
                Some(loopback.bind(socket, address, free_ports)?)
            }
            _ => bind_or_free(socket, &address, free_ports).map(|()| None)?,
        };
        sockets.update(socket, |it| it.name = name);
        if socket.family == libc::AF_NETLINK {
            sockets.let_go(socket);
        }
        Ok(())
    }

    /// Nothing is noted of a socket that is connected, or that the broker did not make.
    fn noted(&self, sockets: &Sockets, fd: i32) -> Result<Noted> {
        let file = Handle::new(self.caller.descriptor(fd.max(-1))?)?;
        if file.kind() != FileType::Socket {
            return Err(Errno::NOTSOCK);
        }
        Ok(lock(&sockets.table).sockets.get(&file.status.stx_ino).cloned().unwrap_or_default())
    }

    fn read_address(&self, address: u64, length: i32) -> Result<Vec<u8>> {
        let length = usize::try_from(length).ok().filter(|it| (2..=MAX_ADDRESS_BYTES).contains(it));
        self.caller.read(address, length.ok_or(Errno::INVAL)?)
    }
}

impl Socket {
    fn is_internet(&self) -> bool {
        matches!(self.family, libc::AF_INET | libc::AF_INET6)
    }
}

/// Keeps a new socket from a sweep until the command has it.
struct Lent(Arc<Socket>);

impl AsFd for Lent {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.fd.as_fd()
    }
}

/// A program often finds a free port by binding it and letting go, which the broker's copy does not.
fn bind_or_free(socket: &Socket, address: &[u8], free_ports: impl FnOnce()) -> Result<()> {
    kernel::bind(socket.fd.as_fd(), address).or_else(|error| {
        if error != Errno::ADDRINUSE {
            return Err(error);
        }
        free_ports();
        kernel::bind(socket.fd.as_fd(), address)
    })
}
