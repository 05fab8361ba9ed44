//! Notices changes to the files from which git tells what it tracks and what it ignores.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use toolpen_policy::git::git_directory;

use crate::{Stamp, ignore::ignore_files, work_trees};

/// One such file, by the folder that it speaks for.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Input {
    /// The index of the work tree with this top.
    Index(PathBuf),
    /// Patterns that start from this folder.
    Patterns(PathBuf),
}

/// The files that are followed. A `.gitignore` or a repository that comes later is not noticed.
#[derive(Default)]
pub struct Inputs(HashMap<(PathBuf, PathBuf), (Input, Seen)>);

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Absent,
    /// Too fresh for its stamp to prove anything.
    Fresh,
    Settled(Stamp),
}

impl Inputs {
    /// Follows the files that speak for `path`. Call it before reading them.
    pub fn follow(&mut self, path: &Path) {
        let Some(top) = work_trees(path).next() else { return };
        let patterns = ignore_files(top, path);
        let patterns = patterns.filter(|(file, _)| !file.ends_with(".gitignore") || file.exists());
        let patterns = patterns.map(|(file, base)| (file, Input::Patterns(base.to_owned())));
        let index = (git_directory(top).join("index"), Input::Index(top.to_owned()));
        for (file, input) in patterns.chain([index]) {
            self.0
                .entry((file, top.to_owned()))
                .or_insert_with_key(|(file, _)| (input, look(file)));
        }
    }

    /// Those that may have changed since the last time.
    pub fn changed(&mut self) -> impl Iterator<Item = Input> {
        self.0.iter_mut().filter_map(|((file, _), (input, seen))| {
            let before = std::mem::replace(seen, look(file));
            (before == Seen::Fresh || before != *seen).then(|| input.clone())
        })
    }
}

fn look(file: &Path) -> Seen {
    Stamp::at(file).map_or(Seen::Absent, |it| it.if_settled().map_or(Seen::Fresh, Seen::Settled))
}
