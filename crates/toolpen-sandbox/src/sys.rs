//! The few system calls of set-up that no crate wraps safely.

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::{
        signal::{SigHandler, Signal, signal},
        socket::{AddressFamily, SockFlag, SockType, socket},
    },
    unistd::ForkResult,
};

/// Forks, if this process has no other thread.
pub(crate) fn fork_alone() -> io::Result<ForkResult> {
    // A thread that has been joined is still there until the kernel has finished with it.
    let give_up = Instant::now() + Duration::from_secs(2);
    while !is_alone()? {
        if Instant::now() > give_up {
            return Err(io::Error::other("the process already has threads"));
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    // SAFETY: there is one thread, and it is here, so the child inherits no lock that is held.
    Ok(unsafe { nix::unistd::fork() }?)
}

/// The kernel accepts this flag, and does nothing, only when there is a single thread. Container
/// filters refuse the call whatever its flags, and then /proc has to tell.
fn is_alone() -> io::Result<bool> {
    match nix::sched::unshare(nix::sched::CloneFlags::CLONE_THREAD) {
        Ok(()) => Ok(true),
        Err(Errno::EINVAL) => Ok(false),
        Err(_) => Ok(std::fs::read_dir("/proc/self/task")?.count() == 1),
    }
}

/// Runs `work` in a child process, and waits for it. Only an error's number comes back.
///
/// # Safety
///
/// `work` must be async-signal-safe, since other threads may hold locks at the fork.
pub(crate) unsafe fn in_a_child(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    use nix::sys::wait::{WaitStatus, waitpid};
    // SAFETY: the child runs only `work`, which the caller vouches for, and then exits.
    let ForkResult::Parent { child } = (unsafe { nix::unistd::fork() })? else {
        let status = work().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0);
        // SAFETY: it ends the process at once, and runs none of the parent's handlers.
        unsafe { libc::_exit(status) }
    };
    loop {
        match waitpid(child, None) {
            Err(Errno::EINTR) => {}
            Ok(WaitStatus::Exited(_, errno @ 1..)) => {
                return Err(io::Error::from_raw_os_error(errno));
            }
            // The program may have its children reaped for it. The caller checks what was done.
            _ => return Ok(()),
        }
    }
}

/// Chooses whether the kernel reaps this process's children by itself.
pub(crate) fn reap_automatically(automatic: bool) -> io::Result<()> {
    let disposition = if automatic { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs code in this process.
    unsafe { signal(Signal::SIGCHLD, disposition) }?;
    Ok(())
}

/// Makes `fatal` do what it does to a program with no handler.
pub(crate) fn restore_default(fatal: Signal) {
    // SAFETY: the default disposition runs no code in this process.
    let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
}

/// Keeps the descriptors that toolpen inherited from reaching any program.
pub(crate) fn close_inherited_on_exec() -> io::Result<()> {
    // SAFETY: the call takes no pointers and closes nothing now, so every `OwnedFd` stays valid.
    let status =
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Ok(Errno::result(status).map(drop)?)
}

/// Sets and clears `MOUNT_ATTR_*` flags on a mount, and on those beneath it if `recursive`.
pub(crate) fn mount_setattr(
    mount: impl AsFd,
    set: u64,
    clear: u64,
    recursive: bool,
) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: set, attr_clr: clear, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_fd().as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the kernel only reads the empty path and `size` bytes of `attributes`, which both
    // outlive the call.
    let status = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const attributes, size)
    };
    Ok(Errno::result(status).map(drop)?)
}

/// Makes every other open of `file` wait until it is closed. Fails if another has it open now.
pub(crate) fn take_write_lease(file: impl AsFd) -> io::Result<()> {
    // SAFETY: the call takes no pointers. The SIGIO that a waiting open brings is blocked in the keeper.
    let status = unsafe { libc::fcntl(file.as_fd().as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) };
    Ok(Errno::result(status).map(drop)?)
}

/// Brings up `lo` in the current network namespace.
pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // A `struct ifreq`: 16 bytes of name, then a union that starts with the flags.
    let mut request = [0u8; size_of::<libc::ifreq>()];
    request[..2].copy_from_slice(b"lo");
    request[libc::IFNAMSIZ..][..2].copy_from_slice(&1u16.to_ne_bytes()); // IFF_UP
    // SAFETY: SIOCSIFFLAGS copies one `ifreq` from the pointer, and the buffer has that size.
    let status = unsafe {
        libc::syscall(libc::SYS_ioctl, socket.as_raw_fd(), libc::SIOCSIFFLAGS, request.as_ptr())
    };
    Ok(Errno::result(status).map(drop)?)
}

/// The Landlock ABI of the running kernel.
pub(crate) fn landlock_version() -> io::Result<u32> {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel requires a null pointer, reads nothing and opens nothing.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, VERSION)
    };
    u32::try_from(Errno::result(version)?).map_err(io::Error::other)
}
