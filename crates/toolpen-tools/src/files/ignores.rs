//! The ignore rules in force in a folder.
//!
//! They are read here, and not by the walker, so that they are opened like any other file: an
//! ignore file can be a pipe, or a link to a device or a secret.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolpen_git::TrackedPaths;
use toolpen_policy::{
    Policy,
    git::{common_directory, git_directory},
    text::{decode_line, without_bom},
};

use super::access::open_for_read;

/// Folders that no walk enters.
pub(crate) const VERSION_STORES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A name that only a rule for everything matches.
const ANY_NAME: &str = "\u{1}";

/// In each list, the last rules have the say.
type Rules = Vec<Arc<Gitignore>>;

#[derive(Clone, Default)]
pub(crate) struct Ignores {
    /// From `.ignore` and `.rgignore`, which outrank git's.
    own: Rules,
    git: Rules,
    /// `None` outside a repository.
    repository: Option<Arc<Repository>>,
    /// Git ignores this whole folder, which was entered only for its tracked files.
    is_in_ignored_folder: bool,
}

struct Repository {
    top: PathBuf,
    /// Read when git's rules first hide something.
    tracked: OnceLock<Option<TrackedPaths>>,
}

impl Ignores {
    /// The rules in `root`, which the caller has named.
    pub(crate) fn at(policy: &Policy, root: &Path) -> Self {
        let folders: Vec<_> = root.ancestors().collect();
        let rules = folders.iter().rfold(Self::default(), |outer, it| outer.entering(policy, it));
        rules.lifted(policy, root)
    }

    /// These rules, and those that `folder` adds.
    pub(crate) fn entering(&self, policy: &Policy, folder: &Path) -> Self {
        let load = |file: &Path| load(policy, folder, &folder.join(file));
        let mut inner = self.clone();
        inner.is_in_ignored_folder =
            self.git_hides(folder, true) && verdict(&self.own, folder, true).is_none();
        if folder.join(".git").symlink_metadata().is_ok() {
            let exclude = common_directory(&git_directory(folder)).join("info/exclude");
            let files = [policy.home().join(".config/git/ignore"), exclude];
            inner.git = files.iter().filter_map(|file| load(file)).collect();
            inner.repository =
                Some(Arc::new(Repository { top: folder.into(), tracked: OnceLock::new() }));
            inner.is_in_ignored_folder = false;
        }
        if inner.repository.is_some() {
            inner.git.extend(load(".gitignore".as_ref()));
        }
        inner.own.extend([".ignore", ".rgignore"].iter().filter_map(|name| load(name.as_ref())));
        inner
    }

    /// These rules of `folder`, which the caller has named, less the files that hide all of it.
    /// A project's own files stay at its top, where `*` starts a list of what is not ignored.
    pub(crate) fn lifted(mut self, policy: &Policy, folder: &Path) -> Self {
        let is_top = folder == policy.workspace()
            || self.repository.as_ref().is_some_and(|repository| repository.top == folder);
        let stays = |rules: &Arc<Gitignore>| {
            (is_top && rules.path() == folder)
                || !rules.matched_path_or_any_parents(folder.join(ANY_NAME), false).is_ignore()
        };
        self.own.retain(stays);
        self.git.retain(stays);
        Self { is_in_ignored_folder: false, ..self }
    }

    /// What git tracks is never hidden by git's own rules.
    pub(crate) fn hide(&self, path: &Path, is_folder: bool) -> bool {
        verdict(&self.own, path, is_folder)
            .unwrap_or_else(|| self.git_hides(path, is_folder) && !self.is_tracked(path))
    }

    fn git_hides(&self, path: &Path, is_folder: bool) -> bool {
        self.is_in_ignored_folder || verdict(&self.git, path, is_folder) == Some(true)
    }

    fn is_tracked(&self, path: &Path) -> bool {
        let Some(Repository { top, tracked }) = self.repository.as_deref() else { return false };
        let tracked = tracked.get_or_init(|| TrackedPaths::read(top).ok().flatten()).as_ref();
        tracked.zip(path.strip_prefix(top).ok()).is_some_and(|(all, name)| all.has_any_of(name))
    }
}

/// Whether `rules` hide `path`, if any of them speaks of it.
fn verdict(rules: &Rules, path: &Path, is_folder: bool) -> Option<bool> {
    let mut verdicts = rules.iter().rev().map(|rules| rules.matched(path, is_folder));
    verdicts.find(|verdict| !verdict.is_none()).map(|verdict| verdict.is_ignore())
}

fn load(policy: &Policy, folder: &Path, file: &Path) -> Option<Arc<Gitignore>> {
    // Most folders have none, and a failed open costs more than this look.
    file.symlink_metadata().ok()?;
    let mut bytes = Vec::new();
    let source = open_for_read(policy, file).ok()?.into_file();
    source.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let mut builder = GitignoreBuilder::new(folder);
    for line in without_bom(&decode_line(&bytes)).lines() {
        // As in git, a broken pattern matches nothing and the others still hold.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
