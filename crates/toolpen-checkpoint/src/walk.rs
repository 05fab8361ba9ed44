//! Lists what is on disk below some paths, without reading any file.

use std::{collections::HashSet, io, mem::MaybeUninit, os::fd::OwnedFd};

use rustix::{
    fs::{FileType, RawDir, readlinkat},
    io::Errno,
};

use crate::{
    coverage::{self, Coverage, MAX_ENTRIES, MAX_FOLDER_PATH},
    entry::{Entry, NO_STAMP, Node, Reason, RelPath, Tree, as_path, beneath, join, split},
    git, parallel,
    root::{Root, Stat, is_gone},
    tracked::Tracked,
    watch::Watcher,
};

pub(crate) struct Walk<'a> {
    pub root: &'a Root,
    pub coverage: &'a Coverage,
    /// The tree as it was last seen.
    pub known: &'a Tree,
    /// The identities of the denied files and folders that earlier walks have seen.
    pub secrets: &'a HashSet<u64>,
    pub watcher: Option<&'a Watcher>,
    /// `None` while a call runs, since git's index may then be the agent's own work.
    pub tracked: Option<Tracked>,
    /// What another policy has left out stays out.
    pub keeps_secrets: bool,
}

#[derive(Default)]
pub(crate) struct Found {
    pub nodes: Vec<(RelPath, Node)>,
    /// The files whose content is not known.
    pub unread: Vec<(RelPath, Stat)>,
    /// The identities of denied files.
    pub secrets: Vec<u64>,
    /// Files that can also be written under another name.
    pub linked: Vec<RelPath>,
    /// Still to be listed.
    folders: Vec<(RelPath, Stat)>,
}

impl Found {
    fn add(&mut self, path: RelPath, entry: Entry) {
        self.nodes.push((path, Node { entry, stamp: NO_STAMP }));
    }

    fn skip(&mut self, path: RelPath, reason: Reason, identity: u64) {
        self.add(path, Entry::Skipped { reason, identity });
    }

    fn append(&mut self, mut other: Self) {
        self.nodes.append(&mut other.nodes);
        self.unread.append(&mut other.unread);
        self.secrets.append(&mut other.secrets);
        self.linked.append(&mut other.linked);
        self.folders.append(&mut other.folders);
    }
}

impl Walk<'_> {
    /// All that is at or below `tops`, none of which lies in another.
    pub(crate) fn run(&self, tops: &[RelPath]) -> io::Result<Found> {
        let mut found = Found::default();
        for top in tops {
            let (folder, name) = split(top);
            match self.root.folder(folder) {
                Ok(root) if top.is_empty() => {
                    found.folders.push((Vec::new(), Stat::at(root, b"")?))
                }
                Ok(parent) => self.visit(&parent, folder, name, &mut found)?,
                Err(error) => self.keep_if_locked(top, error, &mut found)?,
            }
        }
        while !found.folders.is_empty() {
            let level = std::mem::take(&mut found.folders);
            for listed in parallel::map(&level, 8, || (), |(), (path, stat)| self.list(path, stat))
            {
                found.append(listed?);
            }
            if found.nodes.len() + found.unread.len() > MAX_ENTRIES {
                let problem = format!(
                    "the workspace has more than {MAX_ENTRIES} files and folders; choose a smaller one, or pass --no-checkpoints"
                );
                return Err(io::Error::new(io::ErrorKind::QuotaExceeded, problem));
            }
        }
        Ok(found)
    }

    /// What cannot be looked at is taken to be as it was. An error never counts as absence.
    fn keep_if_locked(&self, path: &[u8], error: Errno, found: &mut Found) -> io::Result<()> {
        if error == Errno::ACCESS {
            let known = self.known.get_key_value(path).into_iter().chain(beneath(self.known, path));
            found.nodes.extend(known.map(|(path, node)| (path.clone(), node.clone())));
        } else if !is_gone(error) {
            return Err(error.into());
        }
        Ok(())
    }

    fn list(&self, path: &RelPath, stat: &Stat) -> io::Result<Found> {
        let mut found = Found::default();
        let folder = match self.root.listing(path) {
            Ok(folder) => folder,
            Err(Errno::ACCESS) if !path.is_empty() && !self.was_covered(path) => {
                found.skip(path.clone(), Reason::Unreadable, stat.identity());
                return Ok(found);
            }
            Err(error) => {
                self.keep_if_locked(path, error, &mut found)?;
                if let Some((_, node)) = found.nodes.first_mut().filter(|(it, _)| it == path) {
                    node.entry = Entry::Folder { mode: stat.mode };
                }
                return Ok(found);
            }
        };
        self.watcher.inspect(|watcher| watcher.watch(&folder, path));
        let (mut names, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 16 << 10]);
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(entry) = entries.next().filter(|_| names.len() <= MAX_ENTRIES) {
            match entry {
                Ok(entry) => names.push(entry.file_name().to_bytes().to_vec()),
                Err(error) if is_gone(error) => break,
                Err(error) => return Err(error.into()),
            }
        }
        if !path.is_empty() {
            if coverage::is_marked_as_generated(path, &names) && self.may_skip(path) {
                found.skip(path.clone(), Reason::Generated, stat.identity());
                return Ok(found);
            }
            found.add(path.clone(), Entry::Folder { mode: stat.mode });
        }
        for name in names.iter().filter(|name| !matches!(&name[..], b"." | b"..")) {
            self.visit(&folder, path, name, &mut found)?;
        }
        Ok(found)
    }

    fn was_covered(&self, folder: &[u8]) -> bool {
        self.known.get(folder).is_some_and(|node| node.entry.is_folder())
    }

    /// A mark that is put in a covered folder changes nothing, and what git tracks is source.
    fn may_skip(&self, folder: &[u8]) -> bool {
        let is_source =
            |it: &Tracked| it.has_file_in(&self.coverage.workspace().join(as_path(folder)));
        !self.was_covered(folder) && !self.tracked.as_ref().is_some_and(is_source)
    }

    fn visit(
        &self,
        parent: &OwnedFd,
        folder: &[u8],
        name: &[u8],
        found: &mut Found,
    ) -> io::Result<()> {
        let path = join(folder, name);
        let stat = match Stat::at(parent, name) {
            Ok(stat) => stat,
            Err(error) => return self.keep_if_locked(&path, error, found),
        };
        let (known, identity) = (self.known.get(&path), stat.identity());
        let was = |reason| known.is_some_and(|it| it.entry == Entry::Skipped { reason, identity });
        let is_folder = stat.kind == FileType::Directory;
        if name == crate::apply::DRAFT && !is_folder {
            return Ok(());
        }
        if self.coverage.is_denied(&path, is_folder) || (self.keeps_secrets && was(Reason::Secret))
        {
            found.secrets.push(identity);
            if stat.kind == FileType::Symlink {
                found.secrets.extend(Stat::behind(parent, name).map(|it| it.identity()));
            }
            found.skip(path, Reason::Secret, identity);
            return Ok(());
        }
        match stat.kind {
            FileType::Directory if was(Reason::SecretAlias) || self.secrets.contains(&identity) => {
                found.skip(path, Reason::SecretAlias, identity);
            }
            FileType::Directory if path.len() > MAX_FOLDER_PATH => {
                found.skip(path, Reason::TooDeep, identity);
            }
            FileType::Directory
                if (was(Reason::Generated) || coverage::is_named_as_generated(parent, &path))
                    && self.may_skip(&path) =>
            {
                found.skip(path, Reason::Generated, identity);
            }
            FileType::Directory => found.folders.push((path, stat)),
            FileType::Symlink => match readlinkat(parent, name, Vec::new()) {
                Ok(target) => found.add(path, Entry::Link(target.into_bytes())),
                Err(Errno::INVAL) => {}
                Err(error) => self.keep_if_locked(&path, error, found)?,
            },
            FileType::RegularFile if was(Reason::SecretAlias) => {
                found.skip(path, Reason::SecretAlias, identity);
            }
            FileType::RegularFile if coverage::is_too_large(&path, stat.size) => {
                found.skip(path, Reason::Large, stat.version());
            }
            FileType::RegularFile => {
                let is_pooled = git::pool_name(&path).is_some();
                if stat.links > 1 && !is_pooled {
                    found.linked.push(path.clone());
                }
                let stamp = if is_pooled { pooled_stamp(&stat) } else { stat.stamp() };
                // Between calls, what found no room is tried again.
                let is_owed = |it: &Node| self.tracked.is_some() && it.entry.skipped().is_some();
                match known.filter(|it| it.stamp == stamp && !is_owed(it)) {
                    Some(node) => found.nodes.push((path, node.clone())),
                    None => found.unread.push((path, stat)),
                }
            }
            _ => found.skip(path, Reason::Special, identity),
        }
        Ok(())
    }
}

/// Linking one of git's object files moves its change time, so that is left out of its stamp.
pub(crate) fn pooled_stamp(stat: &Stat) -> u64 {
    (stat.version() ^ (u64::from(stat.mode) << 1)) | 1
}
