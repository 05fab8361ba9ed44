//! Writes a plan into the workspace. This is the only code that changes it.
//!
//! Each step names one entry in a folder that was opened through no link. Whatever it replaces has
//! been saved, and whatever it writes has passed its hash. A file appears whole, by a rename.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    fs::{
        AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Uid, chmod, chownat, fchmod, mkdirat,
        openat, readlinkat, renameat, renameat_with, symlinkat, unlinkat,
    },
    io::Errno,
    process::geteuid,
};

use crate::{
    Changes, Omission, Restored,
    entry::{Content, Delta, Entry, RelPath, split},
    git::repository_of,
    journal::BETWEEN_CALLS,
    plan::{CHANGED_SINCE, Plan},
    root::{Stat, by_descriptor, now},
    workspace::Workspace,
};

/// The name of a file that is about to replace another. Scans pass over one that a kill has left.
pub(crate) const DRAFT: &[u8] = b".toolpen-undo-draft";
const OWNER_ACCESS: u32 = 0o700;

pub(crate) struct Restoration<'a> {
    workspace: &'a Workspace,
    pub plan: Plan,
    /// From what is on disk to what will be, sorted.
    pub deltas: Vec<Delta>,
    /// Of each file as it was saved, to notice a write since.
    versions: BTreeMap<RelPath, u64>,
    /// The modes that folders are to have at the end.
    modes: BTreeMap<RelPath, u32>,
    failed: BTreeSet<RelPath>,
}

impl<'a> Restoration<'a> {
    /// What `plan` would do, with nothing checked or saved.
    pub(crate) fn new(workspace: &'a Workspace, mut plan: Plan) -> Self {
        let delta = |(path, to): (RelPath, Option<Entry>)| {
            let before = workspace.entry(&path).cloned();
            let is_refresh = workspace.store.alike(&path, before.as_ref(), to.as_ref());
            Delta { path, before, after: to, is_refresh }
        };
        let deltas = std::mem::take(&mut plan.targets).into_iter().map(delta).collect();
        let (versions, modes, failed) = Default::default();
        Self { workspace, plan, deltas, versions, modes, failed }
    }

    /// Saves all that will be replaced, and then checks all that will be written.
    pub(crate) fn prepare(workspace: &'a Workspace, plan: Plan) -> io::Result<Self> {
        let mut this = Self::new(workspace, plan);
        let mut deltas = std::mem::take(&mut this.deltas);
        for delta in &mut deltas {
            this.save(delta)?;
        }
        for Delta { path, after, .. } in &deltas {
            if let Some(Entry::File { content, .. }) = after
                && let Err(error) = workspace.store.copy_out(path, *content, &mut io::sink())
            {
                let is_missing = error.kind() == io::ErrorKind::NotFound;
                this.fail(
                    path,
                    if is_missing { io::Error::other("its saved copy is missing") } else { error },
                );
            }
        }
        deltas.retain(|delta| !this.failed.contains(&delta.path));
        this.deltas = deltas;
        Ok(this)
    }

    fn save(&mut self, Delta { path, before, .. }: &mut Delta) -> io::Result<()> {
        let Some(Entry::File { content, .. }) = *before else { return Ok(()) };
        let Workspace { root, store, .. } = self.workspace;
        let (file, stat) = match root.file(path) {
            Ok(opened) => opened,
            Err(error) => {
                self.fail(path, error.into());
                return Ok(());
            }
        };
        self.versions.insert(path.clone(), stat.version());
        if content == Content::GitFile {
            return Ok(());
        }
        let (digest, size) = store.put(file.take(stat.size)).map_err(|error| {
            io::Error::other(format!(
                "nothing was changed, as {:?} cannot be saved first: {error}",
                crate::listing::text(path)
            ))
        })?;
        let saved = Entry::File { mode: stat.mode, size, content: Content::Object(digest) };
        if store.same(path, before.as_ref(), Some(&saved)) {
            *before = Some(saved);
        } else {
            self.fail(path, changed());
        }
        Ok(())
    }

    fn fail(&mut self, path: &[u8], error: io::Error) {
        self.plan.conflicts.insert(path.to_vec(), error.to_string());
        self.failed.insert(path.to_vec());
    }

    /// Whether the change at `path` is still there, and a later undo might take it back.
    pub(crate) fn has_left(&self, path: &[u8]) -> bool {
        self.plan.conflicts.contains_key(path)
            || self.plan.kept.contains(path)
            || repository_of(path).is_some_and(|repository| self.plan.kept.contains(repository))
    }

    /// A path that cannot be written becomes a conflict, and the others go on.
    pub(crate) fn write(&mut self) {
        let deltas = std::mem::take(&mut self.deltas);
        let is_folder = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_folder);
        let is_leaf =
            |entry: &Option<Entry>| matches!(entry, Some(Entry::File { .. } | Entry::Link(_)));
        for delta in deltas.iter().filter(|it| is_folder(&it.after)) {
            self.attempt(&delta.path, |this| this.make_folder(delta));
        }
        for (from, to) in self.plan.moves.clone() {
            self.attempt(&to, |this| this.rename(&from, &to));
            if self.failed.contains(&to) {
                self.failed.insert(from);
            }
        }
        for delta in deltas.iter().rev().filter(|it| !is_folder(&it.after)) {
            if is_folder(&delta.before) || (is_leaf(&delta.before) && delta.after.is_none()) {
                self.attempt(&delta.path, |this| this.remove(delta));
            }
        }
        for delta in deltas.iter().filter(|it| is_leaf(&it.after)) {
            self.attempt(&delta.path, |this| this.write_leaf(delta));
        }
        for (path, mode) in std::mem::take(&mut self.modes).into_iter().rev() {
            let root = &self.workspace.root;
            match root.folder(&path).and_then(|it| set_mode(&it, mode)) {
                Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(error) => self.fail(&path, error.into()),
            }
        }
        self.deltas = deltas;
        self.deltas.retain(|delta| !self.failed.contains(&delta.path));
    }

    fn attempt(&mut self, path: &[u8], step: impl FnOnce(&mut Self) -> io::Result<()>) {
        if !self.failed.contains(path)
            && let Err(error) = step(self)
        {
            self.fail(path, error);
        }
    }

    /// The folder of `path`, which its owner may write until the end, and the name in it.
    fn open<'p>(&mut self, path: &'p [u8]) -> io::Result<(OwnedFd, &'p [u8])> {
        let (above, name) = split(path);
        let folder = self.workspace.root.folder(above)?;
        self.unlock(&folder, above)?;
        Ok((folder, name))
    }

    fn unlock(&mut self, folder: &OwnedFd, path: &[u8]) -> io::Result<()> {
        let mode = Stat::at(folder, b"")?.mode;
        if mode & OWNER_ACCESS != OWNER_ACCESS && set_mode(folder, mode | OWNER_ACCESS).is_ok() {
            self.modes.entry(path.to_vec()).or_insert(mode);
        }
        Ok(())
    }

    /// Fails unless the file or link that was saved is still there.
    fn check(&self, folder: &OwnedFd, Delta { path, before, .. }: &Delta) -> io::Result<()> {
        let name = split(path).1;
        let is_unchanged = match before {
            Some(Entry::Link(target)) => readlinkat(folder, name, Vec::new())?.as_bytes() == target,
            _ => self.versions.get(path) == Some(&Stat::at(folder, name)?.version()),
        };
        if is_unchanged { Ok(()) } else { Err(changed()) }
    }

    fn remove(&mut self, delta: &Delta) -> io::Result<()> {
        let (folder, name) = self.open(&delta.path)?;
        if delta.before.as_ref().is_some_and(Entry::is_folder) {
            let _ = unlinkat(self.workspace.root.folder(&delta.path)?, DRAFT, AtFlags::empty());
            return Ok(unlinkat(&folder, name, AtFlags::REMOVEDIR)?);
        }
        self.check(&folder, delta)?;
        Ok(unlinkat(&folder, name, AtFlags::empty())?)
    }

    fn make_folder(&mut self, delta: &Delta) -> io::Result<()> {
        let Some(Entry::Folder { mode }) = delta.after else { return Ok(()) };
        let (folder, name) = self.open(&delta.path)?;
        match &delta.before {
            Some(Entry::File { .. } | Entry::Link(_)) => self.remove(delta)?,
            Some(Entry::Skipped { .. }) => {
                let at = self.plan.moves.iter().position(|(from, _)| *from == delta.path);
                let (from, to) = self.plan.moves[at.ok_or_else(changed)?].clone();
                self.rename(&from, &to)?;
                self.plan.moves.retain(|(it, _)| *it != from);
            }
            _ => {}
        }
        if !delta.before.as_ref().is_some_and(Entry::is_folder) {
            // With its own mode at once, so that after a kill it counts as restored.
            mkdirat(&folder, name, Mode::from_raw_mode(mode))?;
            give_to_owner(&folder, self.workspace.root.folder(&delta.path)?)?;
        }
        let made = self.workspace.root.folder(&delta.path)?;
        set_mode(&made, mode)?;
        self.unlock(&made, &delta.path)
    }

    fn rename(&mut self, from: &[u8], to: &[u8]) -> io::Result<()> {
        let ((source, old), (destination, new)) = (self.open(from)?, self.open(to)?);
        let stat = Stat::at(&source, old)?;
        match self.workspace.entry(from) {
            Some(Entry::Skipped { identity, .. })
                if [stat.identity(), stat.version()].contains(identity) =>
            {
                rename_to_free_name(&source, old, &destination, new)
            }
            _ => Err(changed()),
        }
    }

    fn write_leaf(&mut self, delta: &Delta) -> io::Result<()> {
        let (folder, name) = self.open(&delta.path)?;
        let replaces = matches!(delta.before, Some(Entry::File { .. } | Entry::Link(_)));
        let draft = &free_draft_name(&folder)[..];
        let written = self.write_draft(&folder, draft, delta).and_then(|()| {
            if !replaces {
                return rename_to_free_name(&folder, draft, &folder, name);
            }
            self.check(&folder, delta)?;
            Ok(renameat(&folder, draft, &folder, name)?)
        });
        if written.is_err() {
            let _ = unlinkat(&folder, draft, AtFlags::empty());
        }
        written
    }

    fn write_draft(
        &self,
        folder: &OwnedFd,
        draft: &[u8],
        Delta { path, after, .. }: &Delta,
    ) -> io::Result<()> {
        match after {
            Some(Entry::File { mode, content, .. }) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(folder, draft, flags, Mode::RUSR | Mode::WUSR)?);
                self.workspace.store.copy_out(path, *content, &mut file)?;
                give_to_owner(folder, &file)?;
                Ok(fchmod(&file, Mode::from_raw_mode(mode & 0o777))?)
            }
            Some(Entry::Link(target)) => {
                symlinkat(&target[..], folder, draft)?;
                let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                let link = openat(folder, draft, flags, Mode::empty())?;
                match Stat::at(&link, b"")?.kind {
                    FileType::Symlink => give_to_owner(folder, &link),
                    _ => Err(changed()),
                }
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn report(&self) -> Restored {
        let mut listed = Changes::default();
        // What was moved back has been restored like any file.
        let as_saved = |entry: &Option<Entry>| {
            entry
                .clone()
                .map(|it| if it.skipped().is_some() { Entry::Link(Vec::new()) } else { it })
        };
        let deltas = self.deltas.iter().map(|it| Delta {
            before: as_saved(&it.before),
            after: as_saved(&it.after),
            ..it.clone()
        });
        listed.add(&Vec::from_iter(deltas), |_| BETWEEN_CALLS);
        let Plan { conflicts, not_covered, .. } = &self.plan;
        Restored {
            restored: listed.changes,
            conflicts: conflicts.iter().map(|(path, why)| Omission::new(path, why)).collect(),
            not_covered: not_covered
                .iter()
                .map(|(path, why)| Omission::skipped(path, *why))
                .collect(),
        }
    }
}

/// Removes the draft that a kill has left. A folder by that name must not stop an undo.
fn free_draft_name(folder: &OwnedFd) -> Vec<u8> {
    match unlinkat(folder, DRAFT, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => DRAFT.to_vec(),
        Err(_) => [DRAFT, format!("-{}", now()).as_bytes()].concat(),
    }
}

fn changed() -> io::Error {
    io::Error::other(CHANGED_SINCE)
}

/// A descriptor that only names a folder cannot be given to `fchmod`.
fn set_mode(folder: &OwnedFd, mode: u32) -> Result<(), Errno> {
    if Stat::at(folder, b"")?.mode == mode {
        return Ok(());
    }
    chmod(by_descriptor(folder), Mode::from_raw_mode(mode))
}

/// What root restores in someone's folder belongs to them.
fn give_to_owner(folder: &OwnedFd, made: impl AsFd) -> io::Result<()> {
    if geteuid().is_root() {
        let (user, group) = Stat::at(folder, b"")?.owner;
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        let _ = chownat(made, "", user, group, AtFlags::EMPTY_PATH);
    }
    Ok(())
}

fn rename_to_free_name(from: &OwnedFd, old: &[u8], to: &OwnedFd, new: &[u8]) -> io::Result<()> {
    match renameat_with(from, old, to, new, RenameFlags::NOREPLACE) {
        // This file system cannot promise it, so look first.
        Err(Errno::INVAL) if Stat::at(to, new).is_err() => Ok(renameat(from, old, to, new)?),
        Err(Errno::EXIST | Errno::INVAL) => Err(changed()),
        renamed => Ok(renamed?),
    }
}
