//! Makes the edits of one file take turns: by name in a session, and by `flock` between sessions.

use std::{
    collections::HashSet,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::cancel::Cancel;

/// How long an edit waits for another program to unlock a file.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_millis(2);

/// The real paths that this session is editing.
#[derive(Default)]
pub(super) struct PathLocks {
    held: Mutex<HashSet<PathBuf>>,
    released: Condvar,
}

pub(super) struct PathLock<'a> {
    locks: &'a PathLocks,
    path: PathBuf,
}

impl PathLocks {
    pub(super) fn lock(&self, path: &Path) -> PathLock<'_> {
        let mut held = self.held.lock();
        self.released.wait_while(&mut held, |held| held.contains(path));
        held.insert(path.to_owned());
        PathLock { locks: self, path: path.to_owned() }
    }
}

impl Drop for PathLock<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().remove(&self.path);
        self.locks.released.notify_all();
    }
}

/// An open file that no other session is editing.
pub(super) struct Locked(pub File);

impl Locked {
    pub(super) fn wait_for(file: File, cancel: &Cancel) -> io::Result<Self> {
        let deadline = Instant::now() + PATIENCE;
        // Any other error is a file system without locks, where only the path lock can serve.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if cancel.is_requested() || Instant::now() > deadline {
                return Err(io::Error::other("another program keeps it locked; try again later"));
            }
            thread::sleep(RETRY_AFTER);
        }
        Ok(Self(file))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that was just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}
