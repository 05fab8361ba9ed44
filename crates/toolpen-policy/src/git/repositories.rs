//! Finds the repositories of a workspace.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use super::{common_directory, git_directory, pointed_to};
use crate::{shortage, skipped::NOT_SOURCE};

/// Every start pays for this search, so it takes the folders nearest to the top and then stops. A
/// sandbox's scan finds the repositories beyond.
const MAX_FOLDERS: usize = 500;
const MAX_ENTRIES: usize = 20_000;

/// A git directory, whatever its name.
#[derive(Clone, PartialEq)]
pub(super) struct Repository {
    pub directory: PathBuf,
    /// The part that linked worktrees share.
    pub common: PathBuf,
    /// `None` if it is bare, or if only its settings name one.
    pub work_tree: Option<PathBuf>,
}

impl Repository {
    /// `place` is a git directory, or the `.git` at the top of a work tree.
    pub(super) fn at(place: &Path) -> Self {
        let (directory, work_tree) = match place.parent().filter(|_| place.ends_with(".git")) {
            Some(top) => (git_directory(top), Some(top.to_owned())),
            None => {
                let pointer = pointed_to(place, "gitdir");
                (place.to_owned(), pointer.and_then(|it| Some(it.parent()?.to_owned())))
            }
        };
        Self { common: common_directory(&directory), directory, work_tree }
    }

    pub(super) fn settings_files(&self) -> [PathBuf; 2] {
        [self.common.join("config"), self.directory.join("config.worktree")]
    }
}

/// The places, for [`Repository::at`], of the repository around `workspace` and of those in it.
pub(super) fn find(workspace: &Path) -> Vec<PathBuf> {
    let mut around = workspace.ancestors().map(|folder| folder.join(".git"));
    let mut places = Vec::from_iter(around.find(|place| place.exists()));
    places.extend(search([workspace.to_owned()].into()));
    places.dedup();
    // Submodules and linked worktrees, however deep their work trees lie.
    let mut searched = 0;
    while searched < places.len().min(MAX_FOLDERS) {
        let directories = places[searched..].iter().map(|it| Repository::at(it).directory);
        let inner = directories.flat_map(|it| [it.join("modules"), it.join("worktrees")]).collect();
        searched = places.len();
        for place in search(inner) {
            if !places.contains(&place) {
                places.push(place);
            }
        }
    }
    places
}

fn search(mut pending: VecDeque<PathBuf>) -> Vec<PathBuf> {
    let (mut places, mut budget) = (Vec::new(), MAX_ENTRIES);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = pending.pop_front().filter(|_| budget > 0) else { break };
        let Ok(listing) = fs::read_dir(&folder).map_err(shortage::note) else { continue };
        let describe = |entry: fs::DirEntry| {
            (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_dir()))
        };
        let mut entries: Vec<_> = listing.flatten().take(budget).map(describe).collect();
        budget -= entries.len();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if has(".git") {
            places.push(folder.join(".git"));
        } else if has("HEAD") && (has("objects") || has("commondir")) {
            places.push(folder);
            continue;
        } else if NOT_SOURCE.into_iter().any(has) {
            continue;
        }
        entries.retain(|(name, is_folder)| *is_folder && name != ".git" && name != "node_modules");
        entries.sort();
        pending.extend(entries.into_iter().map(|(name, _)| folder.join(name)));
    }
    places
}
