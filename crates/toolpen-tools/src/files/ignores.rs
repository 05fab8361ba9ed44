//! The ignore rules in force in a folder.
//!
//! They are read here, and not by the walker, so that they are opened like any other file: an
//! ignore file can be a pipe, or a link to a device or a secret.

use std::{io::Read, path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolpen_policy::{
    Policy,
    text::{decode_line, without_bom},
};

use super::open_for_read;

/// Folders that no walk enters.
pub(crate) const VERSION_STORES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Ignores {
    /// From `.ignore` and `.rgignore`, which outrank git's. In both lists the last has the say.
    own: Vec<Arc<Gitignore>>,
    /// `None` outside a repository.
    git: Option<Vec<Arc<Gitignore>>>,
}

impl Ignores {
    /// The rules that the folders above `root` hand down to it.
    pub(crate) fn above(policy: &Policy, root: &Path) -> Self {
        let folders: Vec<_> = root.ancestors().skip(1).collect();
        folders.iter().rfold(Self::default(), |outer, folder| outer.entering(policy, folder))
    }

    /// These rules, and those that `folder` adds.
    pub(crate) fn entering(&self, policy: &Policy, folder: &Path) -> Self {
        let load = |file: &Path| load(policy, folder, &folder.join(file));
        let mut inner = self.clone();
        if folder.join(".git").symlink_metadata().is_ok() {
            let files = [policy.home().join(".config/git/ignore"), ".git/info/exclude".into()];
            inner.git = Some(files.iter().filter_map(|file| load(file)).collect());
        }
        if let Some(git) = &mut inner.git {
            git.extend(load(".gitignore".as_ref()));
        }
        inner.own.extend([".ignore", ".rgignore"].iter().filter_map(|name| load(name.as_ref())));
        inner
    }

    pub(crate) fn hide(&self, path: &Path, is_folder: bool) -> bool {
        let strongest_first = self.git.iter().flatten().chain(&self.own).rev();
        let mut verdicts = strongest_first.map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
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
