//! The process at the root of a tree: it starts the program, then reaps until nothing is left.
//!
//! It is forked from a threaded process and never execs. So all that it needs is prepared in a
//! [`Plan`] beforehand, and after the fork it neither allocates nor takes a lock.

use std::{
    ffi::{CString, c_char, c_short},
    io::{self, IsTerminal},
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, BorrowedFd, RawFd},
        unix::ffi::OsStrExt,
    },
    ptr, thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        prctl,
        resource::{Resource, getrlimit},
        signal::{SigHandler, SigSet, Signal, signal},
    },
    unistd::{ForkResult, Pid, chdir, fork},
};

use super::{Program, report::Report};
use crate::broker::Handover;

/// Taking down a fork of the worker takes long enough to hold up the call's result on that core.
const TIME_FOR_THE_RESULT: Duration = Duration::from_millis(1);

/// Forks a supervisor for `program`, which will write its [`Report`]s to `reports`.
pub(super) fn start(
    program: &Program,
    reports: BorrowedFd,
    broker: Option<&Handover>,
) -> io::Result<Pid> {
    let mut plan = Plan::new(program)?;
    // SAFETY: the child runs only `supervise`, which makes system calls on prepared data, and
    // then leaves by `_exit`. It never needs a lock that another thread held at the fork.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            supervise(&mut plan, reports, broker);
            // SAFETY: `_exit` runs no destructors or exit handlers, which belong to the parent.
            unsafe { libc::_exit(0) }
        }
    }
}

struct Plan {
    path: CString,
    cwd: CString,
    args: StringArray,
    env: StringArray,
    /// Pairs of the wanted number and the present one, sorted by the first.
    descriptors: Vec<(RawFd, RawFd)>,
    /// Present if the program's standard streams are a terminal.
    take_terminal: Option<TakeTerminal>,
}

impl Plan {
    fn new(program: &Program) -> io::Result<Self> {
        let assignments =
            program.env.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
        let mut descriptors: Vec<_> =
            program.descriptors.iter().map(|(number, fd)| (*number, fd.as_raw_fd())).collect();
        descriptors.sort_unstable();
        let on_terminal =
            program.descriptors.iter().any(|(number, fd)| *number == 1 && fd.is_terminal());
        Ok(Self {
            path: CString::new(program.path.as_os_str().as_bytes())?,
            cwd: CString::new(program.cwd.as_os_str().as_bytes())?,
            args: StringArray::new(program.args.iter().map(|arg| arg.as_bytes().to_vec()))?,
            env: StringArray::new(assignments)?,
            descriptors,
            take_terminal: on_terminal.then(TakeTerminal::new).transpose()?,
        })
    }
}

/// Has the program open its terminal again before it starts. For the leader of a new session,
/// that makes the terminal the controlling one, which no open by the broker could.
struct TakeTerminal(Box<MaybeUninit<libc::posix_spawn_file_actions_t>>);

impl TakeTerminal {
    fn new() -> io::Result<Self> {
        let check =
            |errno| if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno)) };
        let mut storage = Box::new_uninit();
        // SAFETY: the pointer is to storage of the right type, which never moves.
        check(unsafe { libc::posix_spawn_file_actions_init(storage.as_mut_ptr()) })?;
        let mut actions = Self(storage);
        let (list, path) = (actions.0.as_mut_ptr(), c"/proc/self/fd/1".as_ptr());
        // SAFETY: the list was initialised above, and the path is static.
        check(unsafe { libc::posix_spawn_file_actions_addopen(list, 0, path, libc::O_RDWR, 0) })?;
        Ok(actions)
    }
}

impl Drop for TakeTerminal {
    fn drop(&mut self) {
        // SAFETY: `new` initialised the list, and nothing uses it after this.
        unsafe { libc::posix_spawn_file_actions_destroy(self.0.as_mut_ptr()) };
    }
}

/// A null-terminated array of C strings, as `exec` takes them.
struct StringArray {
    pointers: Vec<*mut c_char>,
    _strings: Vec<CString>,
}

impl StringArray {
    fn new(items: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let strings = items.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr().cast_mut());
        Ok(Self { pointers: pointers.chain([ptr::null_mut()]).collect(), _strings: strings })
    }
}

fn supervise(plan: &mut Plan, reports: BorrowedFd, broker: Option<&Handover>) {
    if let Some(Err(error)) = broker.map(Handover::install) {
        return Report::SetupFailed(error.raw_os_error().unwrap_or(libc::EINVAL)).send(reports);
    }
    let above_wanted = plan.descriptors.last().map_or(0, |(wanted, _)| wanted + 1);
    let moved = become_reaper().and_then(|()| copy_above(reports.as_raw_fd(), above_wanted));
    let reports = match moved {
        // SAFETY: the copy was just made, and is not used after the `close_between` that takes it.
        Ok(copy) => unsafe { BorrowedFd::borrow_raw(copy) },
        Err(errno) => return Report::SetupFailed(errno as i32).send(reports),
    };
    let started = arrange(&mut plan.descriptors, above_wanted, reports.as_raw_fd())
        .map_err(|errno| Report::SetupFailed(errno as i32))
        .and_then(|()| chdir(&*plan.cwd).map_err(|errno| Report::DirectoryFailed(errno as i32)))
        .and_then(|()| spawn(plan).map_err(Report::ExecuteFailed));
    // The program's pipes must reach their end when its tree lets go of them.
    close_between(0, reports.as_raw_fd());
    match started {
        Ok(program) => {
            Report::Started(program).send(reports);
            reap(program, reports);
            // The hang-up tells that the tree is gone.
            close_between(reports.as_raw_fd(), reports.as_raw_fd() + 1);
            thread::sleep(TIME_FOR_THE_RESULT);
        }
        Err(failure) => failure.send(reports),
    }
}

fn become_reaper() -> nix::Result<()> {
    SigSet::all().thread_block()?;
    // SAFETY: no handler is installed. An inherited "ignore" would discard the wait statuses.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    prctl::set_name(c"supervisor")?;
    prctl::set_child_subreaper(true)
}

/// Gives each descriptor its wanted number, and closes all others but `reports`.
fn arrange(pairs: &mut [(RawFd, RawFd)], above_wanted: RawFd, reports: RawFd) -> nix::Result<()> {
    // All move out of the way first, since one may sit on a number that another wants.
    for (_, present) in pairs.iter_mut() {
        *present = copy_above(*present, above_wanted)?;
    }
    let mut next = 0;
    for &(wanted, present) in pairs.iter() {
        // SAFETY: whatever owned `wanted` in the parent is never used or dropped in this process.
        Errno::result(unsafe { libc::dup2(present, wanted) })?;
        close_between(next, wanted);
        next = wanted + 1;
    }
    close_between(next, reports);
    close_between(reports + 1, RawFd::MAX);
    Ok(())
}

fn copy_above(fd: RawFd, lowest: RawFd) -> nix::Result<RawFd> {
    // SAFETY: the call takes no pointers, and only fills a number that was free.
    Errno::result(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, lowest) })
        // That is how the kernel says that `lowest` is past the limit on open files.
        .map_err(|errno| if errno == Errno::EINVAL { Errno::EMFILE } else { errno })
}

/// Closes the descriptors from `first` up to, but not including, `end`.
fn close_between(first: RawFd, end: RawFd) {
    // SAFETY: whatever owned these in the parent is never used or dropped in this process.
    if first >= end || unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) } == 0 {
        return;
    }
    // An older container's seccomp filter refuses `close_range`.
    let limit = getrlimit(Resource::RLIMIT_NOFILE).ok().and_then(|(soft, _)| soft.try_into().ok());
    for fd in first..end.min(limit.unwrap_or(RawFd::MAX)) {
        // SAFETY: as above.
        unsafe { libc::close(fd) };
    }
}

/// Returns the program's pid, or an `errno`. Neither glibc nor musl allocates in these calls.
fn spawn(plan: &Plan) -> Result<i32, i32> {
    #[expect(clippy::cast_possible_truncation, reason = "the flags are defined to fit a short")]
    const FLAGS: c_short = (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as c_short
        | libc::POSIX_SPAWN_SETSID as c_short;

    let mut every_signal = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: it fills exactly one set, which is a plain bit mask. `sigfillset` would skip
    // glibc's two internal signals, and `posix_spawn` would then leave them ignored.
    unsafe { every_signal.as_mut_ptr().write_bytes(0xff, 1) };

    let mut storage = MaybeUninit::<libc::posix_spawnattr_t>::uninit();
    let attributes = storage.as_mut_ptr();
    let check = |errno| if errno == 0 { Ok(()) } else { Err(errno) };
    // SAFETY: `attributes` points to storage of the right type, which outlives this function's calls.
    check(unsafe { libc::posix_spawnattr_init(attributes) })?;
    // SAFETY: `attributes` was initialised above.
    check(unsafe { libc::posix_spawnattr_setflags(attributes, FLAGS) })?;
    // SAFETY: `attributes` and the set were both initialised above.
    check(unsafe { libc::posix_spawnattr_setsigdefault(attributes, every_signal.as_ptr()) })?;
    // SAFETY: `attributes` was initialised above, and the set is copied during the call.
    check(unsafe { libc::posix_spawnattr_setsigmask(attributes, SigSet::empty().as_ref()) })?;

    let mut pid = 0;
    let (args, env) = (plan.args.pointers.as_ptr(), plan.env.pointers.as_ptr());
    let actions = plan.take_terminal.as_ref().map_or(ptr::null(), |it| it.0.as_ptr());
    // SAFETY: both arrays end in a null pointer, and `plan` keeps their strings and the actions alive.
    check(unsafe {
        libc::posix_spawn(&mut pid, plan.path.as_ptr(), actions, attributes, args, env)
    })?;
    Ok(pid)
}

/// Reaps children and adopted orphans until there are none, and reports the program's own end.
fn reap(program: i32, reports: BorrowedFd) {
    let mut awaited = Some(program);
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. (nix's wrapper fails on real-time signals.)
        match Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::__WALL) }) {
            Ok(pid) if Some(pid) == awaited => {
                awaited = None;
                Report::Ended(status).send(reports);
            }
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return,
        }
    }
}
