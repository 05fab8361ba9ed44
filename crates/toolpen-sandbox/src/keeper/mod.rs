//! The keeper: the worker's parent, which owns the mounts and cleans up.
//!
//! In a sandbox it shares the worker's mount namespace and keeps its capabilities there, but it is
//! outside the pid namespace, so no command can see or signal it.

mod change_reporter;
mod classifier;
mod client;
mod enforcer;
mod fallback_reaper;
mod filesystem;
mod git_files;
mod git_guard;
mod git_settings;
mod git_worktrees;
mod grants;
mod host_sockets;
mod listing;
mod mask_files;
mod mask_record;
mod masks;
mod messages;
mod read_only;
mod root_only;
mod scan;
mod secrets;
mod watcher;

use std::{
    fs, io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    process::exit,
    sync::Arc,
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, getpid},
};
use toolpen_policy::{Policy, shortage::unless_short, text::tell};

use self::{
    classifier::Classifier,
    enforcer::Enforcer,
    masks::Masks,
    messages::{Reply, Request},
    scan::WatchState,
};
pub use self::{client::Keeper, mask_record::SECRETS_FILE};
pub(crate) use self::{
    git_files::git_variables,
    git_settings::{Recording, SettingsRecorder},
    host_sockets::HostSockets,
    listing::entries,
    mask_files::MaskFiles,
    root_only::only_root_reads,
};
use crate::{
    SetupError, Step,
    broker::{SavedCaches, TemporaryJournal},
    error::During,
    frame, gate,
    process::kill_descendants,
    root::{Layout, Root},
};

/// How long the keeper must be idle before it sets up inotify.
const IDLE_MILLISECONDS: u8 = 20;
/// How long a worker whose host is gone gets to finish the writes that it has begun.
const GRACE_MILLISECONDS: u16 = 2000;
/// The keeper's exit status when it failed itself. The reason is on its standard error.
pub(crate) const FAILED: i32 = 125;

/// What a keeper guards in a sandbox, with mounts or without.
pub(crate) struct KeeperConfig<'p> {
    pub policy: &'p Policy,
    pub layout: Layout,
    /// `None` without a mount namespace. With no broker either, the keeper can only name what is
    /// exposed, and report changes.
    pub mounts: Option<(Root, MaskFiles)>,
    /// `Some` where the broker stands in for all mounts.
    pub temporary: Option<Arc<TemporaryJournal>>,
    /// Only there, too.
    pub caches: Option<SavedCaches>,
    /// Whether this is `run`, and not a session of calls.
    pub is_one_program: bool,
    pub gate: Option<OwnedFd>,
}

impl KeeperConfig<'_> {
    fn root_only(&self) -> Vec<PathBuf> {
        let in_root = |(root, _): &(Root, _)| only_root_reads(self.policy, root.top.as_fd());
        self.mounts.as_ref().map(in_root).unwrap_or_default()
    }
}

/// Serves `worker` until it or the host ends. The exit status is the worker's, as a shell gives it.
pub(crate) fn keep(
    worker: Pid,
    socket: UnixStream,
    lifeline: BorrowedFd,
    mut config: Option<KeeperConfig>,
    has_pid_namespace: bool,
) -> ! {
    // Looked for while the worker still sets itself up.
    let root_only =
        fail_on_shortage(|| Ok(config.iter().flat_map(KeeperConfig::root_only).collect()));
    let scratch = frame::read::<PathBuf>(&socket).ok();
    let temporary = config.as_ref().and_then(|config| config.temporary.clone());
    let caches = config.as_mut().and_then(|config| config.caches.take());
    let mut served = match &scratch {
        Some(scratch) => serve(&socket, lifeline, config.as_mut(), scratch, root_only),
        None => Ok(None),
    };
    if served.is_ok() {
        wait_for_exit(worker);
    }
    let _ = kill(worker, Signal::SIGKILL);
    let status = match waitpid(worker, None) {
        Ok(WaitStatus::Exited(_, code)) => code,
        Ok(WaitStatus::Signaled(_, signal, _)) => 128 + signal as i32,
        _ => FAILED,
    };
    // The end of pid 1 has ended everything in its namespace. Without one, orphans have come to us.
    if !has_pid_namespace && waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok() {
        kill_descendants(getpid());
        while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|got| got.pid().is_some()) {}
    }
    if let Ok(Some(enforcer)) = &mut served {
        enforcer.finish();
    }
    if let Some(scratch) = scratch {
        caches.iter().for_each(|caches| caches.save(&scratch));
        clean_up(&scratch, temporary.as_deref());
    }
    if let Err(error) = served {
        tell(&error.to_string());
        exit(FAILED);
    }
    exit(status)
}

/// Removes the session's own files from the host.
fn clean_up(scratch: &Path, temporary: Option<&TemporaryJournal>) {
    for path in temporary.iter().flat_map(|journal| journal.entries_left()) {
        if fs::remove_file(&path).is_err() {
            crate::scratch::remove(&path);
        }
    }
    crate::scratch::remove(scratch);
}

/// Returns the enforcer, which has work left once the worker's programs are gone.
fn serve<'c>(
    socket: &UnixStream,
    lifeline: BorrowedFd,
    mut config: Option<&'c mut KeeperConfig>,
    scratch: &Path,
    root_only: io::Result<Vec<PathBuf>>,
) -> Result<Option<Enforcer<'c>>, SetupError> {
    let (mut root, mut files) = config.as_mut().and_then(|config| config.mounts.take()).unzip();
    let mut gate = config.as_mut().and_then(|config| config.gate.take());
    let host_sockets = files.as_mut().and_then(|files| files.host_sockets.take());
    let config = config.map(|config| &*config);
    let classifier =
        config.as_ref().map(|config| Classifier { policy: config.policy, layout: &config.layout });
    let mut masks = classifier.zip(files).map(|(classifier, files)| Masks::new(classifier, files));
    if let Some(masks) = &mut masks {
        let hide = |path: &PathBuf| masks.make_unreadable(path);
        fail_on_shortage(|| root_only?.iter().try_for_each(hide)).during(Step::Masks)?;
    }
    // File tools ask the policy themselves, so they need not wait for the scan.
    if frame::write(socket, &()).is_err() {
        return Ok(None);
    }
    let is_one_program = config.as_ref().is_some_and(|config| config.is_one_program);
    let has_broker = config.is_some_and(|config| config.temporary.is_some());
    let mut enforcer = classifier
        .map(|classifier| {
            fail_on_shortage(|| {
                Enforcer::start(
                    classifier,
                    masks,
                    host_sockets,
                    has_broker,
                    is_one_program,
                    scratch,
                )
            })
        })
        .transpose()
        .during(Step::Masks)?;
    while serve_next(socket, lifeline, &mut gate, root.as_mut(), enforcer.as_mut())
        .during(Step::Masks)?
    {}
    Ok(enforcer)
}

/// Waits for one thing to do, and does it. Returns whether the worker and the host are still there.
fn serve_next(
    socket: &UnixStream,
    lifeline: BorrowedFd,
    gate: &mut Option<OwnedFd>,
    root: Option<&mut Root>,
    mut enforcer: Option<&mut Enforcer>,
) -> io::Result<bool> {
    // A hang-up is reported whatever is asked for, and the host's messages are not ours.
    let mut events = vec![
        PollFd::new(socket.as_fd(), PollFlags::POLLIN),
        PollFd::new(lifeline, PollFlags::empty()),
    ];
    events.extend(gate.as_ref().map(|gate| PollFd::new(gate.as_fd(), PollFlags::POLLIN)));
    let mut timeout = PollTimeout::NONE;
    match enforcer.as_ref().map(|enforcer| &enforcer.scan.watching) {
        Some(WatchState::NotStarted) => timeout = IDLE_MILLISECONDS.into(),
        Some(WatchState::Active(watcher)) => {
            events.push(PollFd::new(watcher.as_fd(), PollFlags::POLLIN))
        }
        _ => {}
    }
    let is_idle = poll(&mut events, timeout)? == 0;
    let [has_request, host_is_gone] = [0, 1].map(|index| events[index].any() == Some(true));
    match (gate.as_ref().map(|it| (it.as_fd(), gate::answer(it.as_fd()))), root, &mut enforcer) {
        (None | Some((_, gate::Waiting::Nothing)), ..) => {}
        (Some((gate, gate::Waiting::Order)), Some(root), Some(enforcer)) => {
            grants::carry_out(gate, root, enforcer)?
        }
        _ => *gate = None,
    }
    let request = has_request.then(|| frame::read(socket)).transpose();
    let reply = match (request, enforcer) {
        (Err(_), _) => return Ok(false),
        _ if host_is_gone => return Ok(false),
        (Ok(Some(Request::RecordSettings(path, text))), enforcer) => {
            let record = |it: &mut Enforcer| it.record_settings(path.as_ref(), &text);
            return Ok(frame::write(socket, &enforcer.map_or(Recording::Declined, record)).is_ok());
        }
        (Ok(_), None) => Reply::default(),
        (Ok(Some(Request::Begin)), Some(enforcer)) => fail_on_shortage(|| enforcer.begin_call())?,
        (Ok(Some(Request::End)), Some(enforcer)) => fail_on_shortage(|| enforcer.end_call())?,
        (Ok(None), Some(enforcer)) if is_idle => {
            return fail_on_shortage(|| enforcer.start_watching()).map(|()| true);
        }
        (Ok(None), Some(enforcer)) => {
            return fail_on_shortage(|| enforcer.catch_up()).map(|()| true);
        }
    };
    Ok(frame::write(socket, &reply).is_ok())
}

/// A look that a shortage cut short may have missed a secret, so it ends the session.
fn fail_on_shortage<T>(look: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    unless_short(look)?
}

fn wait_for_exit(worker: Pid) {
    let pid = rustix::process::Pid::from_raw(worker.as_raw());
    let flags = rustix::process::PidfdFlags::empty();
    if let Some(handle) = pid.and_then(|pid| rustix::process::pidfd_open(pid, flags).ok()) {
        let _ = poll(&mut [PollFd::new(handle.as_fd(), PollFlags::POLLIN)], GRACE_MILLISECONDS);
    }
}
