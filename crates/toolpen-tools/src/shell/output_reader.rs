//! Our end of the pipe or terminal to which a program prints, and waiting on descriptors.

use std::{
    fs::File,
    io::{self, PipeWriter, Read, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use super::pty;

/// More than a terminal can hold unread.
const PTY_BYTES: usize = 128 * 1024;

pub(super) struct OutputReader {
    /// Gone once every writer has closed it.
    file: Option<File>,
    pub is_pty: bool,
}

impl OutputReader {
    pub(super) fn pipe() -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self { file: Some(OwnedFd::from(reader).into()), is_pty: false }, writer))
    }

    pub(super) fn pty(master: File) -> Self {
        Self { file: Some(master), is_pty: true }
    }

    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }

    /// What is there now and no more, so that an endless writer cannot keep us here.
    pub(super) fn read_waiting(&self) -> Vec<u8> {
        let Some(mut file) = self.file.as_ref() else { return Vec::new() };
        if self.is_pty {
            // A terminal does not count what is still on its way. An error just marks the end.
            let mut bytes = Vec::new();
            let _ = file.take(PTY_BYTES as u64).read_to_end(&mut bytes);
            return bytes;
        }
        let waiting = rustix::io::ioctl_fionread(file).unwrap_or(0);
        let mut bytes = vec![0; usize::try_from(waiting).unwrap_or(0)];
        let count = if bytes.is_empty() { 0 } else { file.read(&mut bytes).unwrap_or(0) };
        bytes.truncate(count);
        bytes
    }

    /// Reads after a poll has found it ready, and notices its end.
    pub(super) fn read_ready(&mut self) -> Vec<u8> {
        let bytes = self.read_waiting();
        if bytes.is_empty() && (!self.is_pty || self.fd().is_some_and(is_hung_up)) {
            self.file = None;
        }
        bytes
    }

    pub(super) fn type_end_of_file(&self) {
        if let Some(mut terminal) = self.file.as_ref().filter(|_| self.is_pty) {
            let _ = terminal.write(&[pty::END_OF_FILE]);
        }
    }

    /// Drops all further output. Closing instead would kill the writers with `SIGPIPE`.
    pub(super) fn discard(mut self) {
        if self.fd().is_some_and(|fd| !is_hung_up(fd)) {
            let _ = thread::Builder::new().name("drain".into()).spawn(move || {
                while self.fd().is_some_and(|fd| readable([fd], None).is_ok()) {
                    self.read_ready();
                }
            });
        }
    }
}

/// Waits for any of `fds`, and tells of each whether a read would return at once.
pub(crate) fn readable<'a>(
    fds: impl IntoIterator<Item = BorrowedFd<'a>>,
    time: Option<Duration>,
) -> io::Result<Vec<bool>> {
    ready(fds.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect(), time)
}

pub(super) fn ready(mut polled: Vec<PollFd>, time: Option<Duration>) -> io::Result<Vec<bool>> {
    let timeout = time.map_or(PollTimeout::NONE, |time| {
        PollTimeout::try_from(time.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
    });
    match poll(&mut polled, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(polled.iter().map(|fd| fd.any() != Some(false)).collect()),
        Err(errno) => Err(errno.into()),
    }
}

pub(super) fn is_hung_up(fd: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
}
