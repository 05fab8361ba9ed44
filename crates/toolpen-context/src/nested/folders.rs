//! Turns touched paths into the project's real folders that lead to them.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use toolpen_policy::stamp::Stamp;

/// Sorted, so a folder is directly followed by all that lies below it.
pub(super) type Folders = BTreeMap<PathBuf, Stamp>;

/// The folders from `root` down to each path, and where each path inside `root` really leads.
///
/// It takes one `lstat` a level, unless a link is in the way.
pub(super) fn on_the_way(root: &Path, touched: &[PathBuf]) -> (Folders, Vec<PathBuf>) {
    let (mut folders, mut ends) = (Folders::new(), Vec::new());
    for path in touched {
        let reach = |end: PathBuf| Some((descend(root, &end, &folders)?, end));
        if let Some((new, end)) = reach(path.clone()).or_else(|| reach(resolve(path)?)) {
            folders.extend(new);
            ends.push(end);
        }
    }
    (folders, ends)
}

/// The folders not yet `seen` on the way to `path`. `None` unless it is plainly below `root`.
fn descend(root: &Path, path: &Path, seen: &Folders) -> Option<Vec<(PathBuf, Stamp)>> {
    let inside = path.strip_prefix(root).ok()?;
    if inside.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let (mut names, mut current, mut new) = (inside.iter(), root.to_owned(), Vec::new());
    loop {
        if !seen.contains_key(&current) {
            match current.symlink_metadata() {
                Ok(found) if found.is_symlink() => return None,
                Ok(found) if found.is_dir() => new.push((current.clone(), Stamp::of(&found))),
                _ => return Some(new),
            }
        }
        let Some(name) = names.next() else { return Some(new) };
        current.push(name);
    }
}

/// Follows links and `..` in a path whose end may not exist. `None` if a link leads nowhere.
fn resolve(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            if real.is_symlink() {
                real = real.canonicalize().ok()?;
            }
        }
    }
    Some(real)
}
