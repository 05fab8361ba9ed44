//! What `/proc` says of a process, and which processes are the session's commands.

use std::{
    collections::HashSet,
    fs::File,
    io::Read,
    os::fd::{AsFd, AsRawFd, OwnedFd},
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, open, openat, readlinkat, statat},
    io::{Errno, Result},
    process::{Pid, PidfdFlags, getpid, pidfd_open},
};

use crate::process::descendants;

/// Deeper than any real tree of processes.
const MAX_ANCESTORS: usize = 1024;

pub(super) struct Processes {
    pub proc: OwnedFd,
    /// The worker's name in `/proc`. It differs from its pid where that is an outer namespace's.
    pub own_entry: i32,
}

/// The lines of a thread's `status` file.
pub(super) struct Status(String);

impl Status {
    fn number(&self, key: &str, radix: u32) -> Result<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.and_then(|it| u64::from_str_radix(it.trim(), radix).ok()).ok_or(Errno::SRCH)
    }

    fn id(&self, key: &str) -> Result<i32> {
        self.number(key, 10)?.try_into().map_err(|_| Errno::SRCH)
    }

    pub(super) fn process(&self) -> Result<i32> {
        self.id("Tgid")
    }

    pub(super) fn umask(&self) -> Result<u32> {
        self.number("Umask", 8)?.try_into().map_err(|_| Errno::SRCH)
    }

    /// Whether a signal waits that only this thread can take, and whether one waits for any thread.
    pub(super) fn pending_signals(&self) -> Result<(bool, bool)> {
        let unblocked = !self.number("SigBlk", 16)?;
        let own = self.number("SigPnd", 16)? & unblocked != 0;
        let shared = self.number("ShdPnd", 16)? & unblocked != 0;
        Ok((own || (shared && self.id("Threads")? == 1), shared))
    }
}

impl Processes {
    pub(super) fn open() -> Result<Self> {
        let proc = open("/proc", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let own_entry = readlinkat(&proc, "self", [])?.to_str().ok().and_then(|it| it.parse().ok());
        Ok(Self { proc, own_entry: own_entry.ok_or(Errno::SRCH)? })
    }

    /// The name in `/proc` of a thread of this pid namespace.
    pub(super) fn entry_of(&self, thread: i32) -> Result<i32> {
        static OWN_PID: std::sync::LazyLock<i32> =
            std::sync::LazyLock::new(|| getpid().as_raw_pid());
        if self.own_entry == *OWN_PID {
            return Ok(thread);
        }
        let pid = Pid::from_raw(thread).ok_or(Errno::SRCH)?;
        // PIDFD_THREAD, from Linux 6.9.
        let of_thread = PidfdFlags::from_bits_retain(libc::O_EXCL.cast_unsigned());
        let handle =
            pidfd_open(pid, PidfdFlags::empty()).or_else(|_| pidfd_open(pid, of_thread))?;
        Status(read(&self.proc, &format!("self/fdinfo/{}", handle.as_raw_fd()))?).id("Pid")
    }

    pub(super) fn status(&self, entry: i32) -> Result<Status> {
        read(&self.proc, &format!("{entry}/status")).map(Status)
    }

    pub(super) fn terminal_of(&self, entry: i32) -> Result<u64> {
        let stat = read(&self.proc, &format!("{entry}/stat"))?;
        // The name comes before the fields, and may hold parentheses.
        let mut fields = stat.rsplit(')').next().unwrap_or_default().split_ascii_whitespace();
        fields.nth(4).and_then(|it| it.parse().ok()).ok_or(Errno::SRCH)
    }

    /// Whether `folder`, in `/proc`, is that of a process below the worker. The worker's own is
    /// not: the kernel would let the broker open all that is in it.
    pub(super) fn is_command(&self, folder: impl AsFd) -> bool {
        let mut status = read(folder, "status").map(Status);
        for _ in 0..MAX_ANCESTORS {
            match status.and_then(|status| status.id("PPid")) {
                Ok(parent) if parent == self.own_entry => return true,
                Ok(parent @ 1..) => status = self.status(parent),
                _ => break,
            }
        }
        false
    }

    /// Fails with EPERM unless `pid` is that of a process below the worker.
    pub(super) fn check_is_command(&self, pid: i32) -> Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |entry: i32| openat(&self.proc, entry.to_string(), flags, Mode::empty());
        let is_command = self.entry_of(pid).and_then(open).is_ok_and(|it| self.is_command(it));
        if is_command { Ok(()) } else { Err(Errno::PERM) }
    }

    /// The inodes of the sockets that commands have open.
    pub(super) fn open_sockets(&self) -> HashSet<u64> {
        let mut inodes = HashSet::new();
        for process in descendants(nix::unistd::getpid()) {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let folder = openat(&self.proc, format!("{}/fd", process.entry), flags, Mode::empty());
            let Ok(folder) = folder else { continue };
            for entry in Dir::read_from(&folder).into_iter().flatten().flatten() {
                let status = statat(&folder, entry.file_name(), AtFlags::empty());
                let socket = status.ok().filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFSOCK);
                inodes.extend(socket.map(|it| it.st_ino));
            }
        }
        inodes
    }
}

fn read(folder: impl AsFd, name: &str) -> Result<String> {
    let file = File::from(openat(folder, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?);
    let mut bytes = Vec::with_capacity(2048);
    // `take` spares the calls that would ask for the file's size.
    file.take(u64::MAX).read_to_end(&mut bytes).map_err(|_| Errno::SRCH)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
