//! Long inputs that arrive in pieces, and wait in nameless files for the call that uses them.

use std::{collections::BTreeMap, fs::File, io, os::unix::fs::FileExt};

use nix::sys::memfd::{MFdFlags, memfd_create};
use parking_lot::Mutex;
use rustix::io::Errno;
use toolpen_protocol::programs::MAX_BYTES;

/// Past either limit the oldest are dropped, since their sender may have given up.
const MAX_TOTAL_BYTES: u64 = 4 * MAX_BYTES;
const MAX_UPLOADS: usize = 64;

/// Bytes in a file whose position is at its start.
pub(crate) struct Staged {
    pub file: File,
    pub length: u64,
}

impl Staged {
    pub(crate) fn of(bytes: &[u8]) -> io::Result<Self> {
        let file = memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?.into();
        let mut staged = Self { file, length: 0 };
        staged.append(bytes).map(|()| staged)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.length + bytes.len() as u64 > MAX_BYTES {
            return Err(Errno::FBIG.into());
        }
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Uploads(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    last_id: u64,
    by_age: BTreeMap<u64, Staged>,
}

impl Uploads {
    /// Adds a piece to the upload `id`, or to a new one. After an error, the upload is gone.
    pub(crate) fn add(&self, id: Option<u64>, piece: &[u8]) -> io::Result<u64> {
        let mut staged = id.map_or_else(|| Staged::of(&[]), |id| self.take(id))?;
        staged.append(piece)?;
        let Waiting { last_id, by_age } = &mut *self.0.lock();
        while by_age.len() >= MAX_UPLOADS
            || by_age.values().map(|it| it.length).sum::<u64>() + staged.length > MAX_TOTAL_BYTES
        {
            by_age.pop_first();
        }
        *last_id += u64::from(id.is_none());
        let id = id.unwrap_or(*last_id);
        by_age.insert(id, staged);
        Ok(id)
    }

    pub(crate) fn take(&self, id: u64) -> io::Result<Staged> {
        self.0.lock().by_age.remove(&id).ok_or_else(|| {
            let why =
                format!("the upload {id} is used up, or gave way to newer ones; send it again");
            io::Error::new(io::ErrorKind::InvalidInput, why)
        })
    }
}
