//! A pseudo-terminal for one command.

use std::{fs::File, io, os::fd::OwnedFd};

use toolpen_sandbox::process::open_terminal;

use super::context::Context;

/// Ctrl-D.
pub(super) const END_OF_FILE: u8 = 4;

/// Returns our end, which never blocks, and the command's. Bash leads a new session and reopens
/// its stdin's terminal as it starts, which makes that the controlling one.
pub(super) fn open() -> io::Result<(File, OwnedFd)> {
    let (ours, theirs) = open_terminal()?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    Ok((ours.into(), theirs))
}

/// Fits the variables to our terminal. A user's pager, harmless on a pipe, would wait there.
pub(crate) fn adapt_to_pty(context: &mut Context) {
    for pager in ["PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "SYSTEMD_PAGER"] {
        context.env.insert(pager.into(), "cat".into());
    }
    context.env.retain(|name, _| name != "LINES" && name != "COLUMNS");
    context.env.entry("TERM".into()).or_insert_with(|| "xterm".into());
}
