//! Follows the repositories through a session, for what no rule or mount can hold in advance.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::fs::{RenameFlags, renameat_with};
use toolpen_git::sensitive_settings;
use toolpen_policy::{
    Policy,
    git::{config::Setting, git_directory, read_small},
    resolve,
};

use super::{
    change_reporter::{ChangeReporter, fingerprint},
    git_worktrees::LinkedWorktrees,
};
use crate::root::mount::locate;

const REBASE_LIST: &str = "rebase-merge/git-rebase-todo";

pub(super) struct GitGuard<'p> {
    policy: &'p Policy,
    /// The git directories that were there at the start, and so are the user's.
    first: BTreeSet<PathBuf>,
    seen: BTreeSet<PathBuf>,
    /// Each `config.worktree` that has come since, with what the user has put there that is not
    /// harmless.
    late_settings: BTreeMap<PathBuf, Option<Vec<Setting>>>,
    pub worktrees: LinkedWorktrees,
    rebase_lists: BTreeMap<PathBuf, Vec<u8>>,
    /// For each repository with git-lfs objects, the state of its remote branches.
    pushes: BTreeMap<PathBuf, Option<u64>>,
}

impl<'p> GitGuard<'p> {
    pub(super) fn new(policy: &'p Policy, git_directories: &BTreeSet<PathBuf>) -> Self {
        let mut guard = Self {
            policy,
            first: BTreeSet::new(),
            seen: BTreeSet::new(),
            late_settings: BTreeMap::new(),
            worktrees: match policy.git_hooks_rule() {
                Some(_) => LinkedWorktrees::among(git_directories.iter(), policy.workspace()),
                None => LinkedWorktrees::default(),
            },
            rebase_lists: BTreeMap::new(),
            pushes: BTreeMap::new(),
        };
        guard.add(git_directories);
        guard
    }

    /// Takes these for the user's: no command has reached them yet.
    pub(super) fn add(&mut self, git_directories: &BTreeSet<PathBuf>) {
        self.first.extend(git_directories.iter().cloned());
        self.seen.extend(git_directories.iter().cloned());
        let with_lfs = git_directories.iter().filter(|it| has_lfs_objects(it));
        self.pushes.extend(with_lfs.map(|it| (it.clone(), remote_branches(it))));
    }

    /// Whether `path` would add to the settings of a repository of the user's.
    pub(super) fn is_worktree_settings(&self, path: &Path) -> bool {
        path.ends_with("config.worktree") && path.parent().is_some_and(|it| self.first.contains(it))
    }

    /// A protected path has appeared. Returns a warning if it was renamed, since it would make an old
    /// repository read its configuration elsewhere.
    pub(super) fn appeared(&mut self, path: &Path) -> Option<String> {
        if self.is_worktree_settings(path) {
            self.late_settings.entry(path.to_owned()).or_insert(Some(Vec::new()));
        }
        let folder = path.parent().filter(|it| self.first.contains(*it))?;
        // A linked worktree has one by right, and may be made again under its old name.
        let is_linked = folder.parent().is_some_and(|it| it.ends_with("worktrees"));
        (path.ends_with("commondir") && !is_linked).then(|| set_aside(path, "appeared"))?
    }

    /// If `path` is a `config.worktree`, what it holds now is the user's.
    pub(super) fn follow_settings(&mut self, path: &Path) {
        if self.is_worktree_settings(path) {
            self.late_settings.insert(path.to_owned(), foreign_settings(path));
        }
    }

    /// A repository that is made in the place of a removed worktree is a new one.
    pub(super) fn check_worktrees(
        &mut self,
        during_a_call: bool,
        git_directories: &mut BTreeSet<PathBuf>,
    ) -> Vec<String> {
        for folder in self.worktrees.take_removed() {
            git_directories.remove(&folder);
            self.seen.remove(&folder);
        }
        match during_a_call {
            true => self.worktrees.cut_off_redirected(false),
            false => self.worktrees.accept_changes(),
        }
    }

    /// The user's own git writes `config.worktree` too, so only one that gains a setting which is not
    /// harmless, and `during_a_call`, is renamed.
    pub(super) fn check_late_settings(&mut self, during_a_call: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, known) in &mut self.late_settings {
            let now = match path.symlink_metadata() {
                Ok(metadata) if metadata.is_file() => foreign_settings(path),
                Ok(_) => None,
                Err(_) => Some(Vec::new()),
            };
            if during_a_call && now != *known && now != Some(Vec::new()) {
                warnings.extend(set_aside(path, "appeared"));
            } else {
                *known = now;
            }
        }
        warnings
    }

    /// Has `reporter` watch what the repository at `place` now makes the host's git run.
    pub(super) fn resolve(&self, place: &Path, reporter: &mut ChangeReporter, is_new: bool) {
        let Some(rule) = self.policy.git_hooks_rule() else { return };
        for path in self.policy.git_paths_without_rule(place) {
            reporter.await_path(&path, rule, is_new);
        }
    }

    /// Takes in the repositories that are new. Returns the rebases that have commands to run.
    pub(super) fn survey(
        &mut self,
        git_directories: &BTreeSet<PathBuf>,
        reporter: &mut ChangeReporter,
    ) -> Vec<String> {
        let mut changed = Vec::new();
        for folder in git_directories {
            if !self.seen.contains(folder) {
                self.seen.insert(folder.clone());
                self.resolve(folder, reporter, true);
            }
            let list = folder.join(REBASE_LIST);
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
        changed
    }

    /// git-lfs uploads from a hook that it installs in silence, and fails to install in silence.
    pub(super) fn lfs_warnings(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        for folder in self.seen.iter().filter(|it| has_lfs_objects(it)) {
            let now = remote_branches(folder);
            let uploads = |hook: &PathBuf| {
                read_small(hook).is_ok_and(|text| text.windows(3).any(|word| word == b"lfs"))
            };
            if self.pushes.insert(folder.clone(), now) != Some(now)
                && !self.policy.git_hook_files(folder, "pre-push").iter().any(uploads)
            {
                warnings.push(format!(
                    "{folder:?} has git-lfs objects and no pre-push hook for them, so `git push` does \
                     not upload them; run `git lfs push --all REMOTE`, or have the user run `git lfs \
                     install` in that repository"
                ));
            }
        }
        warnings
    }
}

/// What in a `config.worktree` is neither harmless, nor moved there by git when it makes the file.
fn foreign_settings(path: &Path) -> Option<Vec<Setting>> {
    let (folder, mut settings) = (path.parent()?, sensitive_settings(&read_small(path).ok()?)?);
    let leads_back =
        |top: &[u8]| git_directory(&resolve(&folder.join(OsStr::from_bytes(top)))) == folder;
    settings.retain(|setting| match &setting.key[..] {
        b"core.bare" => false,
        b"core.worktree" => !setting.value.as_deref().is_some_and(leads_back),
        _ => true,
    });
    Some(settings)
}

/// Follows no link to `path`, which could lead to a repository that commands cannot reach.
pub(super) fn set_aside(path: &Path, event: &str) -> Option<String> {
    let folder = locate(path.parent()?).ok()?;
    let names = (1..).map(|number| path.with_added_extension(format!("set-aside-{number}")));
    let aside = names.take(1000).find(|name| fs::symlink_metadata(name).is_err())?;
    renameat_with(&folder, path.file_name()?, &folder, aside.file_name()?, RenameFlags::NOREPLACE)
        .ok()?;
    Some(format!(
        "{path:?} {event}, and would redirect the host's git; it was renamed to {aside:?}"
    ))
}

fn has_lfs_objects(git_directory: &Path) -> bool {
    fs::read_dir(git_directory.join("lfs/objects")).is_ok_and(|mut it| it.next().is_some())
}

fn remote_branches(git_directory: &Path) -> Option<u64> {
    fingerprint(&git_directory.join("refs/remotes"))
}
