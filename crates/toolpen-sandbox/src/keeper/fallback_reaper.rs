//! Cleans up in the keeper's place if it is killed, where no pid namespace ends with the worker.

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    process::exit,
    sync::Arc,
    thread,
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::prctl,
    unistd::getpid,
};

use super::{FAILED, clean_up};
use crate::{
    broker::TemporaryJournal,
    process::{kill_descendants, stop_spawning},
};

/// From now on the worker outlives its keeper, but only to end its own tree and remove `scratch`.
pub(super) fn start(
    socket: UnixStream,
    scratch: PathBuf,
    temporary: Option<Arc<TemporaryJournal>>,
) -> io::Result<()> {
    thread::Builder::new().name("fallback-reaper".to_owned()).spawn(move || {
        // With no event asked for, only the hang-up is reported.
        let mut hang_up = [PollFd::new(socket.as_fd(), PollFlags::empty())];
        while poll(&mut hang_up, PollTimeout::NONE) == Err(nix::errno::Errno::EINTR) {}
        stop_spawning();
        let _ = prctl::set_child_subreaper(true);
        kill_descendants(getpid());
        clean_up(&scratch, temporary.as_deref());
        exit(FAILED)
    })?;
    Ok(prctl::set_pdeathsig(None)?)
}
