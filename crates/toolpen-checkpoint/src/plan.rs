//! Decides what an undo will write, and what it must leave alone. It touches nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    entry::{Delta, Entry, Reason, RelPath, ancestors, beneath},
    git::{is_in_objects, repository_of},
    workspace::Workspace,
};

pub(crate) const CHANGED_SINCE: &str = "it has changed since";
const DENIED_NOW: &str = "this policy denies it; name the session's own with --policy";
const NEW_FOLDER: Entry = Entry::Folder { mode: 0o755 };

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Force {
    /// What someone else has changed is left alone.
    No,
    /// It is saved, and overwritten.
    Yes,
    /// The same, and git's objects are removed too.
    Exactly,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// What each path is to become.
    pub targets: BTreeMap<RelPath, Option<Entry>>,
    /// Renames of what is not saved, and so cannot be written anew.
    pub moves: Vec<(RelPath, RelPath)>,
    pub conflicts: BTreeMap<RelPath, String>,
    pub not_covered: BTreeMap<RelPath, Reason>,
    /// The conflicts that force has overruled.
    pub forced: BTreeSet<RelPath>,
    /// Folders that stay for what is in them, and repositories that stay as a whole.
    pub kept: BTreeSet<RelPath>,
}

pub(crate) struct Planner<'a> {
    workspace: &'a Workspace,
    force: Force,
    plan: Plan,
    /// What each path was before the first of the changes. A path that is so again needs no undo.
    pub origins: BTreeMap<&'a [u8], Option<&'a Entry>>,
    /// Folders as they once were, in case one has to be made for a file.
    pub folders: BTreeMap<&'a [u8], &'a Entry>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(workspace: &'a Workspace, force: Force) -> Self {
        let (plan, origins, folders) = Default::default();
        Self { workspace, force, plan, origins, folders }
    }

    /// What will be at `path`, as the plan stands.
    fn planned(&self, path: &[u8]) -> Option<&Entry> {
        self.plan.targets.get(path).map_or_else(|| self.workspace.entry(path), Option::as_ref)
    }

    fn leave(&mut self, path: &[u8], why: &str) {
        self.plan.conflicts.entry(path.to_vec()).or_insert_with(|| why.to_owned());
    }

    /// Marks `path` as a conflict, unless force is used.
    pub(crate) fn doubt(&mut self, path: &[u8], why: &str) {
        if self.force == Force::No {
            self.leave(path, why);
            self.plan.kept.extend(repository_of(path).map(<[u8]>::to_vec));
        }
    }

    /// Takes one step back. Call it for the last step first.
    pub(crate) fn take_back(&mut self, deltas: &[Delta]) {
        let mut ready = Vec::new();
        for delta in deltas {
            let (path, now) = (&delta.path[..], self.planned(&delta.path));
            let is = |entry| self.workspace.store.alike(path, now, entry);
            let is_object = is_in_objects(path) && self.force != Force::Exactly;
            if self.plan.conflicts.contains_key(path) {
                continue;
            }
            // Git's objects are only ever added to, so they cannot be in conflict.
            if is(delta.after.as_ref()) || is_object {
                ready.push(delta);
            } else if delta.is_refresh
                || is(delta.before.as_ref())
                || self.origins.get(path).is_some_and(|origin| is(*origin))
            {
            } else if let Some(reason) = delta.skipped() {
                self.plan.not_covered.insert(path.to_vec(), reason);
            } else if now.and_then(Entry::skipped) == Some(Reason::Secret) {
                self.leave(path, DENIED_NOW);
            } else if self.force == Force::No {
                self.doubt(path, CHANGED_SINCE);
            } else {
                self.plan.forced.insert(path.to_vec());
                ready.push(delta);
            }
        }
        for Delta { path, before, after, .. } in ready.iter().copied() {
            if before.is_none() && after.is_some() && repository_of(path) == Some(path) {
                self.check_for_strangers(path, deltas);
            }
        }
        for Delta { path, before, .. } in ready {
            // Refs and an index from different moments would not fit together.
            let is_held = repository_of(path).is_some_and(|it| self.plan.kept.contains(it));
            if !is_held || (is_in_objects(path) && before.is_some()) {
                self.plan.targets.insert(path.clone(), before.clone());
            }
        }
    }

    /// A repository that is to go must hold nothing of anyone else's, such as a new branch.
    fn check_for_strangers(&mut self, repository: &[u8], deltas: &[Delta]) {
        let is_stranger = |path: &&RelPath| {
            self.planned(path).is_some_and(|entry| !entry.is_folder())
                && deltas.binary_search_by(|delta| delta.path.cmp(path)).is_err()
        };
        let mut inside = beneath(&self.workspace.tree, repository).map(|(path, _)| path);
        if let Some(path) = inside.find(is_stranger) {
            self.doubt(path, "it was added to the repository since");
        }
    }

    pub(crate) fn finish(mut self) -> Plan {
        let workspace = self.workspace;
        (self.plan.targets)
            .retain(|path, to| !workspace.store.same(path, workspace.entry(path), to.as_ref()));
        if self.force != Force::Exactly {
            self.keep_objects();
        }
        self.find_moves();
        self.make_ways();
        self.keep_full_folders();
        self.plan
    }

    /// Later work may rest on an object without having changed any file of the agent's.
    fn keep_objects(&mut self) {
        let is_kept = |(path, to): (&RelPath, &Option<Entry>)| {
            let head = |repository| crate::entry::join(repository, b"HEAD");
            let stays = repository_of(path).is_some_and(|it| self.planned(&head(it)).is_some());
            (to.is_none() && stays && is_in_objects(path) && !path.ends_with(b"/multi-pack-index"))
                .then(|| path.clone())
        };
        let kept: Vec<_> = self.plan.targets.iter().filter_map(is_kept).collect();
        kept.iter().for_each(|path| drop(self.plan.targets.remove(path)));
    }

    /// What is not saved can only be moved back. Otherwise it stays where it is.
    fn find_moves(&mut self) {
        let workspace = self.workspace;
        let identity = |entry: Option<&Entry>| match entry {
            Some(&Entry::Skipped { identity, reason }) => Some((identity, reason)),
            _ => None,
        };
        let paths = Vec::from_iter(self.plan.targets.keys().cloned());
        let mut leaving: BTreeMap<_, _> =
            paths.iter().filter_map(|it| Some((identity(workspace.entry(it))?.0, it))).collect();
        for path in &paths {
            let Some((wanted, reason)) = identity(self.planned(path)) else { continue };
            let is_free = workspace.entry(path).is_none();
            match is_free.then(|| leaving.remove(&wanted)).flatten() {
                Some(from) => self.plan.moves.push((from.clone(), path.clone())),
                None => {
                    self.plan.targets.remove(path);
                    self.plan.not_covered.insert(path.clone(), reason);
                }
            }
        }
        let moved: BTreeSet<_> = self.plan.moves.iter().map(|(from, _)| from.clone()).collect();
        for path in paths.iter().filter(|path| !moved.contains(*path)) {
            let (Some(target), Some((identity, reason))) =
                (self.plan.targets.get(path), identity(workspace.entry(path)))
            else {
                continue;
            };
            if target.is_none() {
                self.plan.targets.remove(path);
                self.plan.not_covered.insert(path.clone(), reason);
            } else if reason != Reason::Secret && self.force != Force::No {
                let aside =
                    [path, format!(".before-undo-{:04x}", identity & 0xffff).as_bytes()].concat();
                self.plan.targets.insert(aside.clone(), workspace.entry(path).cloned());
                self.plan.moves.push((path.clone(), aside));
            } else {
                self.plan.targets.remove(path);
                self.leave(
                    path,
                    &format!("what is there now is not saved, as {}", reason.describe()),
                );
            }
        }
    }

    /// Whatever is written needs real folders above it.
    fn make_ways(&mut self) {
        let written = self.plan.targets.iter().filter(|(_, to)| to.is_some());
        for path in Vec::from_iter(written.map(|(path, _)| path.clone())) {
            for folder in ancestors(&path) {
                let is_clear = match self.planned(folder) {
                    Some(Entry::Folder { .. }) => continue,
                    None => true,
                    Some(Entry::Skipped { .. }) => false,
                    Some(_) => self.force != Force::No,
                };
                if !is_clear {
                    self.plan.targets.remove(&path);
                    self.leave(&path, "something else has taken the place of its folder");
                    break;
                }
                let known = self.folders.get(folder).copied();
                match self.workspace.entry(folder).filter(|now| now.is_folder()) {
                    Some(_) => self.plan.targets.remove(folder),
                    None => self
                        .plan
                        .targets
                        .insert(folder.to_vec(), known.cloned().or(Some(NEW_FOLDER))),
                };
            }
        }
        let Plan { moves, targets, .. } = &mut self.plan;
        for (from, _) in Vec::from_iter(moves.extract_if(.., |(_, to)| !targets.contains_key(to))) {
            targets.remove(&from);
        }
    }

    /// A folder can only go if all that is in it does.
    fn keep_full_folders(&mut self) {
        let tree = &self.workspace.tree;
        let going = self.plan.targets.iter().rev().filter(|(path, to)| {
            self.workspace.entry(path).is_some_and(Entry::is_folder)
                && !to.as_ref().is_some_and(Entry::is_folder)
        });
        for (folder, is_replaced) in
            Vec::from_iter(going.map(|(it, to)| (it.clone(), to.is_some())))
        {
            let staying = beneath(tree, &folder).filter(|(path, _)| self.planned(path).is_some());
            let staying = Vec::from_iter(staying.take(if is_replaced { usize::MAX } else { 1 }));
            let are_saved = staying.iter().all(|(_, node)| node.entry.skipped().is_none());
            if is_replaced && are_saved && self.force != Force::No {
                self.plan.forced.extend(staying.iter().map(|(path, _)| (*path).clone()));
                self.plan.targets.extend(staying.into_iter().map(|(path, _)| (path.clone(), None)));
            } else if !staying.is_empty() {
                self.plan.targets.remove(&folder);
                if is_replaced {
                    self.leave(&folder, "it is now a folder with other files in it");
                }
                self.plan.kept.insert(folder);
            }
        }
    }
}
