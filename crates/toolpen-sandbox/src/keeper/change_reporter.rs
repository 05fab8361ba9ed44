//! Reports changes to what the host would later run, where no mount can prevent them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, FileType, RenameFlags, renameat_with};
use toolpen_git::Stamp;
use toolpen_policy::git::read_small;

use super::listing;

/// Entries of one watched folder that are compared.
const MAX_ENTRIES: usize = 500;
const MAX_NAMED: usize = 5;
const REBASE_LIST: &str = "rebase-merge/git-rebase-todo";

#[derive(Default)]
pub(super) struct ChangeReporter {
    /// Each path with its rule, and with its state when the model was last told.
    watched: BTreeMap<PathBuf, (String, Option<u64>)>,
    rebase_lists: BTreeMap<PathBuf, Vec<u8>>,
    first_repositories: BTreeSet<PathBuf>,
}

impl ChangeReporter {
    pub(super) fn new(first_repositories: BTreeSet<PathBuf>) -> Self {
        Self { first_repositories, ..Self::default() }
    }

    /// From now on `path` is reported whenever it changes, and at once if it `is_new`.
    pub(super) fn watch(&mut self, path: &Path, rule: &dyn ToString, is_new: bool) {
        let first_look = || (rule.to_string(), if is_new { None } else { fingerprint(path) });
        self.watched.entry(path.to_owned()).or_insert_with(first_look);
    }

    pub(super) fn is_watching(&self, path: &Path) -> bool {
        self.watched.contains_key(path)
    }

    /// Renames a new file that would make an old repository read its configuration elsewhere.
    /// The user's own git also writes `config.worktree`, so that is judged by `during_a_call`.
    pub(super) fn set_aside(&self, path: &Path, during_a_call: bool) -> Option<String> {
        let redirects =
            path.ends_with("commondir") || (during_a_call && path.ends_with("config.worktree"));
        if !redirects || !self.first_repositories.contains(path.parent()?) {
            return None;
        }
        let names = (1..).map(|number| path.with_added_extension(format!("set-aside-{number}")));
        let aside = names.take(1000).find(|name| fs::symlink_metadata(name).is_err())?;
        renameat_with(CWD, path, CWD, &aside, RenameFlags::NOREPLACE).ok()?;
        Some(format!(
            "{path:?} appeared, and would redirect the host's git; it was renamed to {aside:?}"
        ))
    }

    /// What has changed since the last report.
    pub(super) fn report(&mut self, git_directories: &BTreeSet<PathBuf>) -> Vec<String> {
        let is_bare = |folder: &&PathBuf| !folder.iter().any(|name| name == ".git");
        for folder in git_directories.difference(&self.first_repositories.clone()).filter(is_bare) {
            self.watch(&folder.join("config"), &"a new bare repository", true);
        }
        let mut changed = Vec::new();
        self.watched.retain(|path, (rule, known)| {
            let now = fingerprint(path);
            if now.is_some() && now != *known {
                changed.push(format!("{path:?} ({rule})"));
            }
            *known = now;
            now.is_some()
        });
        for list in git_directories.iter().map(|folder| folder.join(REBASE_LIST)) {
            let Ok(steps) = read_small(&list) else { continue };
            let runs = |line: &[u8]| {
                let word = line.trim_ascii().split(u8::is_ascii_whitespace).next();
                matches!(word, Some(b"exec" | b"x"))
            };
            if steps.split(|byte| *byte == b'\n').any(runs)
                && self.rebase_lists.get(&list) != Some(&steps)
            {
                changed.push(format!("{list:?} (a rebase in progress, with commands to run)"));
                self.rebase_lists.insert(list, steps);
            }
        }
        let advice =
            "the host's git, editor or agents act on these, so the user should review the change";
        Vec::from_iter(
            short_list(&changed).map(|names| format!("changed or new: {names}; {advice}")),
        )
    }
}

/// A list for a message, which is short however many `names` there are.
pub(super) fn short_list(names: &[String]) -> Option<String> {
    let more = names.len().saturating_sub(MAX_NAMED);
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    (!names.is_empty()).then(|| names[..names.len() - more].join(", ") + &rest)
}

/// Of a file, or of the files under a folder. `None` if there is nothing.
fn fingerprint(top: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    let metadata = fs::symlink_metadata(top).ok()?;
    if !metadata.is_dir() {
        (Stamp::of(&metadata), fs::metadata(top).ok().map(|target| Stamp::of(&target)))
            .hash(&mut hasher);
        return Some(hasher.finish());
    }
    let (mut pending, mut budget) = (vec![top.to_owned()], MAX_ENTRIES);
    while let Some(folder) = pending.pop() {
        let Ok(listed) = listing::list(&folder) else { continue };
        Stamp::of(&listed.metadata).hash(&mut hasher);
        for (name, kind) in listed.entries.into_iter().take(budget) {
            budget -= 1;
            match folder.join(name) {
                path if kind == FileType::Directory => pending.push(path),
                path => Stamp::at(&path).hash(&mut hasher),
            }
        }
    }
    Some(hasher.finish())
}
