//! Finds the folders that the host's variables have moved.

use std::{env, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::table::{Folder, TOOLCHAINS, XDG};
use crate::{Places, normalize};

/// What a policy knows of this host's toolchains.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Toolchains {
    pub(super) moves: Vec<Move>,
    /// The host's `PATH`.
    pub(super) search_path: Vec<PathBuf>,
}

/// A folder that one of the host's variables has moved.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Move {
    /// Under home.
    pub(super) usual: String,
    pub(super) variable: String,
    /// What the variable names.
    pub(super) top: PathBuf,
    pub(super) folder: PathBuf,
}

impl Toolchains {
    pub(crate) fn find(places: &Places) -> Self {
        let value = |name: &str| {
            places.variables.iter().find(|(other, _)| other == name).map(|(_, value)| value)
        };
        let move_of = |folder: &Folder| {
            let found = folder.moved_by.split_whitespace().find_map(|entry| {
                let (variable, inside) = entry.split_once('/').unwrap_or((entry, ""));
                // GOPATH and CONDA_PKGS_DIRS are lists, and downloads go to their first folder.
                let first = value(variable)?.to_str()?.split([':', ',']).next()?;
                let top = first.starts_with('/').then(|| normalize(first.as_ref()))?;
                let (usual, variable) = (folder.usual.to_owned(), variable.to_owned());
                Some(Move { usual, variable, folder: normalize(&top.join(inside)), top })
            });
            found.filter(|it| it.folder != places.home.join(&it.usual))
        };
        let search_path = value("PATH").map(env::split_paths).into_iter().flatten();
        // Under WSL these are Windows' folders, where each look takes milliseconds.
        let is_quick = |folder: &PathBuf| folder.is_absolute() && !folder.starts_with("/mnt/c");
        Self {
            moves: XDG.iter().chain(TOOLCHAINS).filter_map(move_of).collect(),
            search_path: search_path.filter(is_quick).collect(),
        }
    }

    /// The move that decides where `usual`, a path under home, lies, and the rest of that path.
    pub(super) fn move_of<'a>(&self, usual: &'a str) -> Option<(&Move, &'a str)> {
        let applying = self.moves.iter().filter_map(|it| Some((it, inside(usual, &it.usual)?)));
        applying.max_by_key(|(it, _)| it.usual.len())
    }
}

/// The rest of `path` below `folder`.
pub(super) fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}
