//! Changes a file's mode, owner, times, length or attributes for a command.

use nix::unistd::truncate;
use rustix::{
    fs::{
        AtFlags, FileType, Gid, Timespec, Timestamps, UTIME_NOW, Uid, XattrFlags, chownat,
        removexattr, setxattr, utimensat,
    },
    io::{Errno, Result},
};
use toolpen_policy::Access;

use super::{
    calls::{Change, PathArgument},
    judge::Write,
    serve::{Answer, DONE, Request},
};

const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;
const NANOSECONDS: i64 = 1_000_000_000;

impl Request<'_> {
    pub(super) fn change(&self, path: PathArgument, change: Change) -> Result<Answer> {
        if matches!(change, Change::Length(length) if length.cast_signed() < 0) {
            return Err(Errno::INVAL);
        }
        let mut entry = self.resolve(path, Access::Write)?;
        if entry.file.is_none() {
            return Err(self.missing(&entry, Access::Write));
        }
        entry.existing()?;
        self.make_writable(&mut entry, Write::Metadata)?;
        let file = entry.existing()?;
        match change {
            Change::Mode(_) if file.kind() == FileType::Symlink => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => file.set_mode(mode),
            Change::Owner(user, group) => {
                let user = (user != u32::MAX).then(|| Uid::from_raw(user));
                let group = (group != u32::MAX).then(|| Gid::from_raw(group));
                chownat(file, "", user, group, AtFlags::EMPTY_PATH)
            }
            Change::Times(address, unit) => {
                let (folder, name) = file.address()?;
                utimensat(folder, name, &self.read_times(address, unit)?, AtFlags::empty())
            }
            Change::Length(length) => match file.kind() {
                // Not `ftruncate`, which sets the time even if the length stays.
                FileType::RegularFile | FileType::Directory => {
                    truncate(&file.path_in_proc(), length.cast_signed())
                        .map_err(|errno| Errno::from_raw_os_error(errno as i32))
                }
                _ => Err(Errno::INVAL),
            },
            Change::SetAttribute { name, value, size, flags } => {
                let size = usize::try_from(size).ok().filter(|size| *size <= MAX_ATTRIBUTE_BYTES);
                let value = self.caller.read(value, size.ok_or(Errno::TOOBIG)?)?;
                let flags = XattrFlags::from_bits_retain(flags);
                setxattr(file.path_in_proc(), self.caller.read_text(name)?, &value, flags)
            }
            Change::RemoveAttribute { name } => {
                removexattr(file.path_in_proc(), self.caller.read_text(name)?)
            }
        }
        .map(|()| DONE)
    }

    /// `unit` is that of each time's fraction, in nanoseconds. The oldest call has no fractions.
    fn read_times(&self, address: u64, unit: Option<i64>) -> Result<Timestamps> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2];
        if address != 0 {
            let bytes = self.caller.read(address, if unit.is_some() { 32 } else { 16 })?;
            let mut numbers = bytes.as_chunks().0.iter().map(|number| i64::from_ne_bytes(*number));
            for time in &mut times {
                time.tv_sec = numbers.next().unwrap_or_default();
                time.tv_nsec = match unit.and_then(|unit| Some((unit, numbers.next()?))) {
                    None => 0,
                    // Only this form has values that mean "now" and "leave it".
                    Some((1, nanoseconds)) => nanoseconds,
                    Some((unit, fraction)) if (0..NANOSECONDS / unit).contains(&fraction) => {
                        fraction * unit
                    }
                    Some(_) => return Err(Errno::INVAL),
                };
            }
        }
        let [last_access, last_modification] = times;
        Ok(Timestamps { last_access, last_modification })
    }
}
