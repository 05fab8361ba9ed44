//! Guards the linked worktrees inside the workspace, which commands may remove.
//!
//! A lock on their two pointer files would leave `git worktree remove` half done. So those are
//! checked instead, and a worktree that leads to other settings than before is cut off from them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use toolpen_policy::git::{common_directory, git_directory, pointed_to};

use super::git_guard::set_aside;

/// By their `.git` files.
#[derive(Default)]
pub(super) struct LinkedWorktrees(BTreeMap<PathBuf, Directories>);

#[derive(PartialEq)]
struct Directories {
    own: PathBuf,
    common: PathBuf,
}

impl Directories {
    fn behind(pointer: &Path) -> Self {
        let own = git_directory(pointer.parent().unwrap_or(pointer));
        Self { common: common_directory(&own), own }
    }
}

impl LinkedWorktrees {
    /// Those of `git_directories` whose work trees lie inside `workspace`.
    pub(super) fn among<'a>(
        git_directories: impl Iterator<Item = &'a PathBuf>,
        workspace: &Path,
    ) -> Self {
        let linked = git_directories.filter_map(|folder| {
            let pointer = pointed_to(folder, "gitdir").filter(|it| it.ends_with(".git"))?;
            let (top, found) = (pointer.parent()?, Directories::behind(&pointer));
            let is_inside = top.starts_with(workspace) && top != workspace;
            let is_linked =
                found.own == *folder && folder.parent()? == found.common.join("worktrees");
            (is_inside && is_linked).then_some((pointer, found))
        });
        Self(linked.collect())
    }

    /// The protected files that go when a worktree is removed.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(|(pointer, Directories { own, .. })| {
            [pointer.clone(), own.join("commondir"), own.join("config.worktree")]
        })
    }

    /// Stops guarding the worktrees that are gone, and returns their git directories.
    pub(super) fn take_removed(&mut self) -> Vec<PathBuf> {
        let is_gone = |path: &Path| path.symlink_metadata().is_err();
        let removed = self.0.extract_if(.., |pointer, it| is_gone(pointer) && is_gone(&it.own));
        removed.map(|(_, it)| it.own).collect()
    }

    /// Between calls, a change is the user's or a background job's, so it is only reported.
    pub(super) fn accept_changes(&mut self) -> Vec<String> {
        let changed = self.0.extract_if(.., |pointer, known| {
            pointer.exists() && Directories::behind(pointer) != *known
        });
        let report = |(pointer, _)| {
            format!("{pointer:?} now leads git to other settings, so the user should review them")
        };
        changed.map(report).collect()
    }

    /// Renames each `.git` that leads elsewhere now. While a call runs, one whose files are missing
    /// or empty may be one that git is still making.
    pub(super) fn cut_off_redirected(&self, call_has_ended: bool) -> Vec<String> {
        let has_content = |path: &Path| path.metadata().is_ok_and(|it| it.len() > 0);
        let redirected = self.0.iter().filter(|(pointer, known)| {
            let now = Directories::behind(pointer);
            let is_whole = || has_content(pointer) && has_content(&now.own.join("commondir"));
            now != **known && (call_has_ended || is_whole())
        });
        redirected.filter_map(|(pointer, _)| set_aside(pointer, "has changed")).collect()
    }
}
