//! One program in the foreground, as if toolpen were not between it and the shell.
//!
//! The program stays in the caller's process group, so the terminal's own signals reach it
//! directly. toolpen passes on the signals that are sent to it alone, and stops, continues and ends
//! as the program does.

use std::{
    ffi::OsString,
    io,
    net::Shutdown,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    process::{Command, exit},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        resource::{Resource, setrlimit},
        signal::{SigSet, Signal, kill, raise},
        signalfd::{SfdFlags, SignalFd},
        wait::waitpid,
    },
    unistd::{ForkResult, Pid, getpgrp, getpid, getsid, tcgetpgrp, tcsetpgrp},
};
use rustix::process::{WaitOptions, wait};
use serde::{Deserialize, Serialize};
use toolpen_policy::{Access, Denial, Guarantee, Policy, Target, resolve, text};

use crate::{
    Findings, SetupError, Spec, Step,
    broker::{Handover, Refusals, prepare_exec},
    error::During,
    frame,
    keeper::FAILED,
    launch, sys,
};

const PASSED_ON: [Signal; 12] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
    Signal::SIGCONT,
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
];

/// What the program's parent tells toolpen.
#[derive(Deserialize, Serialize)]
enum Event {
    /// The program starts once toolpen answers.
    Ready(Findings),
    Stopped(i32),
    Ended(Ending),
    NotStarted(SetupError),
}

/// A program to run.
pub struct Program<'a> {
    /// The program and its arguments.
    pub command: &'a [OsString],
    /// Where it starts.
    pub cwd: &'a Path,
    /// Its whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// Called in the sandbox once it has ended, for the paths that it may have used.
    pub paths: fn(&Program) -> Vec<String>,
    /// Called in the sandbox once it has exited, for what the policy stopped.
    pub explain: Explain,
}

/// Takes whether the program failed, what the broker refused it, and the missing guarantees.
type Explain = fn(&Program, bool, Option<Refusals>, &Policy, &[Guarantee]) -> Vec<Denial>;

/// How a program ended.
#[derive(Default, Deserialize, Serialize)]
pub struct Ending {
    /// As a shell would give it.
    pub status: i32,
    signal: Option<i32>,
    /// The paths that it may have used.
    pub touched: Vec<String>,
    /// What the policy stopped.
    pub blocked: Vec<Denial>,
    /// What the keeper noticed.
    pub reports: Vec<String>,
}

impl Ending {
    fn exited(status: i32) -> Self {
        Self { status, ..Self::default() }
    }

    /// Returns the status, unless a signal ended the program: that signal ends this process.
    pub fn imitate(self) -> i32 {
        if let Some(number) = self.signal {
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            suffer(number);
        }
        self.status
    }
}

/// A sandbox that is ready for its program. Dropping it ends the sandbox.
pub struct Running {
    line: UnixStream,
    keeper: Pid,
    had_terminal: bool,
}

impl Running {
    /// Sets the sandbox up, as [`launch()`] does. The caller must have no other thread.
    pub fn prepare(
        spec: Spec,
        gate: Option<OwnedFd>,
        program: &Program,
    ) -> Result<(Self, Findings), SetupError> {
        let running = Self::fork(spec, gate, program).during(Step::Processes)?;
        match frame::read(&running.line) {
            Ok(Event::Ready(findings)) => Ok((running, findings)),
            Ok(Event::NotStarted(failure)) => Err(failure),
            _ => Err(Step::Processes.failed("the sandbox ended before it was ready")),
        }
    }

    fn fork(spec: Spec, gate: Option<OwnedFd>, program: &Program) -> io::Result<Self> {
        SigSet::from_iter(PASSED_ON).thread_block()?;
        sys::reap_automatically(false)?;
        let (line, theirs) = UnixStream::pair()?;
        let had_terminal = tcgetpgrp(io::stdin()) == Ok(getpgrp());
        let ForkResult::Parent { child: keeper } = sys::fork_alone()? else {
            drop(line);
            let last = supervise(spec, gate, program, &theirs);
            let _ = frame::write(&theirs, &last.map_or_else(Event::NotStarted, Event::Ended));
            exit(0);
        };
        Ok(Self { line, keeper, had_terminal })
    }

    /// Starts the program, and waits for its end.
    pub fn finish(self) -> Result<Ending, SetupError> {
        let _ = frame::write(&self.line, &());
        match relay(&self.line, &SigSet::from_iter(PASSED_ON)) {
            Ok(Event::Ended(ending)) => Ok(ending),
            Ok(Event::NotStarted(error)) => Err(error),
            _ => {
                text::tell("the sandbox ended before the program did");
                Ok(Ending::exited(FAILED))
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.line.shutdown(Shutdown::Both);
        let _ = waitpid(self.keeper, None);
        if self.had_terminal {
            // An interactive shell inside takes the terminal, and cannot name our group to give it back.
            let _ = tcsetpgrp(io::stdin(), getpgrp());
        }
    }
}

/// Passes signals in and stops out, until the program has ended.
fn relay(line: &UnixStream, signals: &SigSet) -> io::Result<Event> {
    let pending = SignalFd::with_flags(signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    loop {
        let has_message = wait_for(line, &pending)?;
        while let Some(signal) = pending.read_signal()? {
            // The kernel signals the whole group, but tells only a session's leader of a hang-up.
            let leader_hung_up =
                signal.ssi_signo == Signal::SIGHUP as u32 && getsid(None) == Ok(getpid());
            if signal.ssi_code != libc::SI_KERNEL || leader_hung_up {
                let _ = frame::write(line, &signal.ssi_signo);
            }
        }
        if has_message {
            match frame::read(line)? {
                Event::Stopped(number) => suffer(number),
                last => return Ok(last),
            }
        }
    }
}

/// Lets a signal do to this process what it did to the program.
fn suffer(number: i32) {
    let Ok(signal) = Signal::try_from(number) else { return };
    sys::restore_default(signal);
    let _ = raise(signal);
    let _ = SigSet::from(signal).thread_unblock();
    let _ = SigSet::from(signal).thread_block();
}

/// The program's parent, and pid 1 of its sandbox if that has namespaces.
fn supervise(
    spec: Spec,
    gate: Option<OwnedFd>,
    program: &Program,
    line: &UnixStream,
) -> Result<Ending, SetupError> {
    let inside = launch(spec, line.as_fd(), gate)?;
    frame::write(line, &Event::Ready(inside.findings.clone())).during(Step::Processes)?;
    let tell = |warnings: &[String]| warnings.iter().for_each(|it| text::tell(it));
    if spec.confined {
        tell(&inside.findings.warnings(spec.policy, spec.foreground));
    }
    let mut reports = inside.keeper.begin().during(Step::Masks)?;
    tell(&reports);
    frame::read::<()>(line).during(Step::Processes)?;
    let [name, arguments @ ..] = program.command else { return Ok(Ending::exited(0)) };
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    let changes = SignalFd::with_flags(&Signal::SIGCHLD.into(), flags).during(Step::Processes)?;
    let mut command = Command::new(name);
    command.args(arguments).current_dir(program.cwd).env_clear().env("PWD", program.cwd);
    command.envs(inside.variables).envs(program.env.iter().cloned());
    let handover = Handover::prepare().during(Step::Broker)?;
    let refusals = handover.as_ref().map(|handover| handover.refusals.clone());
    prepare_exec(&mut command, handover);
    let spawned = command.spawn();
    drop(command);
    match spawned {
        Ok(child) => {
            let pid = Pid::from_raw(child.id().cast_signed());
            let follow = || follow(pid, line, &changes).during(Step::Processes);
            let (last, mut blocked) = match &inside.watchdog {
                Some(watchdog) => watchdog.during(follow),
                None => (follow(), Vec::new()),
            };
            if let (true, Ok(Ending { status, signal: None, .. })) = (spec.confined, &last) {
                let failed = *status != 0;
                let (policy, missing) = (spec.policy, &inside.missing);
                blocked.extend((program.explain)(program, failed, refusals, policy, missing));
            }
            if matches!(&last, Ok(it) if spec.confined && it.signal == Some(libc::SIGSYS)) {
                blocked.push(crate::foreign_program(&name.to_string_lossy()));
            }
            tell(&blocked.iter().map(ToString::to_string).collect::<Vec<_>>());
            let noticed = inside.keeper.end().unwrap_or_default();
            tell(&noticed);
            reports.extend(noticed);
            Ok(Ending { touched: (program.paths)(program), blocked, reports, ..last? })
        }
        Err(error) => {
            let path = resolve(&program.cwd.join(name));
            let denial = spec.policy.check(Access::Read, Target::file(&path)).err();
            let denial = denial.filter(|_| name.as_encoded_bytes().contains(&b'/'));
            let reason = match &denial {
                Some(denial) => denial.to_string(),
                _ if spec.confined && error.kind() == io::ErrorKind::NotFound => {
                    format!(
                        "{error}; if it is installed, the policy must grant `read` on its folder"
                    )
                }
                _ => error.to_string(),
            };
            text::tell(&format!("cannot run {name:?}: {reason}"));
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            Ok(Ending { blocked: Vec::from_iter(denial), reports, ..Ending::exited(status) })
        }
    }
}

fn follow(program: Pid, line: &UnixStream, changes: &SignalFd) -> io::Result<Ending> {
    loop {
        if wait_for(line, changes)? {
            let _ = kill(program, Signal::try_from(frame::read::<i32>(line)?).ok());
        }
        while changes.read_signal()?.is_some() {}
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            if pid.as_raw_pid() != program.as_raw() {
                continue;
            }
            if let Some(signal) = status.stopping_signal() {
                frame::write(line, &Event::Stopped(signal))?;
            } else if let Some(signal) = status.terminating_signal() {
                return Ok(Ending { signal: Some(signal), ..Ending::exited(128 + signal) });
            } else {
                return Ok(Ending::exited(status.exit_status().unwrap_or(FAILED)));
            }
        }
    }
}

/// Sleeps until either has something, and tells whether `line` has.
fn wait_for(line: &UnixStream, signals: &SignalFd) -> io::Result<bool> {
    let mut events = [line.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    poll(&mut events, PollTimeout::NONE)?;
    Ok(events[0].any() == Some(true))
}
