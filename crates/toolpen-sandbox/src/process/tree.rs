//! The parent's handle on a supervised program and all that it starts.

use std::{
    io::{self, PipeReader},
    os::fd::{AsFd, BorrowedFd},
    sync::RwLock,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, getpgrp},
};

use super::{
    Exit, Program, SpawnError,
    descendants::{KILL_PATIENCE, descendants},
    flushing::{self, Flushing},
    report::Report,
    supervisor,
};
use crate::broker::{Handover, Refusals};

const RETRY_AFTER: Duration = Duration::from_millis(10);

static SPAWNING: RwLock<()> = RwLock::new(());

/// Holds up every later [`Tree::spawn`] for good, so that a last sweep of processes misses none.
pub(crate) fn stop_spawning() {
    std::mem::forget(SPAWNING.write());
}

/// A program and its descendants. Dropping the handle leaves them running.
///
/// Its descriptor polls as readable once [`Tree::wait`] would not block.
pub struct Tree {
    supervisor: Pid,
    program: Pid,
    /// Only the supervisor holds the other end, so a hang-up means that it is gone.
    reports: PipeReader,
    exit: Option<Exit>,
    refusals: Option<Refusals>,
}

impl Tree {
    /// Starts `program`, and returns once it runs.
    pub fn spawn(program: &Program) -> Result<Self, SpawnError> {
        let (reports, writer) = io::pipe()?;
        let handover = Handover::prepare()?;
        let refusals = handover.as_ref().map(|handover| handover.refusals.clone());
        let spawning = SPAWNING.read();
        let supervisor = supervisor::start(program, writer.as_fd(), handover.as_ref())?;
        drop((spawning, writer, handover));
        while !is_ready(&reports, PollFlags::POLLIN, RETRY_AFTER) {
            // A command may have stopped it, and the caller's timeout does not run yet.
            let _ = kill(supervisor, Signal::SIGCONT);
        }
        let error = io::Error::from_raw_os_error;
        match Report::receive(&reports) {
            Some(Report::Started(pid)) => {
                Ok(Self { supervisor, program: Pid::from_raw(pid), reports, exit: None, refusals })
            }
            Some(Report::SetupFailed(errno)) => Err(SpawnError::Supervisor(error(errno))),
            Some(Report::DirectoryFailed(errno)) => Err(SpawnError::Directory(error(errno))),
            Some(Report::ExecuteFailed(errno)) => Err(SpawnError::Execute(error(errno))),
            Some(Report::Ended(_)) | None => {
                Err(io::Error::other("its supervisor was killed").into())
            }
        }
    }

    /// What the broker refuses the tree, if that is under the broker.
    pub fn refusals(&self) -> Option<Refusals> {
        self.refusals.clone()
    }

    /// The program's pid.
    pub fn pid(&self) -> i32 {
        self.program.as_raw()
    }

    /// Tells whether the program still runs, and undoes a stop that a command may have sent it.
    pub fn resume(&self) -> bool {
        !is_ready(&self.reports, PollFlags::POLLIN, Duration::ZERO)
            && kill(self.supervisor, Signal::SIGCONT).is_ok()
            && kill(self.program, Signal::SIGCONT).is_ok()
    }

    /// Waits for the program itself. Its descendants may live on.
    ///
    /// If the supervisor was killed, nothing could time the program out any more. It is then
    /// killed too, with as much of its tree as can still be found.
    pub fn wait(&mut self) -> Exit {
        *self.exit.get_or_insert_with(|| match Report::receive(&self.reports) {
            Some(Report::Ended(status)) if libc::WIFEXITED(status) => {
                Exit::Code(libc::WEXITSTATUS(status))
            }
            Some(Report::Ended(status)) => Exit::Signal(libc::WTERMSIG(status)),
            _ => {
                let _ = killpg(self.program, Signal::SIGSTOP);
                kill_groups_below(self.program);
                let _ = killpg(self.program, Signal::SIGKILL);
                Exit::Signal(libc::SIGKILL)
            }
        })
    }

    /// Whether a child that has outlived the program seems to be passing on its output.
    pub fn flushing(&self) -> Option<Flushing> {
        (!self.is_gone_within(Duration::ZERO)).then(|| flushing::below(self.supervisor))?
    }

    /// Ends the whole tree: `SIGTERM`, and after `grace`, `SIGKILL` until nothing is left.
    pub fn end(&self, grace: Duration) {
        // The pid of a supervisor that is gone may be another process's by now.
        if self.is_gone_within(Duration::ZERO) {
            return;
        }
        for process in descendants(self.supervisor) {
            let _ = kill(process.pid, Signal::SIGTERM);
            let _ = kill(process.pid, Signal::SIGCONT);
        }
        let give_up = Instant::now() + grace + KILL_PATIENCE;
        let mut pause = grace;
        while !self.is_gone_within(pause) && Instant::now() < give_up {
            kill_groups_below(self.supervisor);
            // With no descriptor to spare, /proc shows nothing. The program's own group is known.
            if self.exit.is_none() && !is_ready(&self.reports, PollFlags::POLLIN, Duration::ZERO) {
                let _ = killpg(self.program, Signal::SIGKILL);
            }
            let _ = kill(self.supervisor, Signal::SIGCONT);
            pause = RETRY_AFTER;
        }
    }

    fn is_gone_within(&self, time: Duration) -> bool {
        // With no event asked for, only the hang-up is reported.
        is_ready(&self.reports, PollFlags::empty(), time)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }
}

/// Kills by process group, which no fork outruns. The program began a new session, so a group
/// with one member in its tree has all of them there.
fn kill_groups_below(root: Pid) {
    for process in descendants(root) {
        let _ = kill(process.pid, Signal::SIGKILL);
        // A program that is only just starting is still in our own group.
        if process.group.as_raw() > 1 && process.group != getpgrp() {
            let _ = killpg(process.group, Signal::SIGKILL);
        }
    }
}

fn is_ready(pipe: &PipeReader, events: PollFlags, time: Duration) -> bool {
    let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(pipe.as_fd(), events)], timeout).is_ok_and(|ready| ready > 0)
}
