//! Turns a path as written into the path that the kernel would reach.

use std::{
    collections::HashMap,
    fs, io,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// The kernel's own bound on the links in one path.
const MAX_LINKS: usize = 40;

/// A symbolic link met on the way to a path.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Link {
    /// Where the link is, with no link above it.
    pub path: PathBuf,
    /// What it holds.
    pub target: PathBuf,
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    clean
}

/// Follows links, dangling ones too, and `..`. What does not exist is taken as written.
pub fn resolve(path: &Path) -> PathBuf {
    Resolver::default().trace(path).0
}

/// As [`resolve`], but the only links are those for which `link_at` gives a target.
pub fn resolve_with(path: &Path, link_at: impl Fn(&Path) -> Option<PathBuf>) -> PathBuf {
    let mut real = PathBuf::new();
    let mut look = |it: &Path| link_at(it).map_or(PathKind::Plain, PathKind::Link);
    walk(path, &mut real, &mut Vec::new(), &mut look);
    real
}

/// `path` without its `..`, which only the file system can undo, but with its later links intact.
pub fn name_as_asked(path: &Path) -> PathBuf {
    let last_step_up = path.ancestors().find(|part| part.ends_with(Component::ParentDir));
    match last_step_up.and_then(|head| Some((head, path.strip_prefix(head).ok()?))) {
        Some((head, rest)) => normalize(&resolve(head).join(rest)),
        None => normalize(path),
    }
}

/// Resolves many paths, and asks the kernel about each folder only once.
#[derive(Default)]
pub(crate) struct Resolver {
    seen: HashMap<PathBuf, PathKind>,
}

#[derive(Clone)]
enum PathKind {
    Missing,
    Plain,
    Link(PathBuf),
}

impl Resolver {
    /// The real path, and the links that lead to it.
    pub(crate) fn trace(&mut self, path: &Path) -> (PathBuf, Vec<Link>) {
        let (mut real, mut links) = (PathBuf::new(), Vec::new());
        walk(path, &mut real, &mut links, &mut |it| self.look(it));
        (real, links)
    }

    fn look(&mut self, path: &Path) -> PathKind {
        let read = || match fs::read_link(path) {
            Ok(target) => PathKind::Link(target),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => PathKind::Plain,
            Err(_) => PathKind::Missing,
        };
        self.seen.entry(path.to_owned()).or_insert_with(read).clone()
    }
}

fn walk(
    path: &Path,
    real: &mut PathBuf,
    links: &mut Vec<Link>,
    look: &mut dyn FnMut(&Path) -> PathKind,
) {
    let mut exists = true;
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                real.pop();
                exists = true;
            }
            Component::Normal(name) => {
                real.push(name);
                match if exists { look(real) } else { PathKind::Missing } {
                    PathKind::Link(target) if links.len() < MAX_LINKS => {
                        links.push(Link { path: real.clone(), target: target.clone() });
                        real.pop();
                        walk(&target, real, links, look);
                    }
                    PathKind::Missing => exists = false,
                    _ => {}
                }
            }
            root => real.push(root),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_before_dot_dot() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("deep")).unwrap();
        symlink("gone/x", root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        for (written, real) in [
            ("deep/../c", "a/c"),
            ("dangling/y", "gone/x/y"),
            ("gone/../deep", "a/b"),
            ("loop/x", "loop/x"),
        ] {
            assert_eq!(resolve(&root.join(written)), root.join(real));
        }
    }
}
