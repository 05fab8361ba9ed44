//! The host's requests, each handed to one of the threads that wait.
//!
//! The threads wait in the kernel, and not for a lock: passing a lock on would wake a second thread
//! for every call.

use std::{io, os::unix::net::UnixStream};

use nix::{
    errno::Errno,
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
};
use toolpen_protocol::{Request, frame};

pub(super) struct Inbox {
    stream: UnixStream,
    turns: Epoll,
}

impl Inbox {
    pub(super) fn new(stream: UnixStream) -> io::Result<Self> {
        let turns = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        turns.add(&stream, one_turn())?;
        Ok(Self { stream, turns })
    }

    /// Waits for a request. The next is not read until `sort` has returned, so order is kept.
    pub(super) fn take<T>(&self, sort: impl FnOnce(Request) -> T) -> io::Result<T> {
        while let Err(errno) = self.turns.wait(&mut [EpollEvent::empty()], EpollTimeout::NONE) {
            if errno != Errno::EINTR {
                return Err(errno.into());
            }
        }
        // With no buffer, since a request that lay in one would wake nobody.
        let sorted = sort(frame::read(&self.stream)?);
        self.turns.modify(&self.stream, &mut one_turn())?;
        Ok(sorted)
    }
}

fn one_turn() -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, 0)
}
