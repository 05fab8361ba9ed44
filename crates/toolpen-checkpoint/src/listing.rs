//! Changes as people and programs are told of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    entry::{Delta, Entry, Reason, ancestors, join},
    git::repository_of,
    journal::BETWEEN_CALLS,
};

/// What happened to a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It did not exist before.
    Added,
    /// Its content, mode or type changed.
    Modified,
    /// It is gone.
    Deleted,
}

/// One changed path. A repository counts as the single path of its `.git` folder, and a folder is
/// listed only if nothing inside it is.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Relative to the workspace. Bytes that are not UTF-8 appear as U+FFFD.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
    /// The number in the audit log of the call that did it, if a call did.
    pub call: Option<u64>,
}

/// A path that was left as it is.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Omission {
    /// Relative to the workspace.
    pub path: String,
    /// Why, as a clause.
    pub reason: String,
}

/// What changed in a workspace.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The changes that can be undone.
    pub changes: Vec<Change>,
    /// The paths that came, went or changed, and whose content checkpoints leave out.
    pub not_covered: Vec<Omission>,
}

/// What an undo, a redo or a restore did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// What it changed on disk.
    pub restored: Vec<Change>,
    /// What it left alone, because someone else has changed it or it could not be written.
    pub conflicts: Vec<Omission>,
    /// What it left alone, because checkpoints leave it out.
    pub not_covered: Vec<Omission>,
}

impl ChangeKind {
    /// The word that JSON has for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }

    fn of(delta: &Delta) -> Self {
        match (&delta.before, &delta.after) {
            (None, _) => Self::Added,
            (_, None) => Self::Deleted,
            _ => Self::Modified,
        }
    }
}

impl Omission {
    pub(crate) fn new(path: &[u8], reason: impl ToString) -> Self {
        Self { path: text(path), reason: reason.to_string() }
    }

    pub(crate) fn skipped(path: &[u8], reason: Reason) -> Self {
        Self::new(path, reason.describe())
    }
}

impl Changes {
    /// Adds `deltas`, each with the call that `call_of` gives for its path.
    pub(crate) fn add(&mut self, deltas: &[Delta], call_of: impl Fn(&[u8]) -> u64) {
        let deltas = || deltas.iter().filter(|it| !it.is_refresh);
        let holders: BTreeSet<_> = deltas()
            .filter(|it| it.skipped().is_none())
            .flat_map(|it| ancestors(&it.path))
            .collect();
        let mut listed = BTreeMap::new();
        for delta in deltas() {
            let (path, kind) = (&delta.path[..], ChangeKind::of(delta));
            let is_folder =
                [&delta.before, &delta.after].into_iter().flatten().all(Entry::is_folder);
            if let Some(reason) = delta.skipped() {
                self.not_covered.push(Omission::skipped(path, reason));
            } else if let Some(repository) = repository_of(path) {
                let whole = listed.entry(repository).or_insert((ChangeKind::Modified, 0));
                whole.1 = whole.1.max(call_of(path));
                // A sandbox keeps the folder itself, with its protected files, from being removed.
                if kind != ChangeKind::Modified
                    && (path == repository || path == join(repository, b"HEAD"))
                {
                    whole.0 = kind;
                }
            } else if !is_folder || kind == ChangeKind::Modified || !holders.contains(path) {
                listed.insert(path, (kind, call_of(path)));
            }
        }
        self.changes.extend(listed.into_iter().map(|(path, (kind, call))| Change {
            path: text(path),
            kind,
            call: (call != BETWEEN_CALLS).then_some(call),
        }));
    }
}

/// Joins successive changes into one for each path. Also gives the last call that changed each.
pub(crate) fn net<'a>(
    steps: impl IntoIterator<Item = (u64, &'a Delta)>,
) -> (Vec<Delta>, BTreeMap<&'a [u8], u64>) {
    let (mut joined, mut calls) = (BTreeMap::new(), BTreeMap::new());
    for (call, delta) in steps {
        let whole = joined.entry(&delta.path).or_insert_with(|| delta.clone());
        whole.after.clone_from(&delta.after);
        whole.is_refresh &= delta.is_refresh;
        calls.insert(&delta.path[..], call);
    }
    (joined.into_values().filter(|it| it.before != it.after).collect(), calls)
}

pub(crate) fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
