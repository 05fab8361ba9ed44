//! `[limits]` on memory and processes: a ceiling in the kernel where this host has one, and a
//! watchdog that ends the offender and names the limit.
//!
//! The watchdog is needed either way, or a fork loop would leave no room for the next command.

use std::{
    collections::HashMap,
    fs, io,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use nix::{
    sys::{
        resource::{Resource, setrlimit},
        signal::{Signal, kill},
        utsname::uname,
    },
    unistd::{AccessFlags, Pid, access, geteuid, getpid},
};
use toolpen_policy::{Denial, Limit, Limits};

use crate::{
    Mechanism, SetupError, Step, lock,
    process::{Process, descendants, kill_descendants},
};

const INTERVAL: Duration = Duration::from_millis(20);
/// The kernel gives out the pids below this only once.
const RESERVED_PIDS: u64 = 300;
/// Room under the kernel's ceiling for the worker's threads, the broker's and the supervisors.
const OWN_TASKS: u64 = 16;

/// Whether the kernel itself refuses a process past the limit, in a sandbox that has namespaces.
pub fn has_process_ceiling() -> bool {
    // RLIMIT_NPROC never holds for root, and counts by user namespace only from 5.14. Before 6.14,
    // `pid_max` is the host's own.
    if !geteuid().is_root() {
        return kernel_version() >= (5, 14);
    }
    let is_writable =
        |name| access(&Path::new("/proc/sys/kernel").join(name), AccessFlags::W_OK).is_ok();
    kernel_version() >= (6, 14) && ["pid_max", "ns_last_pid"].into_iter().all(is_writable)
}

fn kernel_version() -> (u32, u32) {
    let release = uname().map(|it| it.release().to_string_lossy().into_owned()).unwrap_or_default();
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map(|it| it.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// Run by the worker while it has its capabilities, and still sees the host's `/proc`.
pub(crate) fn apply(limits: &Limits, mechanism: Mechanism) -> Result<(), SetupError> {
    match (mechanism, &limits.processes, &limits.storage) {
        // Where this fails, the watchdog alone holds the limit.
        (Mechanism::Mounts, Some(limit), _) => drop(set_process_ceiling(limit)),
        (Mechanism::Mounts, ..) | (.., None) => {}
        (.., Some(storage)) => {
            let cause = format!("{} cannot be enforced without namespaces", storage.reached().rule);
            return Err(Step::Root.refused(cause, "remove it, or see `toolpen doctor`".to_owned()));
        }
    }
    Ok(())
}

fn set_process_ceiling(limit: &Limit) -> io::Result<()> {
    if !has_process_ceiling() || getpid() != Pid::from_raw(1) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let ceiling = limit.value + OWN_TASKS;
    if !geteuid().is_root() {
        // The keeper counts too.
        return Ok(setrlimit(Resource::RLIMIT_NPROC, ceiling + 1, ceiling + 1)?);
    }
    fs::write("/proc/sys/kernel/pid_max", (RESERVED_PIDS + ceiling - 1).to_string())?;
    fs::write("/proc/sys/kernel/ns_last_pid", RESERVED_PIDS.to_string())
}

/// Looks at this process's descendants 50 times a second, and sleeps while there are none.
pub struct Watchdog {
    shared: Arc<Shared>,
    thread: Thread,
}

struct Shared {
    limits: Limits,
    /// A session's commands each have one. Under `run` there is one program, and no other.
    has_supervisors: bool,
    calls: AtomicUsize,
    reached: Mutex<Vec<Denial>>,
    /// Held from a look to the end of its kill. So a call, which ends with a look, never returns
    /// while its processes are still being killed.
    inspecting: Mutex<()>,
}

impl Watchdog {
    /// `None` if there is nothing to watch for.
    pub(crate) fn start(limits: &Limits, has_supervisors: bool) -> io::Result<Option<Self>> {
        if limits.memory.is_none() && limits.processes.is_none() {
            return Ok(None);
        }
        let shared = Arc::new(Shared {
            limits: limits.clone(),
            has_supervisors,
            calls: 0.into(),
            reached: Mutex::default(),
            inspecting: Mutex::default(),
        });
        let watched = Arc::clone(&shared);
        let watch = move || {
            loop {
                let is_busy = watched.calls.load(Ordering::SeqCst) > 0;
                if watched.inspect() || is_busy { thread::sleep(INTERVAL) } else { thread::park() }
            }
        };
        let thread =
            thread::Builder::new().name("watchdog".to_owned()).spawn(watch)?.thread().clone();
        Ok(Some(Self { shared, thread }))
    }

    /// Looks now. Call it before ending a program's children, which may be past a limit.
    pub fn inspect(&self) {
        self.shared.inspect();
    }

    /// Runs `work`, which may start programs. Also returns the limits reached since the last time.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Denial>) {
        self.shared.calls.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        let outcome = work();
        self.shared.inspect();
        self.shared.calls.fetch_sub(1, Ordering::SeqCst);
        (outcome, std::mem::take(&mut lock(&self.shared.reached)))
    }
}

impl Shared {
    /// Enforces the limits. Returns whether any program is running.
    fn inspect(&self) -> bool {
        let _alone = lock(&self.inspecting);
        let processes = descendants(getpid());
        let is_supervisor = |process: &&Process| self.has_supervisors && process.parent == getpid();
        let supervisors = processes.iter().filter(is_supervisor).count() as u64;
        let tasks: u64 = processes.iter().map(|process| process.threads).sum();
        let own_threads = || fs::read_dir("/proc/self/task").map_or(1, Iterator::count) as u64;
        let is_passed = |limit: &&Limit| {
            tasks.saturating_sub(supervisors) > limit.value
                || tasks + own_threads() >= limit.value + OWN_TASKS
        };
        if let Some(limit) = self.limits.processes.as_ref().filter(is_passed) {
            self.record(limit);
            let largest = largest_tree(&processes).filter(|_| self.has_supervisors);
            kill_descendants(largest.unwrap_or_else(getpid));
        } else if let Some(limit) = &self.limits.memory
            && let Some(hog) = memory_hog(&processes, limit.value)
        {
            self.record(limit);
            let _ = kill(hog, Signal::SIGKILL);
        }
        !processes.is_empty()
    }

    /// Before the kill, so that the call which ends by it finds the reason.
    fn record(&self, limit: &Limit) {
        let (mut reached, denial) = (lock(&self.reached), limit.reached());
        if !reached.contains(&denial) {
            reached.push(denial);
        }
    }
}

/// The child of ours that has the most below it.
fn largest_tree(processes: &[Process]) -> Option<Pid> {
    let (mut roots, mut sizes) = (HashMap::new(), HashMap::<Pid, u64>::new());
    // Each process comes after its parent.
    for process in processes {
        let root = roots.get(&process.parent).copied().unwrap_or(process.pid);
        roots.insert(process.pid, root);
        *sizes.entry(root).or_default() += process.threads;
    }
    sizes.into_iter().max_by_key(|(_, size)| *size).map(|(root, _)| root)
}

/// The largest process, if all together hold more than `limit` bytes that no file backs.
fn memory_hog(processes: &[Process], limit: u64) -> Option<Pid> {
    // Resident sizes count a shared page in each process. They are cheap, and never too low.
    if processes.iter().map(|process| process.resident_bytes).sum::<u64>() <= limit {
        return None;
    }
    let shares: Vec<_> = processes.iter().map(|it| (share_of_memory(it), it.pid)).collect();
    let total: u64 = shares.iter().map(|(bytes, _)| bytes).sum();
    shares.into_iter().max().filter(|_| total > limit).map(|(_, pid)| pid)
}

fn share_of_memory(process: &Process) -> u64 {
    // A program can hide this file, and is then charged for all that it has resident.
    let Ok(totals) = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.entry)) else {
        return process.resident_bytes;
    };
    let kibibytes = |line: &str| {
        let (key, rest) = line.split_once(':')?;
        matches!(key, "Pss_Anon" | "Pss_Shmem" | "SwapPss")
            .then(|| rest.split_whitespace().next()?.parse::<u64>().ok())?
    };
    totals.lines().filter_map(kibibytes).sum::<u64>() * 1024
}
