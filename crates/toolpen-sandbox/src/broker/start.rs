//! Puts a new command under the broker, and finds out whether this host lets one work.

use std::{
    fs,
    io::{self, IoSliceMut},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use nix::{
    sys::{
        prctl,
        uio::{RemoteIoVec, process_vm_readv},
    },
    unistd::getpid,
};
use seccompiler::sock_filter;
use toolpen_policy::{Author, Guarantee, Rule};

use super::{
    BROKER, Refusals,
    filter::{self, Scope},
    kernel::{Listener, install_filter},
    lock,
    serve::Server,
};
use crate::error::{errno_of, is_shortage};

static IS_ENGAGED: AtomicBool = AtomicBool::new(false);

/// Fails if this host gives no listener, or would keep the broker from its commands' memory.
pub(crate) fn check_host() -> io::Result<()> {
    let yama = fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(yama.first(), Some(b'2'..)) {
        return Err(io::Error::other("Yama lets no process read another's memory"));
    }
    let (source, mut copy) = ([1u8], [0u8]);
    let remote = RemoteIoVec { base: source.as_ptr().addr(), len: 1 };
    process_vm_readv(getpid(), &mut [IoSliceMut::new(&mut copy)], &[remote])?;
    // A filter cannot be taken off, so it goes on a thread that then ends.
    on_a_thread(|| {
        prctl::set_no_new_privs()?;
        Ok(Listener::install(&filter::allow_all()).map(drop)?)
    })
}

/// Engages the broker, since the keeper's masks are not complete. If this host has none to give, the
/// result is a warning, or an error if the policy requires what is then lost.
pub(crate) fn back_up_masks() -> io::Result<Option<String>> {
    static HAS_TRIED: Mutex<bool> = Mutex::new(false);
    let mut has_tried = lock(&HAS_TRIED);
    let Some(broker) = BROKER.get().filter(|_| !is_engaged() && !*has_tried) else {
        return Ok(None);
    };
    let Err(cause) = check_host() else {
        engage();
        return Ok(None);
    };
    let lost = [Guarantee::SecretMasks, Guarantee::ProtectedPaths];
    let is_users = |rule: &Rule| rule.author == Author::User;
    let text = format!(
        "masks cannot cover all of this workspace, and there is no broker ({cause}), so the \
         sandbox lacks {} and {}: commands may reach a secret or a protected path",
        lost[0], lost[1]
    );
    *has_tried = !is_shortage(errno_of(&cause))
        && lost.iter().all(|guarantee| broker.policy.is_optional(*guarantee))
        && !broker.policy.restrictions().any(is_users);
    if *has_tried { Ok(Some(text)) } else { Err(io::Error::other(text)) }
}

/// From now on, each new command is under the broker.
pub(super) fn engage() {
    IS_ENGAGED.store(true, Ordering::SeqCst);
}

/// Whether new commands are put under the broker.
pub fn is_engaged() -> bool {
    IS_ENGAGED.load(Ordering::SeqCst)
}

/// Runs `work` with a command's view of the files and the network.
pub fn as_a_command<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let handover = is_engaged().then(|| Handover::prepare_for(false)).transpose()?;
    let Some(handover) = handover.flatten() else { return Ok(work()) };
    on_a_thread(|| handover.install().map(|()| work()))
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let outcome = thread::Builder::new().spawn_scoped(scope, work)?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The filter for one command, and the way to the thread that waits for its listener.
pub(crate) struct Handover {
    program: Vec<sock_filter>,
    /// The filter for a command that can do without the broker, if the host has no listener.
    fallback: Option<Vec<sock_filter>>,
    socket: OwnedFd,
    pub refusals: Refusals,
}

impl Handover {
    /// `None` if this process has no broker. Judging begins once a program has been executed.
    pub(crate) fn prepare() -> io::Result<Option<Self>> {
        Self::prepare_for(true)
    }

    fn prepare_for(new_program: bool) -> io::Result<Option<Self>> {
        let Some(broker) = BROKER.get() else { return Ok(None) };
        let scope = match broker.sockets {
            Some(_) => Scope::FilesAndSockets,
            None if is_engaged() => Scope::Files,
            None => Scope::BesideMounts,
        };
        let fallback = (scope == Scope::BesideMounts).then(filter::without_listener);
        // Beside mounts, the broker is not told of the first program.
        let is_starting = new_program && fallback.is_none();
        let ((ours, theirs), refusals) = (UnixStream::pair()?, Refusals::new(scope));
        let recorded = refusals.clone();
        let serve = move || Server::run(broker, ours.into(), recorded, is_starting);
        thread::Builder::new().name("broker".to_owned()).spawn(serve)?;
        Ok(Some(Self {
            program: filter::program(scope),
            fallback,
            socket: theirs.into(),
            refusals,
        }))
    }

    /// Puts the calling thread under the broker. Async-signal-safe.
    pub(crate) fn install(&self) -> io::Result<()> {
        match (Listener::install(&self.program), &self.fallback) {
            (Err(_), Some(fallback)) => Ok(install_filter(fallback, 0).map(drop)?),
            (listener, _) => listener?.send_over(self.socket.as_fd()),
        }
    }
}

/// Starts `command` under the `broker`, and with no signal blocked, whatever its parent blocks.
pub(crate) fn prepare_exec(command: &mut std::process::Command, broker: Option<Handover>) {
    let prepare = move || {
        broker.iter().try_for_each(Handover::install)?;
        Ok(nix::sys::signal::SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: the closure only makes system calls on prepared data, as is safe between fork and exec.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, prepare) };
}
