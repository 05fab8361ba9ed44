//! Opens a file for a command, and hands it the descriptor.

use std::{
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::{
    fs::{
        FileType, Mode, OFlags, PROC_SUPER_MAGIC, fcntl_getfl, fcntl_setfl, fstatfs, major, minor,
        open, openat,
    },
    io::{Errno, Result},
    pipe::{PipeFlags, SpliceFlags, pipe_with, tee},
    process::geteuid,
};
use toolpen_policy::{Access, git::read_small_from};

use super::{
    Effect,
    calls::PathArgument,
    handle::Handle,
    judge::{View, Write},
    lock,
    resolve::{Entry, is_in_a_process},
    serve::{Answer, Request},
};
use crate::root::{Node, gives_devices};

/// The major number of `/dev/tty` and `/dev/ptmx`, and their minor ones.
const TERMINAL_DEVICES: u32 = 5;
const CONTROLLING_TERMINAL: u32 = 0;
const NEW_TERMINAL: u32 = 2;
const PSEUDO_TERMINALS: u32 = 136;
/// How often to look again when another process takes a name just before the broker does.
const CREATE_ATTEMPTS: usize = 16;

impl Request<'_> {
    pub(super) fn open(&self, path: PathArgument, flags: OFlags, mode: u32) -> Result<Answer> {
        if flags.contains(OFlags::PATH) {
            return self.open_handle(path, flags);
        } else if flags.contains(OFlags::TMPFILE) {
            return self.open_unnamed(path, flags, mode);
        } else if !flags.contains(OFlags::CREATE) {
            let access = if writes(flags) { Access::Write } else { Access::Read };
            return self.open_existing(self.resolve(path, access)?, flags);
        } else if flags.contains(OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        }
        for _ in 0..CREATE_ATTEMPTS {
            let names = lock(&self.broker.names);
            let entry = self.resolve(path, Access::Write)?;
            if entry.ends_in_slash {
                return Err(Errno::ISDIR);
            } else if entry.file.is_some() && flags.contains(OFlags::EXCL) {
                return Err(Errno::EXIST);
            } else if entry.is(FileType::Directory) {
                return Err(Errno::ISDIR);
            } else if entry.file.is_some() {
                drop(names);
                return self.open_existing(entry, flags);
            }
            match self.create(&entry, flags, mode) {
                Err(Errno::EXIST) => {}
                created => return created,
            }
        }
        Err(Errno::EXIST)
    }

    fn create(&self, entry: &Entry, flags: OFlags, mode: u32) -> Result<Answer> {
        self.check_write(entry, Write::Create { is_folder: false })?;
        let (folder, name) = entry.slot(Errno::NOENT)?;
        let own_flags = flags | OFlags::EXCL | OFlags::NOCTTY | OFlags::CLOEXEC;
        let make = |mode| Handle::new(openat(folder, name, own_flags, mode)?);
        let file = self.with_umask(mode, make)?;
        self.broker.claim(entry, &file);
        Ok(descriptor(file.into(), flags))
    }

    fn open_unnamed(&self, path: PathArgument, flags: OFlags, mode: u32) -> Result<Answer> {
        let _names = lock(&self.broker.names);
        let entry = self.resolve(path, Access::Write)?;
        let folder = entry.existing()?;
        self.check_write(&entry, Write::Content)?;
        let make = |mode| Handle::new(openat(folder, ".", flags | OFlags::CLOEXEC, mode)?);
        let file = self.with_umask(mode, make)?;
        if let Some(storage) = &self.broker.storage {
            storage.temporary.release(&entry.path, &file);
        }
        Ok(descriptor(file.into(), flags))
    }

    /// Makes a file with `mode` less the caller's umask. The kernel applies the worker's.
    pub(super) fn with_umask(
        &self,
        mode: u32,
        make: impl FnOnce(Mode) -> Result<Handle>,
    ) -> Result<Handle> {
        let umask = self.caller.status()?.umask()?;
        if umask == self.broker.umask {
            return make(Mode::from_raw_mode(mode));
        }
        let file = make(Mode::from_raw_mode(mode & !umask))?;
        let (got, wanted) = (u32::from(file.status.stx_mode) & 0o7777, mode & !umask & 0o777);
        if got & 0o777 != wanted {
            // Some filesystems have no modes.
            let _ = file.set_mode(got & !0o777 | wanted);
        }
        Ok(file)
    }

    /// The kernel cannot pass on a descriptor that reads nothing. Each use of one is judged anew.
    fn open_handle(&self, path: PathArgument, flags: OFlags) -> Result<Answer> {
        let entry = self.resolve(path, Access::Read)?;
        self.view(&entry)?;
        if entry.file.is_none() {
            Err(self.missing(&entry, Access::Read))
        } else if entry.is_detoured
            && !entry.is_top_of_mirror
            && (entry.is(FileType::Directory) || entry.is(FileType::RegularFile))
        {
            self.open_existing(entry, flags & (OFlags::DIRECTORY | OFlags::CLOEXEC))
        } else {
            Ok(Answer::Pass)
        }
    }

    fn open_existing(&self, mut entry: Entry, flags: OFlags) -> Result<Answer> {
        let access = if writes(flags) { Access::Write } else { Access::Read };
        let is_own_stream = |(stream, is_writable): &(_, bool)| {
            let is_that_file = entry.file.as_ref().is_some_and(|file| file.identity() == *stream);
            entry.is_by_descriptor && is_that_file && (*is_writable || access == Access::Read)
        };
        // What the user gave `run` as a standard stream can be opened again, wherever it lies.
        let is_own_stream = self.broker.streams.iter().any(is_own_stream);
        let view = if is_own_stream { View::Real } else { self.view(&entry)? };
        if entry.file.is_none() {
            return Err(self.missing(&entry, access));
        }
        entry.existing()?;
        if flags.contains(OFlags::DIRECTORY) && !entry.is(FileType::Directory) {
            return Err(Errno::NOTDIR);
        } else if entry.is_top_of_mirror {
            // Or `rm -r /tmp/*` would go on from the scratch into the workspace.
            return Err(Errno::ACCESS);
        } else if access == Access::Write && entry.is(FileType::Directory) {
            return Err(Errno::ISDIR);
        } else if access == Access::Write && !is_own_stream {
            self.make_writable(&mut entry, Write::Content)?;
        }
        let own_flags = flags - (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW);
        let file = entry.existing()?;
        let opened = match (view, file.kind()) {
            (View::Closed, _) => Err(self.refuse(&entry, access, Errno::ACCESS)),
            (View::StandIn(stand_in), _) => {
                if !(self.broker.policy.may_show_part_of(&entry.path) && shows_a_part(&stand_in)) {
                    self.record(&entry, access, Effect::StandIn);
                }
                stand_in.open(own_flags)
            }
            (_, FileType::Symlink) => Err(Errno::LOOP),
            (_, FileType::Fifo) if entry.path.is_absolute() => return open_fifo(file, own_flags),
            (_, FileType::CharacterDevice | FileType::BlockDevice) if !is_own_stream => {
                self.open_device(&entry, own_flags)
            }
            _ if is_closed_in_proc(&entry.path, file) => Err(Errno::ACCESS),
            _ => self.broker.fill_if_cached(&entry).and_then(|()| file.open(own_flags)),
        };
        Ok(descriptor(opened?, flags))
    }

    fn open_device(&self, entry: &Entry, flags: OFlags) -> Result<OwnedFd> {
        let (device, storage) = (entry.existing()?, self.broker.storage.as_ref());
        let is_given = match self.broker.layout.mount_of(&entry.path).1 {
            Node::Grant { source, kind, .. } => gives_devices(source, *kind),
            node => *node == Node::Terminals,
        };
        match (device.status.stx_rdev_major, device.status.stx_rdev_minor, storage) {
            (.., Some(_)) if !is_given => Err(Errno::ACCESS),
            (TERMINAL_DEVICES, CONTROLLING_TERMINAL, _) => {
                self.open_callers_terminal(device, flags)
            }
            // The one in `/dev/pts` is usually closed to everyone.
            (TERMINAL_DEVICES, NEW_TERMINAL, Some(storage)) => {
                let flags = flags | OFlags::NOCTTY | OFlags::CLOEXEC;
                let controller = open("/dev/ptmx", flags, Mode::empty())?;
                storage.terminals.claim(controller.as_fd()).map(|()| controller)
            }
            _ => device.open(flags),
        }
    }

    fn open_callers_terminal(&self, dev_tty: &Handle, flags: OFlags) -> Result<OwnedFd> {
        let processes = &self.broker.processes;
        let terminal = self.caller.terminal()?;
        if terminal != 0 && terminal == processes.terminal_of(processes.own_entry)? {
            dev_tty.open(flags)
        } else if major(terminal) == PSEUDO_TERMINALS {
            let path = format!("/dev/pts/{}", minor(terminal)).into_bytes();
            let entry = self.follow(libc::AT_FDCWD, path, false, Access::Write)?;
            entry.file.ok_or(Errno::NXIO)?.open(flags)
        } else {
            Err(Errno::NXIO)
        }
    }
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

/// More than the stand-in's own line is what the policy means to show.
fn shows_a_part(stand_in: &Handle) -> bool {
    let content = stand_in.open(OFlags::RDONLY).map(|file| read_small_from(file.into()));
    matches!(content, Ok(Ok(text)) if text.trim_ascii_end().contains(&b'\n'))
}

fn descriptor(file: OwnedFd, flags: OFlags) -> Answer {
    Answer::Descriptor(Box::new(file), flags.contains(OFlags::CLOEXEC))
}

/// Root owns the kernel's own entries. And a second `/proc`, inside a grant, would show the worker.
fn is_closed_in_proc(path: &Path, file: &Handle) -> bool {
    if path.starts_with("/proc") {
        return file.status.stx_mode & 0o004 == 0 && !is_in_a_process(path) && geteuid().is_root();
    }
    file.status.stx_size == 0 && fstatfs(file).is_ok_and(|it| it.f_type == PROC_SUPER_MAGIC)
}

/// Opening one end waits for the other.
fn open_fifo(fifo: &Handle, flags: OFlags) -> Result<Answer> {
    if flags.intersects(OFlags::NONBLOCK | OFlags::RDWR) {
        return Ok(descriptor(fifo.open(flags)?, flags));
    }
    let (fifo, mut end) = (fifo.renewed()?, None);
    Ok(Answer::Later(Box::new(move || {
        let opened = match end.take().map_or_else(|| fifo.open(flags | OFlags::NONBLOCK), Ok) {
            Err(Errno::NXIO) => return Ok(None),
            opened => opened?,
        };
        if !flags.contains(OFlags::WRONLY) && !has_met_a_writer(&opened)? {
            end = Some(opened);
            return Ok(None);
        }
        fcntl_setfl(&opened, fcntl_getfl(&opened)? - OFlags::NONBLOCK)?;
        Ok(Some(descriptor(opened, flags)))
    })))
}

/// `tee` tells an empty pipe that has a writer from one that has none, and consumes nothing.
fn has_met_a_writer(reader: &OwnedFd) -> Result<bool> {
    let (_unread, sink) = pipe_with(PipeFlags::CLOEXEC)?;
    let mut events = [PollFd::new(reader.as_fd(), PollFlags::POLLIN)];
    Ok(tee(reader, sink, 1, SpliceFlags::NONBLOCK) != Ok(0)
        || poll(&mut events, PollTimeout::ZERO) == Ok(1))
}
