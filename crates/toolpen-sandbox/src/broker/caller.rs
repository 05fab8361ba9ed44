//! The thread whose call is being answered: its memory, its descriptors and its state.
//!
//! Each is copied once, and counts only if the caller still waits afterwards, since a dead
//! caller's pid may have become another process's.

use std::{
    fs::File,
    io::{IoSlice, IoSliceMut},
    os::{fd::OwnedFd, unix::fs::FileExt},
    sync::Arc,
};

use nix::{
    sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev},
    unistd::Pid,
};
use rustix::{
    fs::{Mode, OFlags},
    io::{Errno, Result},
};

use super::{
    kernel::{Listener, Notification},
    processes::{Processes, Status},
};

const PATH_MAX: usize = 4096;
/// Most paths are shorter, and no page is.
const FIRST_READ: usize = 256;

#[derive(Clone)]
pub(super) struct Caller {
    listener: Arc<Listener>,
    processes: &'static Processes,
    pub id: u64,
    thread: i32,
    /// The thread's name in `/proc`.
    pub entry: i32,
}

impl Caller {
    pub(super) fn new(
        listener: &Arc<Listener>,
        processes: &'static Processes,
        &Notification { id, thread, .. }: &Notification,
    ) -> Result<Self> {
        let entry = processes.entry_of(thread)?;
        Ok(Self { listener: Arc::clone(listener), processes, id, thread, entry })
    }

    pub(super) fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if length > 0 && self.read_into(address, &mut bytes)? < length {
            return Err(Errno::FAULT);
        }
        Ok(bytes)
    }

    /// A string of C, without its NUL. EPERM means that the caller's memory is closed to the broker.
    pub(super) fn read_text(&self, address: u64) -> Result<Vec<u8>> {
        for length in [FIRST_READ, PATH_MAX] {
            let mut bytes = vec![0; length];
            let read = self.read_into(address, &mut bytes)?;
            if let Some(end) = bytes[..read].iter().position(|byte| *byte == 0) {
                bytes.truncate(end);
                return Ok(bytes);
            } else if read < length {
                return Err(Errno::FAULT);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Stops short at memory that is not mapped.
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> Result<usize> {
        let base = usize::try_from(address).map_err(|_| Errno::FAULT)?;
        let (thread, remote) = (Pid::from_raw(self.thread), RemoteIoVec { base, len: bytes.len() });
        let read = process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], &[remote]);
        self.confirm(read.map_err(|error| Errno::from_raw_os_error(error as i32)))
    }

    /// By descriptor, so that the bytes can land in no other process.
    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        match self.open("mem", OFlags::WRONLY) {
            // The worker is not dumpable, so the files of its own threads belong to root.
            Err(Errno::ACCESS) if self.status()?.process()? == self.processes.own_entry => {
                write_to_the_worker(address, bytes)
            }
            memory => File::from(memory?).write_all_at(bytes, address).map_err(|_| Errno::FAULT),
        }
    }

    /// A handle on what the caller has open as `fd`, or on its working directory.
    pub(super) fn descriptor(&self, fd: i32) -> Result<OwnedFd> {
        match fd {
            libc::AT_FDCWD => self.open("cwd", OFlags::PATH),
            _ => self.open(&format!("fd/{fd}"), OFlags::PATH).map_err(|error| match error {
                Errno::NOENT => Errno::BADF,
                other => other,
            }),
        }
    }

    pub(super) fn status(&self) -> Result<Status> {
        self.confirm(self.processes.status(self.entry))
    }

    /// The device number of its controlling terminal, or 0.
    pub(super) fn terminal(&self) -> Result<u64> {
        self.confirm(self.processes.terminal_of(self.entry))
    }

    fn open(&self, name: &str, flags: OFlags) -> Result<OwnedFd> {
        let (path, flags) = (format!("{}/{name}", self.entry), flags | OFlags::CLOEXEC);
        self.confirm(rustix::fs::openat(&self.processes.proc, path, flags, Mode::empty()))
    }

    fn confirm<T>(&self, outcome: Result<T>) -> Result<T> {
        self.listener.check_waiting(self.id).map_err(|_| Errno::SRCH)?;
        outcome
    }
}

fn write_to_the_worker(address: u64, bytes: &[u8]) -> Result<()> {
    let base = usize::try_from(address).map_err(|_| Errno::FAULT)?;
    let remote = RemoteIoVec { base, len: bytes.len() };
    let written = process_vm_writev(Pid::this(), &[IoSlice::new(bytes)], &[remote]);
    if written == Ok(bytes.len()) { Ok(()) } else { Err(Errno::FAULT) }
}
