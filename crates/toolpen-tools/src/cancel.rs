//! A flag that a thread can both test and wait for.

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::atomic::{AtomicBool, Ordering},
};

use nix::sys::eventfd::{EfdFlags, EventFd};

/// Set once the caller has given up. Its descriptor then polls as readable.
pub(crate) struct Cancel {
    requested: AtomicBool,
    event: EventFd,
}

impl Cancel {
    pub(crate) fn new() -> nix::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
        Ok(Self { requested: AtomicBool::new(false), event })
    }

    pub(crate) fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
        // Only an overflowing counter can refuse the write, and that one is readable already.
        let _ = self.event.write(1);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.requested.load(Ordering::Relaxed)
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
