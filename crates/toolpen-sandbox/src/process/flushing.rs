//! Tells a child that still passes on a finished program's output from a daemon.
//!
//! `echo hi > >(cat)` ends before `cat` has printed. Such a filter reads a pipe, whereas a shell
//! gives `server &` an empty standard input.

use std::{fs, os::unix::ffi::OsStrExt, path::PathBuf};

use nix::unistd::Pid;

use super::descendants::{Process, descendants};

/// Why more output may come soon.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Flushing {
    /// A filter is at work, or a child is too young to tell what it is.
    Busy,
    /// A filter has been given all its input, and so is about to end.
    Finishing,
}

pub(super) fn below(supervisor: Pid) -> Option<Flushing> {
    let processes = descendants(supervisor);
    let fed: Vec<_> =
        processes.iter().flat_map(|it| [pipe(it, 1), pipe(it, 2)]).flatten().collect();
    let judge = |process: &Process| match pipe(process, 0) {
        Some(input) if !fed.contains(&input) => Some(Flushing::Finishing),
        Some(_) => process.is_runnable.then_some(Flushing::Busy),
        None => (process.is_runnable && process.is_only_forked).then_some(Flushing::Busy),
    };
    processes.iter().filter_map(judge).max()
}

/// The kernel's name for the pipe on a descriptor, if that is one.
fn pipe(process: &Process, fd: u8) -> Option<PathBuf> {
    let target = fs::read_link(format!("/proc/{}/fd/{fd}", process.entry)).ok()?;
    target.as_os_str().as_bytes().starts_with(b"pipe:").then_some(target)
}
