//! Visits in parallel the files under a folder that the policy allows, and counts the others.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::{Mutex, RwLock};
use toolpen_policy::{Access, Target};

use super::glob::Glob;
use crate::{
    call::Call,
    files::{AccessError, Ignores, VERSION_STORES},
};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A file, and what the visit learned of it.
pub(super) struct Found<T> {
    pub path: PathBuf,
    pub value: T,
}

/// What holds for all the entries of a folder.
struct Folder {
    path: OsString,
    ignores: Ignores,
    is_allowed: bool,
}

pub(super) struct Walk<'a> {
    call: &'a Call<'a>,
    root: &'a Path,
    /// Each folder entered. A folder is always entered before its entries are met.
    folders: RwLock<HashMap<OsString, Arc<Folder>>>,
    deadline: Instant,
    timed_out: AtomicBool,
    met_an_allowed_file: AtomicBool,
    denied: AtomicUsize,
    unreadable: AtomicUsize,
    too_long: AtomicUsize,
}

impl<'a> Walk<'a> {
    /// `root` is a real path, and no link below it is followed.
    pub(super) fn new(call: &'a Call<'a>, root: &'a Path) -> Self {
        Self {
            call,
            root,
            folders: RwLock::default(),
            deadline: Instant::now() + TIME_LIMIT,
            timed_out: AtomicBool::new(false),
            met_an_allowed_file: AtomicBool::new(false),
            denied: AtomicUsize::new(0),
            unreadable: AtomicUsize::new(0),
            too_long: AtomicUsize::new(0),
        }
    }

    /// The files for which a visitor gave a value, by path. Each thread gets its own visitor.
    pub(super) fn run<T: Send, V>(&self, globs: &[Glob], visitor: impl Fn() -> V) -> Vec<Found<T>>
    where
        V: FnMut(&Path) -> Result<Option<T>, AccessError> + Send,
    {
        let found = Mutex::new(Vec::new());
        WalkBuilder::new(self.root).standard_filters(false).build_parallel().run(|| {
            let (mut visit, found) = (visitor(), &found);
            let mut last_folder = None;
            Box::new(move |entry| {
                if self.should_stop() {
                    return WalkState::Quit;
                }
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) => {
                        self.unreadable.fetch_add(error.is_io().into(), Relaxed);
                        return WalkState::Continue;
                    }
                };
                let around = self.folder_around(entry.path(), &mut last_folder);
                if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                    return self.enter(&entry, around, globs);
                }
                if self.admits(&entry, around, globs) {
                    match visit(entry.path()) {
                        Ok(Some(value)) => {
                            let file = Found { path: entry.into_path(), value };
                            found.lock().push(file);
                        }
                        Ok(None) | Err(AccessError::NotFound) => {}
                        // Only the searcher's own limit fails without an errno.
                        Err(AccessError::Io(error)) if error.raw_os_error().is_none() => {
                            self.too_long.fetch_add(1, Relaxed);
                        }
                        Err(_) => drop(self.unreadable.fetch_add(1, Relaxed)),
                    }
                }
                WalkState::Continue
            })
        });
        let mut found = found.into_inner();
        found.sort_unstable_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        found
    }

    fn enter(&self, entry: &DirEntry, around: Option<&Folder>, globs: &[Glob]) -> WalkState {
        let (policy, folder) = (&self.call.session.policy, entry.path());
        let outer = around.map(|around| &around.ignores);
        let is_named = globs.iter().any(|glob| glob.names_folder(folder));
        if let Some(outer) = &outer
            && (VERSION_STORES.iter().any(|name| entry.file_name() == *name)
                || globs.iter().any(|glob| glob.excludes(folder, true))
                || (!is_named && outer.hide(folder, true)))
        {
            return WalkState::Skip;
        }
        if !policy.may_allow_beneath(folder) {
            self.denied.fetch_add(1, Relaxed);
            return WalkState::Skip;
        }
        let ignores = match outer {
            Some(outer) if is_named => outer.entering(policy, folder).lifted(policy, folder),
            Some(outer) => outer.entering(policy, folder),
            None => Ignores::at(policy, folder),
        };
        let is_allowed = policy.decide(Access::Read, Target::folder(folder)).is_allowed();
        let entered = Arc::new(Folder { path: folder.into(), ignores, is_allowed });
        self.folders.write().insert(folder.into(), entered);
        WalkState::Continue
    }

    /// The folder that holds `path`. The root has none: it was asked for by name.
    /// A thread meets a folder's entries in a row, so `last` spares it most look-ups.
    fn folder_around<'f>(
        &self,
        path: &Path,
        last: &'f mut Option<Arc<Folder>>,
    ) -> Option<&'f Folder> {
        let parent = path.parent()?.as_os_str();
        if last.as_ref().is_none_or(|last| last.path != parent) {
            *last = self.folders.read().get(parent).cloned();
        }
        last.as_deref()
    }

    fn admits(&self, entry: &DirEntry, around: Option<&Folder>, globs: &[Glob]) -> bool {
        let (policy, path) = (&self.call.session.policy, entry.path());
        let is_ignored = || around.is_some_and(|folder| folder.ignores.hide(path, false));
        if !entry.file_type().is_some_and(|kind| kind.is_file())
            || globs.iter().any(|glob| glob.excludes(path, false))
            || (!globs.iter().any(Glob::names_files) && is_ignored())
        {
            return false;
        }
        let is_allowed = (around.is_some_and(|folder| folder.is_allowed)
            && !policy.may_restrict_name(entry.file_name()))
            || policy.decide(Access::Read, Target::file(path)).is_allowed()
            || (policy.depends_on_content(Access::Read, path)
                && crate::files::open_for_read(policy, path).is_ok());
        if !is_allowed {
            self.denied.fetch_add(1, Relaxed);
        } else if !self.met_an_allowed_file() {
            // Storing each time would pass the flag's cache line between the cores.
            self.met_an_allowed_file.store(true, Relaxed);
        }
        is_allowed
    }

    pub(super) fn should_stop(&self) -> bool {
        if Instant::now() > self.deadline {
            self.timed_out.store(true, Relaxed);
        }
        self.timed_out() || self.call.cancel.is_requested()
    }

    pub(super) fn timed_out(&self) -> bool {
        self.timed_out.load(Relaxed)
    }

    pub(super) fn met_an_allowed_file(&self) -> bool {
        self.met_an_allowed_file.load(Relaxed)
    }

    /// Says how much was not searched. It does not depend on what a denied file holds.
    pub(super) fn omitted(&self) -> Option<String> {
        let causes = [
            (&self.denied, "denied by the policy"),
            (&self.unreadable, "unreadable"),
            (&self.too_long, "with a line too long for this pattern"),
        ];
        let parts: Vec<_> = causes
            .map(|(count, cause)| (count.load(Relaxed), cause))
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, cause)| format!("{count} {cause}"))
            .collect();
        (!parts.is_empty()).then(|| format!("files or folders not searched: {}", parts.join(", ")))
    }
}
