//! Finds the processes below a given one, by the parent pids in `/proc`.

use std::{
    collections::HashMap,
    fs,
    os::fd::{AsFd, OwnedFd},
    thread,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{Signal, kill},
    unistd::{Pid, getpid},
};
use rustix::process::{PidfdFlags, pidfd_open};

/// How long to go on killing. A process stuck in the kernel must not hold its killer for ever.
pub(super) const KILL_PATIENCE: Duration = Duration::from_secs(5);
const PF_FORKNOEXEC: u64 = 0x40;

pub(crate) struct Process {
    pub pid: Pid,
    /// Its name in `/proc`, which may belong to an outer pid namespace.
    pub entry: i32,
    pub group: Pid,
    pub parent: Pid,
    pub threads: u64,
    pub resident_bytes: u64,
    pub is_runnable: bool,
    /// It has run no program of its own since its fork.
    pub is_only_forked: bool,
    zombie: bool,
}

impl Process {
    fn read(entry: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{entry}/stat")).ok()?;
        // The name comes before the fields, and may hold any bytes, parentheses too.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().collect();
        let pid = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
        let count = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            pid: Pid::from_raw(entry),
            entry,
            parent: pid(1)?,
            group: pid(2)?,
            threads: count(17)?,
            resident_bytes: count(21)? * rustix::param::page_size() as u64,
            is_runnable: matches!(*fields.first()?, "R" | "D"),
            is_only_forked: count(6)? & PF_FORKNOEXEC != 0,
            zombie: matches!(*fields.first()?, "Z" | "X"),
        })
    }
}

/// The descendants of `root`, which is this process or below it, each after its parent.
pub(crate) fn descendants(root: Pid) -> Vec<Process> {
    let own_pids = numbers("self", "NSpid:");
    let [outermost, _, ..] = own_pids[..] else { return below(root, everyone()) };
    // This /proc is an outer namespace's. Only our own descendants are sure to have a pid in ours.
    let translate = |pid: Pid, key| numbers(&pid.to_string(), key).get(own_pids.len() - 1).copied();
    let mut inner = HashMap::from([(outermost, getpid())]);
    let ours = below(outermost, everyone()).into_iter().filter_map(|process| {
        let pid = translate(process.pid, "NSpid:");
        // The children of one that has just ended have gone to a reaper above it.
        let parent = *inner.get(&process.parent)?;
        inner.insert(process.pid, pid.unwrap_or(parent));
        Some(Process { pid: pid?, group: translate(process.pid, "NSpgid:")?, parent, ..process })
    });
    below(root, ours)
}

/// A process's ids in each pid namespace, from that of `/proc` inwards.
fn numbers(process: &str, key: &str) -> Vec<Pid> {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    line.split_ascii_whitespace().filter_map(|id| id.parse().ok().map(Pid::from_raw)).collect()
}

fn everyone() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(Process::read)
}

fn below(root: Pid, processes: impl Iterator<Item = Process>) -> Vec<Process> {
    let mut children = HashMap::<Pid, Vec<Process>>::new();
    for process in processes {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut visited = 0;
    while let Some(process) = found.get(visited) {
        found.extend(children.remove(&process.pid).unwrap_or_default());
        visited += 1;
    }
    found
}

/// Sends `SIGKILL` to all descendants of `root`, again and again, until only zombies are left.
///
/// `root` must be a child subreaper, or orphans slip away. Processes that the caller may not
/// signal are left, and so are those that still have not died after five seconds.
pub(crate) fn kill_descendants(root: Pid) {
    let give_up = Instant::now() + KILL_PATIENCE;
    let handle = rustix::process::Pid::from_raw(root.as_raw())
        .and_then(|root| pidfd_open(root, PidfdFlags::empty()).ok());
    let has_ended = |handle: &OwnedFd| {
        poll(&mut [PollFd::new(handle.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    };
    let mut quiet_rounds = 0;
    // One quiet round proves little: a walk misses a child whose parent is reaped during it.
    while quiet_rounds < 2 && Instant::now() < give_up {
        quiet_rounds += 1;
        let found = descendants(root);
        // Under a limit on processes, pids are few, and the root's soon names another command.
        if handle.as_ref().is_some_and(has_ended) {
            return;
        }
        for process in found {
            // A zombie is signalled too, since its other threads may live.
            if kill(process.pid, Signal::SIGKILL).is_ok() && !process.zombie {
                quiet_rounds = 0;
            }
        }
        if quiet_rounds == 0 {
            thread::sleep(Duration::from_millis(1));
        }
    }
}
