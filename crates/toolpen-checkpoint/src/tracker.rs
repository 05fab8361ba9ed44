//! Follows one session's workspace, and puts each change down to a call or to the user.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs, io,
    path::PathBuf,
};

use toolpen_policy::{Policy, text::hex};

use crate::{
    Changes, Location, Progress, Restored,
    apply::Restoration,
    entry::{Delta, Digest, Entry, RelPath, as_path, parse_digest, split},
    git::repository_of,
    journal::{BETWEEN_CALLS, Journal, Record, RecordFile},
    listing, loss,
    plan::{Force, Planner},
    prune,
    undo_log::{self, UndoLog},
    watch::Watcher,
    workspace::{Occasion, Scan, Workspace, compare},
};

/// Closing an inotify instance takes as long as a scan of this many entries.
const WORTH_WATCHING: usize = 3000;
/// Of git's index, for about that many.
const WORTH_WATCHING_BYTES: u64 = 80 * WORTH_WATCHING as u64;
/// Those of one call, which is all that a short session makes.
const SCANS_BEFORE_WATCHING: u32 = 2;

/// What a call changes files with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    /// A file tool, which changes just what it was told to.
    Tool,
    /// A program, which may change anything.
    Program,
}

/// What a call did to the workspace.
#[derive(Debug, Default)]
pub struct CallChanges {
    /// The changed paths, as [`crate::Change`] has them.
    pub paths: Vec<String>,
    /// The folders of the work tree in which something changed, as absolute paths.
    pub folders: Vec<PathBuf>,
    /// What the caller should be told.
    pub warnings: Vec<String>,
}

/// How a session is tracked.
pub struct TrackerOptions {
    /// Names the journal, and must sort by time.
    pub session: String,
    /// The size that pruning aims at.
    pub keep_bytes: Option<u64>,
    /// For the first checkpoint.
    pub progress: Option<Progress>,
    /// The start of a command line that reaches this profile, such as `toolpen -p work`.
    pub command: String,
    /// Why this workspace is not to be saved, if it is not.
    pub refusal: Option<String>,
}

/// One session's checkpoints. Nothing is read or written until the first call begins.
///
/// Its methods block. No failure keeps a call from running: it becomes a warning, once.
pub struct Tracker {
    location: Location,
    policy: Policy,
    session: String,
    keep_bytes: Option<u64>,
    progress: Option<Progress>,
    command: String,
    started: Option<Started>,
    /// Why it has stopped for good.
    stopped: Option<String>,
    running: BTreeMap<u64, Running>,
    /// Files that commands have made, and no one has edited. Their removal is no loss.
    disposable: HashSet<RelPath>,
    warning: Option<String>,
    has_warned: bool,
}

struct Started {
    workspace: Workspace,
    journal: RecordFile,
    scans: u32,
    may_watch: bool,
    /// The last scan failed, so the events that it took are lost.
    is_behind: bool,
    is_worth_keeping: bool,
    /// Calls that are over, but whose end could not be journalled.
    unended: Vec<u64>,
}

struct Running {
    writer: Writer,
    deltas: Vec<Delta>,
}

impl Tracker {
    /// A tracker for the workspace of `policy`, whose store is at `location`.
    pub fn new(location: Location, policy: Policy, options: TrackerOptions) -> Self {
        let TrackerOptions { session, keep_bytes, progress, command, refusal } = options;
        Self {
            location,
            policy,
            session,
            keep_bytes,
            progress,
            command,
            started: None,
            stopped: refusal,
            running: BTreeMap::new(),
            disposable: HashSet::new(),
            warning: None,
            has_warned: false,
        }
    }

    /// Whether nothing has changed since the last scan, so that `begin` and `end` will be instant.
    pub fn is_quiet(&self) -> bool {
        let is_quiet = |it: &Started| {
            let Workspace { watcher, linked, .. } = &it.workspace;
            !it.is_behind && linked.is_empty() && watcher.as_ref().is_some_and(Watcher::is_quiet)
        };
        (self.stopped.is_some() || self.started.as_ref().is_some_and(is_quiet))
            && self.running.values().all(|call| call.deltas.is_empty())
    }

    /// Saves the workspace as it is before `call`, which is a number in the audit log.
    pub fn begin(&mut self, call: u64, writer: Writer) {
        let begun = self.catch_up(None).and_then(|it| it.journal.write(&Record::Begin(call)));
        match begun {
            Ok(()) => drop(self.running.insert(call, Running { writer, deltas: Vec::new() })),
            Err(error) => self.warn_of_failure(&error),
        }
    }

    /// Saves what `call` has changed.
    pub fn end(&mut self, call: u64) -> CallChanges {
        let mut changes = CallChanges::default();
        if self.running.contains_key(&call) {
            let ended =
                self.catch_up(Some(call)).and_then(|it| it.journal.write(&Record::End(call)));
            if let Err(error) = ended {
                self.warn_of_failure(&error);
                if let Some(started) = &mut self.started {
                    started.unended.push(call);
                    started.is_worth_keeping = true;
                }
            }
        }
        if let Some(running) = self.running.remove(&call).filter(|it| !it.deltas.is_empty()) {
            changes = self.describe(call, &running);
        }
        changes.warnings.extend(self.take_warning());
        changes
    }

    /// The same for a call that gives no result. Its warnings wait for the next one.
    pub fn end_cancelled(&mut self, call: u64) {
        let warnings = self.end(call).warnings;
        self.warning = (!warnings.is_empty()).then(|| warnings.join("\n"));
    }

    /// The warning that is waiting, if there is one. [`Self::end`] takes it too.
    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    fn warn_of_failure(&mut self, error: &io::Error) {
        let which = if self.stopped.is_some() { "This call and later ones" } else { "This call" };
        self.warn(format!("{which} cannot be undone: {error}."));
    }

    fn warn(&mut self, warning: String) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.warning = Some(warning);
        }
    }

    /// Journals all that has changed, as the work of `call`, or else of the latest that is running.
    fn catch_up(&mut self, call: Option<u64>) -> io::Result<&mut Started> {
        if let Some(why) = &self.stopped {
            return Err(io::Error::other(why.clone()));
        }
        let call = call.or(self.running.keys().next_back().copied()).unwrap_or(BETWEEN_CALLS);
        let scanned = match &mut self.started {
            Some(started) => started.scan(call),
            None => self.start(),
        };
        let scan = scanned.inspect_err(|error| {
            if error.kind() == io::ErrorKind::QuotaExceeded && error.raw_os_error().is_none() {
                self.stopped = Some(error.to_string());
                // What changes from now on may be anyone's, as after a kill.
                self.started.as_ref().inspect(|it| it.journal.unlock());
            }
        })?;
        if let Some(why) = scan.shortage {
            self.warn(format!(
                "Changes to some files cannot be undone, as no copy was saved: {why}."
            ));
        }
        match self.running.get_mut(&call) {
            Some(running) => running.deltas.extend(scan.deltas),
            None if self.disposable.is_empty() => {}
            None => scan.deltas.iter().for_each(|it| _ = self.disposable.remove(&it.path)),
        }
        self.started.as_mut().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// Takes the first checkpoint. It starts from the last one that any session saved.
    fn start(&mut self) -> io::Result<Scan> {
        let mut workspace = Workspace::open(&self.location, self.policy.clone())?;
        let store = &workspace.store;
        let saved = store.latest().and_then(|digest| Some((digest, store.tree(digest).ok()?)));
        let (mut base, tree) = saved.map_or_else(Default::default, |(it, tree)| (Some(it), tree));
        let is_large = tree.len() > WORTH_WATCHING
            || workspace.root.file(b".git/index").is_ok_and(|it| it.1.size > WORTH_WATCHING_BYTES);
        workspace.tree = tree;
        workspace.recall_secrets(Occasion::BetweenCalls);
        workspace.watcher = is_large.then(Watcher::new).flatten();
        workspace.progress = self.progress.take();
        let scan = workspace.scan_all(Occasion::BetweenCalls);
        workspace.progress.take().inspect(|show| show(0, 0));
        let scan = scan?;

        // Saving a large tree anew costs more than reading a few files again next time.
        base.take_if(|_| scan.effort + scan.deltas.len() as u64 > workspace.tree.len() as u64 / 2);
        let first = base.map_or_else(|| workspace.store.put_tree(&workspace.tree), Ok)?;
        let mut journal = RecordFile::open(&workspace.store.journal(&self.session), 0)?;
        journal.write(&Record::Base(first))?;
        if base.is_some() && !scan.deltas.is_empty() {
            journal.write(&Record::Step(BETWEEN_CALLS, &scan.deltas))?;
        }
        self.started = Some(Started {
            workspace,
            journal,
            scans: 1,
            may_watch: !is_large,
            is_behind: false,
            is_worth_keeping: false,
            unended: Vec::new(),
        });
        Ok(scan)
    }

    fn describe(&mut self, call: u64, Running { writer, deltas }: &Running) -> CallChanges {
        let Some(Started { workspace, .. }) = &self.started else { return CallChanges::default() };
        let (deltas, _) = listing::net(deltas.iter().map(|delta| (call, delta)));
        let mut listed = Changes::default();
        listed.add(&deltas, |_| call);
        let mut warnings = Vec::new();
        if *writer == Writer::Program {
            let lost = loss::find(&workspace.store, &deltas, &self.disposable);
            let unsaved = loss::find_unsaved(&deltas, &self.disposable);
            warnings.extend(self.loss_warning(call, &lost, &unsaved));
        }
        let mut folders = BTreeSet::new();
        for Delta { path, before, after, .. } in deltas.iter().filter(|it| !it.is_refresh) {
            if *writer == Writer::Tool || after.is_none() {
                self.disposable.remove(path);
            } else if before.is_none() {
                self.disposable.insert(path.clone());
            }
            let is_covered = before.as_ref().or(after.as_ref()).and_then(Entry::skipped).is_none();
            if is_covered && repository_of(path).is_none() {
                folders.insert(split(path).0);
            }
        }
        let absolute = |folder| self.policy.workspace().join(as_path(folder));
        let uncovered = listed.not_covered.into_iter().map(|it| it.path);
        CallChanges {
            paths: listed.changes.into_iter().map(|it| it.path).chain(uncovered).collect(),
            folders: folders.into_iter().map(absolute).collect(),
            warnings,
        }
    }

    fn loss_warning(&self, call: u64, lost: &[String], unsaved: &[String]) -> Option<String> {
        let name = |paths: &[String]| {
            let shown = paths.iter().take(loss::MAX_NAMED - 1).map(|path| format!("{path:?}"));
            let more = (paths.len() == loss::MAX_NAMED).then(|| "and more".to_owned());
            shown.chain(more).collect::<Vec<_>>().join(", ")
        };
        let mut sentences = Vec::new();
        if !lost.is_empty() {
            sentences.push(format!(
                "Call {call} destroyed work that git does not hold ({}); the user can bring it back \
                 with `{} undo --session {} --to {call}`.",
                name(lost),
                self.command,
                self.session
            ));
        }
        if !unsaved.is_empty() {
            sentences.push(format!("No checkpoint holds the deleted {}.", name(unsaved)));
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// Saves the workspace as it is, and returns a mark for that state.
    pub fn checkpoint(&mut self) -> io::Result<String> {
        let Started { workspace, journal, is_worth_keeping, .. } = self.catch_up(None)?;
        let tree = workspace.store.put_tree(&workspace.tree)?;
        journal.write(&Record::Mark(tree))?;
        *is_worth_keeping = true;
        Ok(hex(&tree))
    }

    /// How the workspace differs from the mark `since`. Without one, what this session's calls have
    /// changed in all.
    pub fn changes(&mut self, since: Option<&str>) -> io::Result<Changes> {
        let session = self.session.clone();
        let workspace = &self.catch_up(None)?.workspace;
        let mark = since.map(parse_mark).transpose()?;
        let (journal, log) = (
            Journal::read(&workspace.store, &session)?,
            UndoLog::read(&workspace.store, &session)?,
        );
        let steps = crate::history::in_effect(&journal, &log, steps_before(&journal, mark));
        let made = steps.iter().flat_map(|(_, step)| step.deltas.iter().map(|it| (step.call, it)));
        let (mut deltas, calls) = listing::net(made);
        match mark {
            Some(mark) => deltas = since_mark(workspace, mark)?,
            None => deltas.retain(|it| {
                !workspace.store.alike(&it.path, it.before.as_ref(), it.after.as_ref())
            }),
        }
        let mut changes = Changes::default();
        changes.add(&deltas, |path| calls.get(path).copied().unwrap_or(BETWEEN_CALLS));
        Ok(changes)
    }

    /// Puts the workspace back as it was at `mark`, whoever has changed it. It can be redone.
    pub fn restore(&mut self, mark: &str) -> io::Result<Restored> {
        let (session, mark) = (self.session.clone(), parse_mark(mark)?);
        let started = self.catch_up(None)?;
        started.is_worth_keeping = true;
        let workspace = &started.workspace;
        let _lock = undo_log::lock(&workspace.store)?;
        let journal = Journal::read(&workspace.store, &session)?;
        let mut log = UndoLog::read(&workspace.store, &session)?;
        let mut planner = Planner::new(workspace, Force::Exactly);
        planner.take_back(&since_mark(workspace, mark)?);
        let steps = crate::history::in_effect(&journal, &log, steps_before(&journal, Some(mark)));
        let taken =
            steps.iter().flat_map(|(at, step)| step.deltas.iter().map(|it| (*at, it.path.clone())));
        let mut restoration = Restoration::prepare(workspace, planner.finish())?;
        log.begin(&restoration.deltas, &Vec::from_iter(journal.running.clone()))?;
        restoration.write();
        log.finish(&Vec::from_iter(taken.filter(|(_, path)| !restoration.has_left(path))))?;
        let restored = restoration.report();
        self.disposable.clear();
        self.catch_up(None)?;
        Ok(restored)
    }

    /// Ends the calls that are still running, and prunes the store if that is due.
    pub fn close(&mut self) {
        while let Some(&call) = self.running.keys().next_back() {
            self.end(call);
        }
        self.stopped = Some("the session is closed".to_owned());
        let Some(Started { workspace, journal, is_worth_keeping, .. }) = self.started.take() else {
            return;
        };
        if !is_worth_keeping {
            let _ = fs::remove_file(workspace.store.journal(&self.session));
        }
        drop(journal);
        prune::when_due(&workspace.store, self.keep_bytes);
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.close();
    }
}

impl Started {
    fn scan(&mut self, call: u64) -> io::Result<Scan> {
        // Or an undo would take all that the user does from now on for their work.
        while let Some(&over) = self.unended.last() {
            self.journal.write(&Record::End(over))?;
            self.unended.pop();
        }
        let workspace = &mut self.workspace;
        let mut paths = BTreeSet::from([Vec::new()]);
        if workspace.watcher.take_if(|watcher| watcher.has_gap()).is_some() {
            self.may_watch = false;
        } else if let Some(watcher) = &mut workspace.watcher {
            let named = watcher.take_paths();
            if !self.is_behind {
                paths = named;
                paths.extend(workspace.linked.iter().cloned());
            }
        } else if self.may_watch && self.scans >= SCANS_BEFORE_WATCHING {
            (workspace.watcher, self.may_watch) = (Watcher::new(), false);
        }
        if paths.is_empty() {
            return Ok(Scan::default());
        }
        (self.scans, self.is_behind) = (self.scans.saturating_add(1), true);
        let occasion =
            if call == BETWEEN_CALLS { Occasion::BetweenCalls } else { Occasion::InCall };
        let scan = workspace.scan(paths, occasion)?;
        self.is_behind = workspace.watcher.as_ref().is_some_and(Watcher::has_gap);
        if !scan.deltas.is_empty() {
            self.is_worth_keeping |=
                call != BETWEEN_CALLS && scan.deltas.iter().any(crate::history::counts);
            self.journal.write(&Record::Step(call, &scan.deltas))?;
        }
        Ok(scan)
    }
}

fn parse_mark(mark: &str) -> io::Result<Digest> {
    parse_digest(mark).ok_or_else(unknown_mark)
}

fn unknown_mark() -> io::Error {
    io::Error::other(
        "this workspace has no such checkpoint; pass a mark that `checkpoint` returned",
    )
}

/// A mark from another session precedes all of this one's steps.
fn steps_before(journal: &Journal, mark: Option<Digest>) -> usize {
    journal.marks.iter().rfind(|(tree, _)| Some(*tree) == mark).map_or(0, |(_, steps)| *steps)
}

fn since_mark(workspace: &Workspace, mark: Digest) -> io::Result<Vec<Delta>> {
    let then = workspace.store.tree(mark).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => unknown_mark(),
        _ => io::Error::other(format!("the checkpoint cannot be used: {error}")),
    })?;
    Ok(compare(&workspace.store, then, &Vec::from_iter(workspace.tree.clone())))
}
