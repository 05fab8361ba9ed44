//! Starts a program so that its whole process tree can later be ended, and no other.
//!
//! Each [`Tree`] is rooted in a supervisor of its own, a child subreaper: whatever the program
//! starts stays below it, through `setsid` and double forks. The caller must ignore `SIGCHLD` or
//! otherwise reap its children, since nothing here waits for a supervisor.

mod clock;
mod descendants;
mod flushing;
mod report;
mod supervisor;
mod terminals;
mod tree;

use std::{
    ffi::OsString,
    io,
    os::fd::{BorrowedFd, RawFd},
    path::Path,
};

pub use self::{clock::local_time, flushing::Flushing, terminals::open_terminal, tree::Tree};
pub(crate) use self::{
    descendants::{Process, descendants, kill_descendants},
    terminals::reserve_terminals,
    tree::stop_spawning,
};

/// What to start. It gets a new session, default signal handling, and nothing that is not named here.
pub struct Program<'a> {
    /// The executable. `PATH` is not searched.
    pub path: &'a Path,
    /// The arguments, beginning with the program's own name.
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// The directory in which it starts.
    pub cwd: &'a Path,
    /// Each descriptor that it gets, after the number under which it gets it.
    pub descriptors: Vec<(RawFd, BorrowedFd<'a>)>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
}

/// The step at which a program failed to start.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    /// No supervisor could be set up.
    #[error("cannot start a process: {0}")]
    Supervisor(#[from] io::Error),
    /// The starting directory could not be entered.
    #[error("cannot enter its directory: {0}")]
    Directory(io::Error),
    /// The kernel would not run the executable.
    #[error("cannot execute it: {0}")]
    Execute(io::Error),
}
