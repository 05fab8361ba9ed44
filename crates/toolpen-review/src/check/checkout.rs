//! Tells a path that a fresh clone is bound to lack from one that is misspelt.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;
use toolpen_policy::Policy;

/// The workspace's repository. Only its `.gitignore` files count, since every clone has those.
pub(super) struct Checkout {
    top: PathBuf,
    /// Whether the user has said that nothing lies around it.
    is_fresh: bool,
    by_folder: RefCell<HashMap<PathBuf, Gitignore>>,
}

impl Checkout {
    pub(super) fn new(policy: &Policy, is_fresh: bool) -> Self {
        let workspace = policy.workspace();
        let top = workspace.ancestors().find(|top| top.join(".git").exists()).unwrap_or(workspace);
        Self { top: top.to_owned(), is_fresh, by_folder: RefCell::default() }
    }

    /// Why it is no mistake that nothing is at `path`.
    pub(super) fn excuse(&self, path: &Path) -> Option<&'static str> {
        if !path.starts_with(&self.top) {
            return self.is_fresh.then_some("it lies outside this fresh clone");
        }
        let is_ignored = self.ignores(path, false) || self.ignores(path, true);
        is_ignored.then_some("git ignores it, so a clone need not have it")
    }

    /// Whether `path` is a folder, or would be one in a checkout that had it.
    pub(super) fn is_folder(&self, path: &Path) -> bool {
        if let Ok(found) = path.metadata() {
            return found.is_dir();
        }
        let has_dot = path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'.'));
        self.excuse(path).is_some()
            && (!has_dot || self.ignores(path, true) != self.ignores(path, false))
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut by_folder = self.by_folder.borrow_mut();
        let mut folders = path.ancestors().skip(1).take_while(|it| it.starts_with(&self.top));
        let verdict = folders.find_map(|folder| {
            let patterns = by_folder.entry(folder.to_owned()).or_insert_with(|| {
                let file = folder.join(".gitignore");
                // Opening a FIFO would wait for a writer.
                if file.is_file() { Gitignore::new(file).0 } else { Gitignore::empty() }
            });
            let name = path.strip_prefix(folder).ok().filter(|_| !patterns.is_empty())?;
            let found = patterns.matched_path_or_any_parents(name, is_folder);
            (!found.is_none()).then(|| found.is_ignore())
        });
        verdict.unwrap_or(false)
    }
}
