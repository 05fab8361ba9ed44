//! Lists, undoes and redoes what sessions have changed, during them or afterwards.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use rustix::fs::CWD;
use toolpen_policy::Policy;

use crate::{
    Changes, Location, Omission, Restored,
    apply::Restoration,
    entry::{Delta, Entry, Reason, RelPath, ancestors, is_within},
    git::repository_of,
    journal::{BETWEEN_CALLS, Journal, Step},
    listing, patch,
    plan::{Force, Planner},
    root::Stat,
    undo_log::{self, ChangeId, UndoLog},
    workspace::{Occasion, Workspace},
};

const KILLED: &str = "toolpen was killed during the call, so the change may be yours";

/// The checkpoints of one workspace.
pub struct History {
    workspace: Workspace,
}

/// Which of a session's changes are meant. By default, all.
#[derive(Default)]
pub struct Selection {
    /// Only those of this call and later ones.
    pub from_call: Option<u64>,
    /// Only those of this call and earlier ones.
    pub to_call: Option<u64>,
    /// Only those at or below one of these paths, which are relative to the workspace.
    pub paths: Vec<PathBuf>,
}

/// What one session has changed, less what has been undone.
pub struct SessionChanges {
    /// The session's id, which is the name of its audit log.
    pub id: String,
    /// The call that is still running, or during which toolpen was killed, if it changed anything.
    pub unfinished: Option<u64>,
    journal: Journal,
    log: UndoLog,
    /// Each with its place in the journal.
    steps: Vec<(usize, Step)>,
}

impl History {
    /// `None` if no session has saved anything of this workspace.
    pub fn open(location: &Location, policy: Policy) -> io::Result<Option<Self>> {
        let workspace = location.exists().then(|| Workspace::open(location, policy));
        Ok(workspace.transpose()?.map(|workspace| Self { workspace }))
    }

    /// The ids of the sessions that are on record, oldest first.
    pub fn sessions(&self) -> io::Result<Vec<String>> {
        self.workspace.store.sessions()
    }

    /// Keeps other undos in this workspace waiting until the result is dropped.
    pub fn lock(&self) -> io::Result<impl Sized + use<>> {
        undo_log::lock(&self.workspace.store)
    }

    /// The session whose calls were the last to change anything.
    pub fn last_session(&mut self) -> io::Result<Option<SessionChanges>> {
        let ids = self.sessions()?;
        let mut latest: Option<(u64, SessionChanges)> = None;
        // A journal is written at or after each change, so few need be read.
        let written = |id: &String| {
            let path = self.workspace.store.journal(id);
            Stat::at(CWD, path.as_os_str().as_bytes()).map_or(0, |it| it.modified.cast_unsigned())
        };
        let mut ids: Vec<_> = ids.into_iter().map(|id| (written(&id), id)).collect();
        ids.sort_unstable();
        for (written, id) in ids.into_iter().rev() {
            if latest.as_ref().is_some_and(|(time, _)| *time > written + CLOCK_SLACK) {
                break;
            }
            let session = match self.session(&id) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(_) if latest.as_ref().is_some_and(|(time, _)| *time > written) => continue,
                read => read?,
            };
            let mut made = session.journal.steps.iter().filter(|step| step.call != BETWEEN_CALLS);
            let time = match session.unfinished {
                Some(_) if session.journal.is_live => Some(u64::MAX),
                Some(_) => Some(written),
                None => made.rfind(|step| step.deltas.iter().any(counts)).map(|step| step.time),
            };
            if time > latest.as_ref().map(|(time, _)| *time) {
                latest = time.map(|time| (time, session));
            }
        }
        Ok(latest.map(|(_, session)| session))
    }

    /// The session with this id, which must be one of [`Self::sessions`].
    pub fn session(&mut self, id: &str) -> io::Result<SessionChanges> {
        let store = &self.workspace.store;
        let (journal, log) = (Journal::read(store, id)?, UndoLog::read(store, id)?);
        let (mut steps, mut unfinished) = (in_effect(&journal, &log, 0), None);
        if let Some(&call) = journal.running.last()
            && let Ok(tree) = journal.last_tree(store)
        {
            self.workspace.tree = tree;
            // An undo of earlier calls is not this call's work.
            for undo in log.stack.iter().filter(|undo| undo.during.contains(&call)) {
                let written = undo.taken.iter().filter_map(|(_, path)| undo.deltas.get(path));
                written.for_each(|delta| delta.apply_to(&mut self.workspace.tree));
            }
            let deltas = self.workspace.scan_all(Occasion::Undo)?.deltas;
            let was_undone = log.stack.iter().any(|undo| undo.during.contains(&call));
            unfinished = (was_undone || deltas.iter().any(counts)).then_some(call);
            steps.push((UNRECORDED, Step { call, time: 0, deltas }));
        }
        Ok(SessionChanges { id: id.to_owned(), unfinished, journal, log, steps })
    }

    /// All that checkpoints leave out, as `session` last saw the workspace.
    pub fn left_out(&self, session: &SessionChanges) -> Vec<Omission> {
        let tree = session.journal.last_tree(&self.workspace.store).unwrap_or_default();
        let omit = |(path, node): (&RelPath, &crate::entry::Node)| {
            Some(Omission::skipped(path, node.entry.skipped()?))
        };
        tree.iter().filter_map(omit).collect()
    }

    /// The selected changes as one patch for `git apply`. Repositories and secrets are not in it.
    pub fn patch(&self, session: &SessionChanges, selection: &Selection) -> io::Result<Vec<u8>> {
        let steps = session.select(selection);
        let made = steps.iter().flat_map(|(_, step)| step.deltas.iter().map(|it| (step.call, it)));
        let Workspace { store, coverage, .. } = &self.workspace;
        let is_shown = |Delta { path, before, after, .. }: &&Delta| {
            repository_of(path).is_none()
                && [before, after].into_iter().flatten().all(|entry| entry.skipped().is_none())
                // The policy may have changed since the file was saved.
                && !coverage.is_denied(path, false)
                && !ancestors(path).any(|folder| coverage.is_denied(folder, true))
        };
        let mut text = Vec::new();
        for delta in listing::net(made).0.iter().filter(is_shown) {
            patch::write(store, delta, &mut text).map_err(|error| {
                io::Error::other(format!(
                    "{:?} cannot be shown: {error}",
                    listing::text(&delta.path)
                ))
            })?;
        }
        Ok(text)
    }

    /// Takes the selected changes back. With `force`, conflicts are saved and overwritten.
    pub fn undo(
        &mut self,
        session: &mut SessionChanges,
        selection: &Selection,
        force: bool,
        is_dry_run: bool,
    ) -> io::Result<Restored> {
        let steps = session.select(selection);
        let made =
            || steps.iter().flat_map(|(at, step)| step.deltas.iter().map(move |it| (*at, it)));
        if made().next().is_none() {
            return Ok(Restored::default());
        }
        self.look_at(&session.journal, made().map(|(_, delta)| &delta.path))?;
        let mut planner = Planner::new(&self.workspace, if force { Force::Yes } else { Force::No });
        for delta in session.steps.iter().flat_map(|(_, step)| &step.deltas) {
            // Only a folder's mode is taken from the changes that were not selected.
            if delta.before.as_ref().is_some_and(Entry::is_folder) {
                planner.folders.extend(delta.before.as_ref().map(|it| (&delta.path[..], it)));
            }
        }
        for (at, delta) in made() {
            planner.origins.entry(&delta.path).or_insert(delta.before.as_ref());
            // To bring a deleted file back can cost no one anything.
            if at == UNRECORDED
                && !session.journal.is_live
                && delta.after.is_some()
                && counts(delta)
            {
                planner.doubt(&delta.path, KILLED);
            }
        }
        steps.iter().rev().for_each(|(_, step)| planner.take_back(&step.deltas));
        if is_dry_run {
            return Ok(Restoration::new(&self.workspace, planner.finish()).report());
        }
        let mut restoration = Restoration::prepare(&self.workspace, planner.finish())?;
        let taken = |restoration: &Restoration| -> Vec<ChangeId> {
            let taken =
                made().filter(|(at, it)| *at != UNRECORDED && !restoration.has_left(&it.path));
            taken.map(|(at, delta)| (at, delta.path.clone())).collect()
        };
        if !restoration.deltas.is_empty() || !taken(&restoration).is_empty() {
            session
                .log
                .begin(&restoration.deltas, &Vec::from_iter(session.journal.running.clone()))?;
            restoration.write();
            session.log.finish(&taken(&restoration))?;
        }
        Ok(restoration.report())
    }

    /// Takes back the last undo in `session`, or else in any, and says whose it was. What `force`
    /// overwrites is saved, and comes back with the next redo.
    pub fn redo(
        &mut self,
        session: Option<String>,
        force: bool,
    ) -> io::Result<Option<(String, Restored)>> {
        let mut logs = Vec::new();
        for id in session.map_or_else(|| self.sessions(), |id| Ok(vec![id]))? {
            logs.push((UndoLog::read(&self.workspace.store, &id)?, id));
        }
        let time = |log: &UndoLog| log.stack.last().map(|undo| undo.time);
        let last = logs.into_iter().max_by_key(|(log, _)| time(log));
        let Some((mut log, id)) = last else { return Ok(None) };
        let Some(undo) = log.stack.last() else { return Ok(None) };
        let deltas = Vec::from_iter(undo.deltas.values().cloned());
        let journal = Journal::read(&self.workspace.store, &id)?;
        self.look_at(&journal, deltas.iter().map(|delta| &delta.path))?;
        let mut planner = Planner::new(&self.workspace, if force { Force::Yes } else { Force::No });
        planner.take_back(&deltas);
        let mut restoration = Restoration::prepare(&self.workspace, planner.finish())?;
        let mut overwritten = restoration.deltas.clone();
        overwritten.retain(|delta| restoration.plan.forced.contains(&delta.path));
        if !overwritten.is_empty() {
            log.set_aside(&overwritten)?;
        }
        restoration.write();
        let is_left =
            |path: &RelPath| !restoration.plan.conflicts.is_empty() && restoration.has_left(path);
        log.redone(&Vec::from_iter(deltas.into_iter().map(|it| it.path).filter(is_left)))?;
        Ok(Some((id, restoration.report())))
    }

    /// Makes the tree true at and below `paths`, and on the way to them.
    fn look_at<'p>(
        &mut self,
        journal: &Journal,
        paths: impl Iterator<Item = &'p RelPath>,
    ) -> io::Result<()> {
        // Without the session's tree, all is read anew.
        self.workspace.tree = journal.last_tree(&self.workspace.store).unwrap_or_default();
        let (mut wanted, mut sound) = (BTreeSet::new(), HashSet::new());
        for path in paths {
            let is_unsound = |folder: &&'p [u8]| {
                let is_folder = || {
                    self.workspace.entry(folder).is_some_and(Entry::is_folder)
                        && self.workspace.root.folder(folder).is_ok()
                };
                !(sound.contains(*folder) || (is_folder() && sound.insert(*folder)))
            };
            wanted.insert(ancestors(path).find(is_unsound).unwrap_or(path).to_vec());
        }
        self.workspace.scan(wanted, Occasion::Undo).map(drop)
    }
}

/// The place of a step that the journal does not have, since its call has not ended.
const UNRECORDED: usize = usize::MAX;
/// File times come from a coarser clock than steps' times do. In nanoseconds.
const CLOCK_SLACK: u64 = 2_000_000_000;

impl SessionChanges {
    /// The selected changes, call by call.
    pub fn list(&self, selection: &Selection) -> Changes {
        let (steps, mut changes) = (self.select(selection), Changes::default());
        for call in BTreeSet::from_iter(steps.iter().map(|(_, step)| step.call)) {
            let own = steps.iter().filter(|(_, step)| step.call == call);
            let deltas = own.flat_map(|(_, step)| step.deltas.iter().map(|delta| (call, delta)));
            changes.add(&listing::net(deltas).0, |_| call);
        }
        changes
    }

    /// Whether any of its changes have been undone.
    pub fn has_undone(&self) -> bool {
        !self.log.stack.is_empty()
    }

    fn select(&self, Selection { from_call, to_call, paths }: &Selection) -> Vec<(usize, Step)> {
        let calls = from_call.unwrap_or(0)..=to_call.unwrap_or(u64::MAX);
        let is_named = |delta: &&Delta| {
            let mut paths = paths.iter().map(|path| path.as_os_str().as_bytes());
            paths.len() == 0 || paths.any(|path| is_within(&delta.path, path))
        };
        let steps = self.steps.iter().filter(|(_, step)| calls.contains(&step.call));
        let narrow = |(at, step): &(usize, Step)| {
            (*at, Step { deltas: step.deltas.iter().filter(is_named).cloned().collect(), ..*step })
        };
        steps.map(narrow).collect()
    }
}

/// Whether a person would call it a change. A test run that only fills a cache has made none.
pub(crate) fn counts(delta: &Delta) -> bool {
    !delta.is_refresh
        && delta.skipped().is_none_or(|reason| {
            delta.before.is_some()
                && reason != Reason::Special
                && (reason != Reason::Generated || delta.after.is_none())
        })
}

/// The calls' steps from the one at `start` on, less what has been undone, each with its place.
pub(crate) fn in_effect(journal: &Journal, log: &UndoLog, start: usize) -> Vec<(usize, Step)> {
    let taken = log.stack.iter().flat_map(|undo| &undo.taken);
    let taken: HashSet<_> = taken.map(|(at, path)| (*at, path)).collect();
    let steps = journal.steps.iter().enumerate().skip(start);
    let keep = |(at, step): (usize, &Step)| {
        let is_undos_own = |delta: &Delta| {
            let mut meanwhile = log.stack.iter().filter(|undo| undo.during.contains(&step.call));
            meanwhile.any(|undo| {
                step.time > undo.time
                    && undo.deltas.get(&delta.path).is_some_and(|it| it.after == delta.after)
            })
        };
        let kept =
            step.deltas.iter().filter(|it| !taken.contains(&(at, &it.path)) && !is_undos_own(it));
        (at, Step { deltas: kept.cloned().collect(), ..*step })
    };
    steps.filter(|(_, step)| step.call != BETWEEN_CALLS).map(keep).collect()
}
