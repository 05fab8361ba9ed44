//! The thread that answers one command's calls, for as long as any of its processes lives.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::SigSet,
};
use rustix::io::{Errno, Result};

use super::{
    Broker, Refusals,
    caller::Caller,
    calls::{self, Call, Lookup},
    kernel::{Listener, Notification},
};

/// The kernel restarts a call that ends with this, or fails it with EINTR, as the handler asks.
const RESTART_AFTER_SIGNAL: i32 = 512;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// One call, with all that it takes to answer it.
pub(super) struct Request<'r> {
    pub broker: &'static Broker,
    pub caller: &'r Caller,
    pub refusals: &'r Refusals,
}

pub(super) enum Answer {
    Value(i64),
    /// The kernel makes the call. Another thread can change its path first, so this is only for
    /// calls that read no content and change nothing, for renames that the mounts hold anyway, and
    /// for `prlimit`, which is judged by a pid that is in a register and so cannot change.
    Pass,
    /// A new descriptor, and whether it is closed on exec.
    Descriptor(Box<dyn AsFd>, bool),
    /// The call blocks. This is tried again and again, so that no other call waits for it.
    Later(Box<dyn FnMut() -> Result<Option<Answer>>>),
}

pub(super) const DONE: Answer = Answer::Value(0);

struct Blocked {
    caller: Caller,
    retry: Box<dyn FnMut() -> Result<Option<Answer>>>,
    has_seen_signal: bool,
}

pub(super) struct Server {
    broker: &'static Broker,
    listener: Arc<Listener>,
    refusals: Refusals,
    /// Until the first program runs, only toolpen's own code is under the filter.
    is_starting: bool,
    blocked: Vec<Blocked>,
    pause: Duration,
    next_retry: Instant,
}

impl Server {
    pub(super) fn run(
        broker: &'static Broker,
        socket: OwnedFd,
        refusals: Refusals,
        is_starting: bool,
    ) {
        // A signal would interrupt a call that is made on a command's behalf.
        let _ = SigSet::all().thread_block();
        let Some(listener) = Listener::receive_over(socket).map(Arc::new) else { return };
        let (blocked, pause, next_retry) = (Vec::new(), FIRST_PAUSE, Instant::now());
        let mut server =
            Self { broker, listener, refusals, is_starting, blocked, pause, next_retry };
        while server.serve_next() {}
        broker.sockets.iter().for_each(|sockets| sockets.close_abandoned(&broker.processes));
    }

    /// Returns whether any process is still under the filter.
    fn serve_next(&mut self) -> bool {
        let timeout = (!self.blocked.is_empty()).then(|| PollTimeout::try_from(self.pause).ok());
        let mut events = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
        let _ = poll(&mut events, timeout.flatten());
        let events = events[0].revents().unwrap_or(PollFlags::empty());
        if events.contains(PollFlags::POLLIN)
            && let Ok(notification) = self.listener.receive()
        {
            self.serve(&notification);
        }
        if !self.blocked.is_empty() && Instant::now() >= self.next_retry {
            self.retry_blocked();
        }
        !events.contains(PollFlags::POLLHUP)
    }

    fn serve(&mut self, notification: &Notification) {
        let call = calls::decode(notification.number, notification.arguments);
        if self.is_starting {
            self.is_starting = !matches!(call, Some(Call::Look(_, Lookup::Execute)));
            return self.listener.let_pass(notification.id);
        }
        let caller = match Caller::new(&self.listener, &self.broker.processes, notification) {
            Ok(caller) => caller,
            // The mounts judge this one by themselves.
            Err(_) if matches!(call, Some(Call::Rename(..))) && !self.refusals.are_complete() => {
                return self.listener.let_pass(notification.id);
            }
            Err(error) => return self.listener.finish(notification.id, Err(error)),
        };
        let request = Request { broker: self.broker, caller: &caller, refusals: &self.refusals };
        let answer = match call {
            Some(Call::Open(path, flags, mode)) => request.open(path, flags, mode),
            Some(Call::Look(path, lookup)) => request.look(path, lookup),
            Some(Call::Change(path, change)) => request.change(path, change),
            Some(Call::Make(path, what)) => request.make(path, what),
            Some(Call::Remove(path, flags)) => request.remove(path, flags),
            Some(Call::Rename(from, to, _)) if !self.refusals.are_complete() => {
                request.rename_beside_mounts(from, to)
            }
            Some(Call::Rename(from, to, flags)) => request.rename(from, to, flags),
            Some(Call::Link(from, to)) => request.link(from, to),
            Some(Call::Socket(call)) => request.socket_call(call),
            Some(Call::SetLimit(pid)) => {
                self.broker.processes.check_is_command(pid).map(|()| Answer::Pass)
            }
            Some(Call::Invalid) => Err(Errno::INVAL),
            None => Err(Errno::NOSYS),
        };
        self.send(caller, answer);
    }

    fn send(&mut self, caller: Caller, answer: Result<Answer>) {
        let outcome = match answer {
            Ok(Answer::Value(value)) => Ok(value),
            Ok(Answer::Pass) => return self.listener.let_pass(caller.id),
            Ok(Answer::Descriptor(file, close_on_exec)) => {
                match self.listener.finish_with(caller.id, file.as_fd(), close_on_exec) {
                    Ok(()) => return,
                    Err(error) => Err(error),
                }
            }
            Ok(Answer::Later(retry)) => {
                (self.pause, self.next_retry) = (FIRST_PAUSE, Instant::now());
                return self.blocked.push(Blocked { caller, retry, has_seen_signal: false });
            }
            Err(error) => Err(error),
        };
        self.listener.finish(caller.id, outcome);
    }

    fn retry_blocked(&mut self) {
        self.next_retry = Instant::now() + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        for mut call in std::mem::take(&mut self.blocked) {
            match call.retry().transpose() {
                Some(answer) => self.send(call.caller, answer),
                None => self.blocked.push(call),
            }
        }
    }
}

impl Blocked {
    /// The caller sleeps through every signal that does not kill it, so the broker has to wake it.
    fn retry(&mut self) -> Result<Option<Answer>> {
        match self.caller.status()?.pending_signals()? {
            (true, _) => Err(Errno::from_raw_os_error(RESTART_AFTER_SIGNAL)),
            // No other thread has taken it since the last try.
            (_, true) if self.has_seen_signal => Err(Errno::INTR),
            (_, has_signal) => {
                self.has_seen_signal = has_signal;
                (self.retry)()
            }
        }
    }
}
