//! Seccomp's user notification, and the other raw calls that the broker makes.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use libc::c_long;
use rustix::io::{Errno, Result};
use seccompiler::sock_filter;

use crate::gate;

/// Wakes the other side on the same processor, which saves a third of each round trip.
const SYNC_WAKE_UP: libc::c_ulong = 1;

fn check(status: c_long) -> Result<c_long> {
    if status < 0 {
        Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw()))
    } else {
        Ok(status)
    }
}

/// Puts the calling thread, and all that it starts, under `program`. Async-signal-safe.
pub(super) fn install_filter(program: &[sock_filter], flags: libc::c_ulong) -> Result<c_long> {
    let len = program.len().try_into().map_err(|_| Errno::INVAL)?;
    let filter = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads `len` instructions, whose layout is `libc::sock_filter`'s.
    check(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const filter) })
}

/// A system call that waits for the broker's answer.
#[derive(Clone, Copy)]
pub(super) struct Notification {
    pub id: u64,
    pub thread: i32,
    pub number: c_long,
    pub arguments: [u64; 6],
}

/// Where the calls of one command arrive. Once it is closed, they all fail.
pub(super) struct Listener(OwnedFd);

impl Listener {
    /// Installs `program`, whose notifications then arrive here. Async-signal-safe.
    pub(super) fn install(program: &[sock_filter]) -> Result<Self> {
        // Without the second flag a signal would cancel a call that the broker has already made.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let fd = install_filter(program, flags)?.try_into().map_err(|_| Errno::BADF)?;
        // SAFETY: the call has just made this descriptor, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Async-signal-safe.
    pub(super) fn send_over(self, socket: BorrowedFd) -> io::Result<()> {
        gate::send(socket, Some(self.0.as_fd()))
    }

    /// `None` if the command failed before it had a filter.
    pub(super) fn receive_over(socket: OwnedFd) -> Option<Self> {
        let fd = gate::receive(socket.as_fd()).ok()??;
        // SAFETY: this request takes a number, not a pointer. It fails before Linux 6.6, harmlessly.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Some(Self(fd))
    }

    /// Fails if the caller was interrupted before its call was taken.
    pub(super) fn receive(&self) -> Result<Notification> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut received = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request fills one `seccomp_notif`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut received) }?;
        let libc::seccomp_notif { id, pid, data, .. } = received;
        Ok(Notification {
            id,
            thread: pid.cast_signed(),
            number: data.nr.into(),
            arguments: data.args,
        })
    }

    /// Fails once the caller is dead, when its pid may have become another process's.
    pub(super) fn check_waiting(&self, mut id: u64) -> Result<()> {
        // SAFETY: this request reads one `u64`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }
    }

    /// Ends the call with a value or an error.
    pub(super) fn finish(&self, id: u64, outcome: Result<i64>) {
        let (val, error) = outcome.map_or_else(|error| (0, -error.raw_os_error()), |val| (val, 0));
        self.respond(libc::seccomp_notif_resp { id, val, error, flags: 0 });
    }

    /// Lets the kernel make the call, with whatever its arguments point to by then.
    pub(super) fn let_pass(&self, id: u64) {
        #[expect(clippy::cast_possible_truncation, reason = "the flag is 1")]
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.respond(libc::seccomp_notif_resp { id, val: 0, error: 0, flags });
    }

    /// Ends the call with a copy of `file` as its value.
    pub(super) fn finish_with(&self, id: u64, file: BorrowedFd, close_on_exec: bool) -> Result<()> {
        #[expect(clippy::cast_possible_truncation, reason = "the flag is 2")]
        let mut added = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut added) }
    }

    fn respond(&self, mut response: libc::seccomp_notif_resp) {
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller is dead.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// # Safety
    ///
    /// `T` must be the type that `code` reads or fills.
    unsafe fn request<T>(&self, code: libc::Ioctl, argument: &mut T) -> Result<()> {
        let argument = std::ptr::from_mut(argument);
        // SAFETY: the pointer comes from a live, exclusive reference to the type that `code` takes.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), code, argument) }.into()).map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The records that describe a file, in the kernel's own layout.
#[derive(Clone, Copy)]
pub(super) enum Record {
    Stat,
    Statx { mask: u32 },
    Statfs,
}

pub(super) fn describe(file: BorrowedFd, record: Record) -> Result<Vec<u8>> {
    let (fd, mut bytes) = (file.as_raw_fd(), vec![0u8; 256]);
    let (buffer, empty) = (bytes.as_mut_ptr(), c"".as_ptr());
    let (status, size) = match record {
        Record::Stat => {
            // SAFETY: the kernel fills one `stat`, which is smaller than the buffer.
            (unsafe { libc::syscall(libc::SYS_fstat, fd, buffer) }, size_of::<libc::stat>())
        }
        Record::Statx { mask } => (
            // SAFETY: the kernel reads the empty path, and fills one `statx`, of 256 bytes.
            unsafe { libc::syscall(libc::SYS_statx, fd, empty, libc::AT_EMPTY_PATH, mask, buffer) },
            256,
        ),
        Record::Statfs => {
            // SAFETY: the kernel fills one `statfs`, which is smaller than the buffer.
            (unsafe { libc::syscall(libc::SYS_fstatfs, fd, buffer) }, size_of::<libc::statfs>())
        }
    };
    check(status)?;
    bytes.truncate(size);
    Ok(bytes)
}

/// `bind`, with an address just as a command gave it.
pub(super) fn bind(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    let (fd, start) = (socket.as_raw_fd(), address.as_ptr());
    // SAFETY: the kernel only reads the bytes of `address`.
    check(unsafe { libc::syscall(libc::SYS_bind, fd, start, address.len()) }).map(drop)
}

/// `connect`, with an address just as a command gave it.
pub(super) fn connect(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    let (fd, start) = (socket.as_raw_fd(), address.as_ptr());
    // SAFETY: the kernel only reads the bytes of `address`.
    check(unsafe { libc::syscall(libc::SYS_connect, fd, start, address.len()) }).map(drop)
}
