//! Answers the calls that only look at a path, enter it, or run it.
//!
//! Where the kernel would give the right answer, it makes the call. A thread that swaps the path
//! meanwhile learns a file's metadata or runs a program that Landlock allows, and reads nothing.

use std::os::fd::AsFd;

use rustix::{
    fs::{Access as Rights, AtFlags, FileType, Mode, OFlags, accessat, openat},
    io::{Errno, Result},
};
use toolpen_policy::Access;

use super::{
    Refused,
    calls::{Lookup, PathArgument},
    handle::Handle,
    judge::{View, Write},
    kernel::describe,
    resolve::Entry,
    serve::{Answer, DONE, Request},
};

impl Request<'_> {
    pub(super) fn look(&self, path: PathArgument, lookup: Lookup) -> Result<Answer> {
        let entry = match self.resolve(path, Access::Read) {
            // The caller's memory is closed, as it is before `run`'s program starts.
            Err(Errno::PERM) => return Ok(Answer::Pass),
            entry => entry?,
        };
        let view = self.view(&entry)?;
        if entry.file.is_none() {
            return Err(self.missing(&entry, Access::Read));
        }
        let (file, is_emulated) = match &view {
            View::StandIn(stand_in) => (stand_in, true),
            _ => (entry.existing()?, entry.is_detoured),
        };
        let is_closed = matches!(view, View::Closed);
        match lookup {
            Lookup::Access { mode } => self.access(&entry, file, mode, is_closed),
            Lookup::Enter | Lookup::Execute | Lookup::Watch if is_closed => {
                Err(self.refuse(&entry, Access::Read, Errno::ACCESS))
            }
            Lookup::Execute if !matches!(view, View::Real) => {
                Err(self.refuse(&entry, Access::Read, Errno::ACCESS))
            }
            Lookup::ReadLink { .. } if is_closed => Err(Errno::INVAL),
            Lookup::Enter | Lookup::Execute if entry.is_mirrored => {
                self.pass_if_reachable(path, entry)
            }
            Lookup::Attribute if entry.is_mirrored || !matches!(view, View::Real) => {
                Err(Errno::NODATA)
            }
            Lookup::AttributeNames if entry.is_mirrored || !matches!(view, View::Real) => Ok(DONE),
            Lookup::Describe { record, buffer } if is_emulated => {
                self.caller.write(buffer, &describe(file.as_fd(), record)?).map(|()| DONE)
            }
            Lookup::ReadLink { buffer, size } if is_emulated => {
                let size = usize::try_from(size).ok().filter(|size| *size > 0);
                let size = size.filter(|_| file.kind() == FileType::Symlink).ok_or(Errno::INVAL)?;
                let mut target = file.link_target()?;
                target.truncate(size);
                self.caller.write(buffer, &target)?;
                Ok(Answer::Value(target.len().try_into().unwrap_or_default()))
            }
            _ => Ok(Answer::Pass),
        }
    }

    fn access(&self, entry: &Entry, file: &Handle, mode: u32, is_closed: bool) -> Result<Answer> {
        let rights = Rights::from_bits_retain(mode);
        if rights.contains(Rights::WRITE_OK) {
            self.check_write(entry, Write::Content)?;
        } else if is_closed && mode != 0 {
            return Err(self.refuse(entry, Access::Read, Errno::ACCESS));
        }
        // Landlock has no say in `access`, and it alone closes root's files in `/etc`.
        let is_private = file.kind() == FileType::RegularFile && file.status.stx_mode & 0o004 == 0;
        if rights.contains(Rights::READ_OK) && is_private {
            file.open(OFlags::RDONLY)?;
        }
        let (folder, name) = file.address()?;
        accessat(folder, name, rights, AtFlags::empty()).map(|()| DONE)
    }

    /// These calls cannot be made on a command's behalf, so the kernel must find its own way.
    fn pass_if_reachable(&self, path: PathArgument, mut entry: Entry) -> Result<Answer> {
        let start = self.caller.descriptor(path.folder)?;
        let reached = match entry.given.as_os_str().is_empty() {
            true => Handle::new(start),
            false => openat(start, &entry.given, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
                .and_then(Handle::new),
        };
        let is_reached = |file: Option<&Handle>| {
            file.zip(reached.as_ref().ok())
                .is_some_and(|(one, other)| one.identity() == other.identity())
        };
        if is_reached(entry.placeholder.as_ref()) {
            self.broker.copy_from_cache(&mut entry)?;
        }
        // From the host's folder of the same path, every later call is led to the mirror's.
        let is_twin =
            reached.as_ref().is_ok_and(|it| it.real_path().is_ok_and(|it| it == entry.path));
        if is_reached(entry.file.as_ref()) || (entry.is(FileType::Directory) && is_twin) {
            return Ok(Answer::Pass);
        }
        let real_path = self.broker.mirror().map(|it| it.path_of(&entry.path)).unwrap_or_default();
        self.refusals.add(Refused::OnlyMirrored { path: entry.path, real_path });
        Err(Errno::NOENT)
    }
}
