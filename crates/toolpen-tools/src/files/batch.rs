//! Changes to several files: worked out in memory, and then made all together or not at all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
};

use toolpen_policy::{Access, resolve, reveal::is_harmless_npmrc};

use super::{
    AccessError, Edit, MAX_EDIT_BYTES,
    access::{check_both, is_same_file},
    edit::{judge, names_a_folder},
    journal::Journal,
    npmrc, stat_walked,
};
use crate::{call::Call, outcome::Failure};

/// The most that one batch reads.
const MAX_BYTES: usize = 256 << 20;

/// What a change does with a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChangeKind {
    /// Edits the file that it leads to.
    Content,
    /// Adds, deletes or moves the name itself, even if that is a symlink.
    Name,
}

pub(crate) struct Batch<'a> {
    call: &'a Call<'a>,
    /// Where each path that is edited led at the start.
    targets: HashMap<PathBuf, PathBuf>,
    /// The names that exist after the changes so far, each with its index in `nodes`.
    names: BTreeMap<PathBuf, usize>,
    nodes: Vec<Node<'a>>,
    /// Moves of what is on disk, in order. One to nowhere is a deletion.
    moves: Vec<(PathBuf, Option<PathBuf>)>,
    /// Holds the names that are still free.
    _vacancies: Vec<Edit<'a>>,
    bytes_read: usize,
}

/// A file, under however many names.
#[derive(Default)]
struct Node<'a> {
    edit: Option<Edit<'a>>,
    is_link: bool,
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
}

impl<'a> Batch<'a> {
    /// Judges all the absolute `paths`, and holds them against other edits.
    pub(crate) fn begin(
        call: &'a Call<'a>,
        paths: &[(PathBuf, ChangeKind)],
    ) -> Result<Self, Failure> {
        let (mut targets, mut real_paths) = (HashMap::new(), BTreeSet::new());
        for (path, usage) in paths {
            let real_path = match usage {
                ChangeKind::Content => judge(&call.session.policy, path),
                ChangeKind::Name => judge_name(call, path),
            };
            let real_path = real_path.map_err(|error| error.into_failure("patch", path))?;
            if *usage == ChangeKind::Content {
                targets.insert(path.clone(), real_path.clone());
            }
            real_paths.insert(real_path);
        }
        let (mut names, mut nodes, mut vacancies) = (BTreeMap::new(), Vec::new(), Vec::new());
        // In sorted order and each file once, or batches would wait for each other or themselves.
        for path in real_paths {
            let found = path.symlink_metadata().ok();
            let is_twin = |node: &Node| {
                let held = node.edit.as_ref().and_then(Edit::metadata).zip(found.as_ref());
                held.is_some_and(|(a, b)| is_same_file(&a, b))
            };
            if let Some(twin) = nodes.iter().position(is_twin) {
                names.insert(path, twin);
                continue;
            }
            if found.is_some_and(|it| it.is_symlink()) {
                nodes.push(Node { is_link: true, ..Node::default() });
            } else {
                let edit = Edit::hold(call, path.clone());
                let edit = edit.map_err(|error| error.into_failure("patch", &path))?;
                if edit.metadata().is_none() {
                    vacancies.push(edit);
                    continue;
                }
                nodes.push(Node { edit: Some(edit), ..Node::default() });
            }
            names.insert(path, nodes.len() - 1);
        }
        Ok(Self {
            call,
            targets,
            names,
            nodes,
            moves: Vec::new(),
            _vacancies: vacancies,
            bytes_read: 0,
        })
    }

    /// The real path of the file that `path` leads to, after the changes so far.
    pub(crate) fn target(&self, path: &Path) -> PathBuf {
        let name = real_name(path);
        let is_file = self.names.get(&name).is_some_and(|&at| !self.nodes[at].is_link);
        self.targets.get(path).filter(|_| !is_file).cloned().unwrap_or(name)
    }

    /// The content at a real path, after the changes so far.
    pub(crate) fn read(&mut self, real_path: &Path) -> Result<&[u8], AccessError> {
        let node = &mut self.nodes[*self.names.get(real_path).ok_or(AccessError::NotFound)?];
        if let (Some(edit), None) = (&node.edit, &node.old) {
            let size = edit.metadata().map_or(0, |it| it.len());
            if size > MAX_EDIT_BYTES.min(MAX_BYTES.saturating_sub(self.bytes_read)) as u64 {
                return Err(refusal("it is past the limit of 64 MiB a file and 256 MiB a patch"));
            }
            self.bytes_read += node.old.insert(edit.read(MAX_EDIT_BYTES + 1)?).len();
        }
        let content = node.new.as_deref().or(node.old.as_deref());
        content.ok_or_else(|| refusal("it is a symlink that this patch moves; edit its target"))
    }

    /// Replaces what [`Batch::read`] gave.
    pub(crate) fn write(&mut self, real_path: &Path, bytes: Vec<u8>) {
        if let Some(&at) = self.names.get(real_path) {
            self.nodes[at].new = Some(bytes);
        }
    }

    pub(crate) fn add(&mut self, path: &Path, bytes: Vec<u8>) -> Result<(), AccessError> {
        self.names.insert(self.free_name(path)?, self.nodes.len());
        self.nodes.push(Node { new: Some(bytes), ..Node::default() });
        Ok(())
    }

    /// Moves the name `from`, or deletes it if there is no `to`.
    pub(crate) fn relocate(&mut self, from: &Path, to: Option<&Path>) -> Result<(), AccessError> {
        let from = real_name(from);
        let at = self.names.remove(&from).ok_or(AccessError::NotFound)?;
        let to = to.map(|to| self.free_name(to)).transpose()?;
        self.names.extend(to.clone().map(|to| (to, at)));
        if self.nodes[at].edit.is_some() || self.nodes[at].is_link {
            self.moves.push((from, to));
        }
        Ok(())
    }

    fn free_name(&self, path: &Path) -> Result<PathBuf, AccessError> {
        let name = real_name(path);
        if self.names.contains_key(&name) {
            return Err(refusal(&format!("{name:?} exists; update it, or delete it first")));
        }
        Ok(name)
    }

    /// Each file with new content: its real path, its old bytes if it had any, and its new ones.
    pub(crate) fn writes(&self) -> impl Iterator<Item = (&Path, Option<&[u8]>, &[u8])> {
        let mut done = BTreeSet::new();
        self.names.iter().filter(move |(_, at)| done.insert(**at)).filter_map(|(path, &at)| {
            let Node { old, new, .. } = &self.nodes[at];
            (old != new).then_some((path.as_path(), old.as_deref(), new.as_deref()?))
        })
    }

    pub(crate) fn commit(&self) -> Result<(), Failure> {
        if self.moves.is_empty() && self.writes().next().is_none() {
            return Err(Failure::new("the patch changes nothing; send lines that differ"));
        }
        for (path, _, new) in self.writes() {
            npmrc::check_write(&self.call.session.policy, path, || is_harmless_npmrc(new))?;
        }
        let edited = self.nodes.iter().filter(|node| node.new.is_some());
        let held = edited.filter_map(|node| node.edit.as_ref());
        let standings: HashMap<_, _> = held.map(|it| (it.real_path(), it.knowledge())).collect();
        let mut journal = Journal::new(&self.call.session.policy);
        if let Err(failure) = self.carry_out(&mut journal) {
            let stuck = journal.roll_back();
            if !stuck.is_empty() {
                self.call.warn(format!("These could not be put back as they were: {stuck:?}."));
            }
            return Err(failure);
        }
        for hidden in journal.finish() {
            self.call.warn(format!("A deleted file remains as {hidden:?}."));
        }
        for (path, ..) in self.writes() {
            if let Ok(now) = stat_walked(path) {
                let before = standings.get(path).copied().flatten();
                let (session, warn) = (self.call.session, |text| self.call.warn(text));
                session.files.note_write(&session.policy, path, &now, before, false, warn);
            }
        }
        Ok(())
    }

    fn carry_out<'s>(&'s self, journal: &mut Journal<'s>) -> Result<(), Failure> {
        if self.call.cancel.is_requested() {
            return Err(Failure::new("the call was cancelled"));
        }
        for (from, to) in &self.moves {
            match to {
                Some(to) => journal.rename(from, to).map_err(|it| it.into_failure("move", from))?,
                None => journal.remove(from).map_err(|it| it.into_failure("delete", from))?,
            }
        }
        self.writes().try_for_each(|(path, old, new)| {
            match old {
                Some(old) => journal.overwrite(path, old, new),
                None => journal.create(path, new),
            }
            .map_err(|error| error.into_failure("write", path))
        })
    }
}

/// `path` with the links among its folders followed, but not one at its end.
pub(crate) fn real_name(path: &Path) -> PathBuf {
    let parts = path.parent().zip(path.file_name());
    parts.map_or_else(|| resolve(path), |(folder, name)| resolve(folder).join(name))
}

fn judge_name(call: &Call, path: &Path) -> Result<PathBuf, AccessError> {
    let name = real_name(path);
    // A move would otherwise bring an unreadable file to where it can be read.
    for access in [Access::Write, Access::Read] {
        check_both(&call.session.policy, access, path, &name, false)
            .map_err(AccessError::Denied)?;
    }
    if names_a_folder(path) { Err(AccessError::Folder) } else { Ok(name) }
}

fn refusal(cause: &str) -> AccessError {
    AccessError::Io(io::Error::other(cause))
}
