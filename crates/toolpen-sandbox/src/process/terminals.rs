//! Pseudo-terminals for commands.
//!
//! With neither namespaces nor a broker, a new terminal would lie in the same `/dev/pts` as the user's own, and
//! Landlock can only grant what exists. So a session there opens its terminals in advance.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{Mutex, OnceLock},
};

use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    pty::{OpenptyResult, Winsize, openpty},
};

use crate::lock;

const RESERVED: usize = 32;

static RESERVE: OnceLock<Mutex<Vec<OpenptyResult>>> = OnceLock::new();

/// A terminal of 30 rows and 120 columns: the controlling end, and the command's.
pub fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let pty = open().or_else(|error| {
        let Some(reserve) = RESERVE.get() else { return Err(error) };
        lock(reserve).pop().ok_or_else(|| {
            io::Error::other(format!(
                "a session on a host with neither namespaces nor a broker has at most {RESERVED} \
                 terminals, and none is left; run the command without `pty`"
            ))
        })
    })?;
    crate::broker::note_terminal(pty.master.as_fd())?;
    Ok((pty.master, pty.slave))
}

/// Opens the session's terminals, and returns a copy of each one's end for commands.
pub(crate) fn reserve_terminals() -> Vec<OwnedFd> {
    let reserve: Vec<_> = (0..RESERVED).map_while(|_| open().ok()).collect();
    let ends = reserve.iter().filter_map(|pty| pty.slave.try_clone().ok()).collect();
    RESERVE.get_or_init(|| reserve.into());
    ends
}

fn open() -> io::Result<OpenptyResult> {
    let size = Winsize { ws_row: 30, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = openpty(&size, None)?;
    for end in [&pty.master, &pty.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok(pty)
}
