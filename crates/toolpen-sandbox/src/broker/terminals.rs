//! The session's own terminals, among the user's others in the host's `/dev/pts`.

use std::{os::fd::BorrowedFd, path::PathBuf, sync::Mutex};

use rustix::{io::Result, pty::ptsname};

use super::{handle::Handle, lock};

/// The ends for commands. The kernel deletes one when its other end is closed, and reuses its number.
#[derive(Default)]
pub(super) struct Terminals(Mutex<Vec<Handle>>);

impl Terminals {
    /// Takes note of a new terminal, by its controlling end.
    pub(super) fn claim(&self, controller: BorrowedFd) -> Result<()> {
        let path = PathBuf::from(ptsname(controller, [])?.to_string_lossy().into_owned());
        self.add(Handle::at(&path)?);
        Ok(())
    }

    pub(super) fn add(&self, terminal: Handle) {
        let mut own = lock(&self.0);
        own.retain(is_live);
        own.push(terminal);
    }

    pub(super) fn owns(&self, terminal: &Handle) -> bool {
        lock(&self.0).iter().any(|own| own.identity() == terminal.identity() && is_live(own))
    }
}

fn is_live(terminal: &Handle) -> bool {
    terminal.renewed().is_ok_and(|now| !now.is_deleted())
}
