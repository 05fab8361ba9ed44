//! Carries tool calls between `hermes_tools.py` and the worker, through a private folder.
//!
//! A caller picks a NAME, saves `NAME.request`, opens the pipe `NAME.done`, and writes NAME as a
//! line to the pipe `bell`. We save `NAME.answer`, and write a byte to `NAME.done`.
//!
//! Names reach children that inherit no descriptors, as those of multiprocessing's `spawn`, and
//! need no socket. Nothing here waits for a caller, so one that dies or stalls holds up no other.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::fd::AsFd,
    path::Path,
};

use rustix::fs::{Mode, OFlags, mkfifoat, openat};
use toolpen_protocol::Object;

use crate::{cancel::Cancel, shell::readable};

const BELL: &str = "bell";
const NAME_BYTES: usize = 16;
const MAX_REQUEST_BYTES: u64 = 16 << 20;
const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

pub(super) struct Mailbox {
    folder: File,
    bell: File,
    closed: Cancel,
}

impl Mailbox {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        fs::create_dir(path)?;
        let folder = File::open(path)?;
        mkfifoat(&folder, BELL, PRIVATE)?;
        // As a writer too, we see no end of file between callers.
        let bell = open(&folder, BELL, OFlags::RDWR)?;
        Ok(Self { folder, bell, closed: Cancel::new()? })
    }

    /// The name of each call as it comes, until [`Mailbox::close`]. Other lines are dropped.
    pub(super) fn arrivals(&self) -> impl Iterator<Item = String> {
        let mut bell = BufReader::new(self);
        let lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            let count = bell.by_ref().take(1024).read_until(b'\n', &mut line).ok()?;
            (count > 0).then_some(line)
        });
        lines.filter_map(|line| {
            let name = str::from_utf8(line.strip_suffix(b"\n")?).ok()?;
            let is_name = name.len() == NAME_BYTES && name.bytes().all(|it| it.is_ascii_hexdigit());
            is_name.then(|| name.to_owned())
        })
    }

    pub(super) fn close(&self) {
        self.closed.request();
    }

    pub(super) fn request(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = open(&self.folder, &format!("{name}.request"), OFlags::RDONLY)?;
        let size = file.metadata()?.len();
        if size > MAX_REQUEST_BYTES {
            return Err(io::Error::other(
                "it is over the limit of 16 MiB; write large data with Python's own `open`",
            ));
        }
        let mut request = Vec::new();
        file.take(size).read_to_end(&mut request)?;
        Ok(request)
    }

    /// A caller that is still there is woken even if the answer cannot be saved, and says so.
    pub(super) fn answer(&self, name: &str, result: &Object) {
        let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let _ = open(&self.folder, &format!("{name}.answer"), new)
            .and_then(|mut file| file.write_all(&serde_json::to_vec(result)?));
        let _ = open(&self.folder, &format!("{name}.done"), OFlags::RDWR).and_then(|mut done| {
            if done.metadata()?.is_file() { Ok(()) } else { done.write_all(b"\n") }
        });
    }
}

/// Reads the bell, which ends when the mailbox is closed.
impl Read for &Mailbox {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.closed.is_requested() {
            match (&self.bell).read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            readable([self.bell.as_fd(), self.closed.as_fd()], None)?;
        }
        Ok(0)
    }
}

/// The script can put anything in the folder, so no link is followed and no open waits.
fn open(folder: &File, name: &str, flags: OFlags) -> io::Result<File> {
    let careful = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags | careful, PRIVATE)?.into())
}
