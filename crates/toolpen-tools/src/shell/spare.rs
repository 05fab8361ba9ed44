//! A program that was started ahead of its call, and waits on a pipe for the word to go on.
//!
//! It is used only if a fresh one would start just as it did. It ends by itself when it has waited
//! for [`LIFETIME`], or when its pipe is closed, so an idle worker needs no timer.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use toolpen_policy::Limits;

use super::context::Context;

/// Longer than a model usually thinks.
pub(crate) const LIFETIME: Duration = Duration::from_secs(30);
/// One that is this near to its end might leave just as it is told to go on.
const MARGIN: Duration = Duration::from_secs(3);
/// A call that follows another this soon leaves a spare no time to start.
const HURRIED_GAP: Duration = Duration::from_millis(10);
/// So many of those in a row come from a program, and not from a model's few parallel calls.
const HURRIED_CALLS: u32 = 8;
/// The kernel often wakes a reply's reader on the writer's core, where a fork would hold it up.
const TIME_FOR_THE_REPLY: Duration = Duration::from_micros(500);
/// With one of these, a program's start runs the agent's own code, or reads the clock.
const UNFORESEEABLE: [&str; 5] = ["BASH_ENV", "LD_AUDIT", "LD_PRELOAD", "SECONDS", "TMOUT"];

/// All that a program's start depends on, as far as it can be told from outside.
#[derive(PartialEq)]
pub(crate) struct StartConditions {
    pub program: PathBuf,
    pub context: Context,
    /// Of the program, and of the directory. A path can come to mean another file, or get a mask.
    identities: [Option<Identity>; 2],
    is_under_broker: bool,
}

#[derive(PartialEq)]
struct Identity {
    place: (u64, u32, u32, u64),
    /// A directory's changes do not matter, so long as it can be entered.
    changed: Option<(i64, u32)>,
}

impl StartConditions {
    pub(crate) fn new(program: &Path, context: &Context) -> Self {
        let identities = [identify(program, true), identify(&context.cwd.join("."), false)];
        let is_under_broker = toolpen_sandbox::broker::is_engaged();
        Self { program: program.to_owned(), context: context.clone(), identities, is_under_broker }
    }
}

fn identify(path: &Path, with_changes: bool) -> Option<Identity> {
    let wanted = StatxFlags::INO | StatxFlags::CTIME | StatxFlags::MNT_ID;
    let found = statx(CWD, path, AtFlags::empty(), wanted).ok()?;
    Some(Identity {
        place: (found.stx_mnt_id, found.stx_dev_major, found.stx_dev_minor, found.stx_ino),
        changed: with_changes.then_some((found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec)),
    })
}

/// Holds at most one.
pub(crate) struct Spare<T> {
    slot: Mutex<Option<(StartConditions, Instant, T)>>,
    pub pace: Pace,
}

/// When the last call ended, and how many in a row came at once after the one before.
#[derive(Default)]
pub(crate) struct Pace(Mutex<(Option<Instant>, u32)>);

impl Pace {
    /// Notes that a call begins. If it is hurried, the next spare should start beside it.
    pub(crate) fn is_hurried(&self) -> bool {
        let (ended, streak) = &mut *self.0.lock();
        let is_soon = ended.take().is_some_and(|at| at.elapsed() < HURRIED_GAP);
        *streak = if is_soon { streak.saturating_add(1) } else { 0 };
        *streak >= HURRIED_CALLS
    }

    fn is_at_leisure(&self) -> bool {
        self.0.lock().1 < HURRIED_CALLS
    }

    pub(crate) fn note_end(&self) {
        self.0.lock().0 = Some(Instant::now());
    }
}

impl<T> Default for Spare<T> {
    fn default() -> Self {
        Self { slot: Mutex::new(None), pace: Pace::default() }
    }
}

impl<T> Spare<T> {
    /// The one that was started under these conditions, if there is one.
    pub(crate) fn take(&self, conditions: &StartConditions) -> Option<T> {
        let fits = |(its, born, _): &mut (StartConditions, Instant, T)| {
            its == conditions && born.elapsed() < LIFETIME - MARGIN
        };
        self.slot.lock().take_if(fits).map(|(_, _, spare)| spare)
    }

    /// Whichever one there is.
    pub(crate) fn retire(&self) -> Option<T> {
        self.slot.lock().take().map(|(_, _, spare)| spare)
    }

    /// Has one ready for `conditions`. A call that comes meanwhile waits for it, which is no slower
    /// than starting its own.
    pub(crate) fn refill(
        &self,
        conditions: StartConditions,
        limits: &Limits,
        start: impl FnOnce(&StartConditions) -> Option<T>,
    ) {
        // It would count against a limit, and keep the watchdog awake.
        if limits.memory.is_some()
            || limits.processes.is_some()
            || conditions.identities.iter().any(Option::is_none)
            || UNFORESEEABLE.iter().any(|name| conditions.context.var(name).is_some())
        {
            return;
        }
        let (mut slot, born) = (self.slot.lock(), Instant::now());
        if !slot
            .as_ref()
            .is_some_and(|(its, born, _)| *its == conditions && born.elapsed() < MARGIN)
        {
            if self.pace.is_at_leisure() {
                thread::sleep(TIME_FOR_THE_REPLY);
            }
            *slot = start(&conditions).map(|spare| (conditions, born, spare));
        }
    }
}
