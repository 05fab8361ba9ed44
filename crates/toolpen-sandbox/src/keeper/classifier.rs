//! What one path inside a grant needs, by the policy's verdict on it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use toolpen_policy::{Access, Author, Policy, Reason, Rule, Target};

use crate::root::{Layout, Node};

#[derive(Clone, Copy, Debug)]
pub(super) enum Action<'p> {
    /// Denied by this rule.
    Mask(&'p Rule),
    /// Unreadable though no rule names it: a host's socket, or a folder that cannot be searched.
    MakeUnreadable,
    /// Read-only, because of this rule.
    MakeReadOnly(&'p Rule),
    /// Writable again, inside something locked.
    MakeWritable,
}

/// What a folder passes on to its entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Inherited {
    /// The author of the rule that keeps the folder from writes.
    locked_by: Option<Author>,
    /// A rule above may be lifted here, so a name that no rule mentions proves nothing.
    pub classify_all: bool,
}

/// For each denied folder that an `except` could reach into, whether it stays open. Decided when the
/// folder is first seen: a mask cannot be taken back, and a lifted file is gone for a moment when saved.
pub(super) type TraversableFolders = HashMap<PathBuf, bool>;

#[derive(Clone, Copy)]
pub(super) struct Classifier<'p> {
    pub policy: &'p Policy,
    pub layout: &'p Layout,
}

impl<'p> Classifier<'p> {
    /// What `path` needs and, for a folder that is to be searched, what its entries inherit.
    pub(super) fn classify(
        self,
        path: &Path,
        kind: FileType,
        above: Inherited,
        traversable: &mut TraversableFolders,
    ) -> (Option<Action<'p>>, Option<Inherited>) {
        let policy = self.policy;
        let is_folder = kind == FileType::Directory;
        if !self.is_granted(path) {
            let leads_to_a_grant = policy.grants().iter().any(|grant| grant.reaches_into(path));
            return (None, (is_folder && leads_to_a_grant).then(Inherited::default));
        }
        let target = Target::new(path, is_folder);
        let restriction = |access| match policy.decide(access, target).reason {
            Reason::Restricted(rule) => Some(rule),
            _ => None,
        };
        let (deny, any) = (restriction(Access::Read), restriction(Access::Write));
        let classify_all = is_folder && any.is_some_and(|rule| policy.may_lift_beneath(rule, path));
        let is_named = || policy.grants().iter().any(|grant| grant.path() == path);
        let is_writable = self.takes_writes(path);
        let mut stays_open = || {
            *traversable.entry(path.to_owned()).or_insert_with(|| policy.leaves_a_way_through(path))
        };
        let action = match (deny, any) {
            (Some(rule), _) if !(classify_all && stays_open()) => {
                return (Some(Action::Mask(rule)), None);
            }
            _ if kind == FileType::Socket && !is_named() => Some(Action::MakeUnreadable),
            _ if !is_writable => None,
            // A shipped protect may turn out to be only watched, so a user's inside it stands alone.
            (_, Some(rule)) => (above.locked_by)
                .is_none_or(|outer| outer == Author::Shipped && rule.author != outer)
                .then_some(Action::MakeReadOnly(rule)),
            (_, None) => above.locked_by.map(|_| Action::MakeWritable),
        };
        let locked_by = any.filter(|_| is_writable).map(|rule| rule.author);
        (action, is_folder.then_some(Inherited { locked_by, classify_all }))
    }

    /// What the entries of `folder` inherit, when no walk has led to it. `None` if it is hidden.
    pub(super) fn inside(
        self,
        folder: &Path,
        traversable: &mut TraversableFolders,
    ) -> Option<Inherited> {
        if !self.is_granted(folder) {
            return Some(Inherited::default());
        }
        self.classify(folder, FileType::Directory, Inherited::default(), traversable).1
    }

    /// Whether `path` lies in a write grant or a cache.
    pub(super) fn takes_writes(self, path: &Path) -> bool {
        self.layout.is_writable_grant(path)
            || matches!(self.layout.mount_of(path).1, Node::Grant { cache: Some(_), .. })
    }

    pub(super) fn is_granted(self, path: &Path) -> bool {
        matches!(self.layout.mount_of(path).1, Node::Grant { .. })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use toolpen_policy::Places;

    use super::*;

    /// For each path, the action that a walk down to it gives. A name that ends in `/` is a folder.
    fn actions(filesystem: &str, on_disk: &[&str], paths: &[&str]) -> Vec<&'static str> {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let workspace = root.join("shop");
        fs::create_dir(&workspace).unwrap();
        for file in on_disk.iter().map(|name| workspace.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let text = format!("version = 1\nextends = \"workspace\"\n[filesystem]\n{filesystem}");
        fs::write(root.join("p.toml"), text).unwrap();
        let places = Places::new(&workspace, root.join("home"));
        let policy = Policy::load("./p.toml", &root, &places).unwrap();
        let layout = Layout::plan(&policy, &root.join("state"), None).unwrap();
        let classifier = Classifier { policy: &policy, layout: &layout };
        let walk_to = |text: &&str| {
            let (mut path, mut inherited) = (workspace.clone(), Some(Inherited::default()));
            let mut action = None;
            for name in text.split_inclusive('/') {
                let Some(above) = inherited else { return "not searched" };
                let kind = match name {
                    _ if name.ends_with('/') => FileType::Directory,
                    _ if name.ends_with(".sock") => FileType::Socket,
                    _ => FileType::RegularFile,
                };
                path.push(name.trim_end_matches('/'));
                (action, inherited) = classifier.classify(&path, kind, above, &mut HashMap::new());
            }
            match action {
                None => "nothing",
                Some(Action::Mask(_)) => "mask",
                Some(Action::MakeUnreadable) => "unreadable",
                Some(Action::MakeReadOnly(_)) => "read-only",
                Some(Action::MakeWritable) => "writable",
            }
        };
        paths.iter().map(walk_to).collect()
    }

    #[test]
    fn a_secret_is_masked_but_not_a_template_or_a_folder_of_its_name() {
        let found = actions("", &[], &["api/.env", ".env.example", ".env/", "main.py"]);
        assert_eq!(found, ["mask", "nothing", "nothing", "nothing"]);
    }

    #[test]
    fn a_socket_is_unreadable_unless_a_grant_names_it() {
        let found = actions("read = [\"db.sock\"]", &[], &["db.sock", "other.sock"]);
        assert_eq!(found, ["nothing", "unreadable"]);
    }

    #[test]
    fn only_the_top_of_a_protected_folder_gets_a_mount_and_a_lift_undoes_it() {
        let rules = "protect = [\"deploy\"]\nunprotect = [\"deploy/notes\"]";
        let found = actions(rules, &[], &["deploy/", "deploy/run", "deploy/notes"]);
        assert_eq!(found, ["read-only", "nothing", "writable"]);
    }

    #[test]
    fn a_users_protect_inside_a_shipped_one_gets_its_own_mount() {
        let paths = [".vscode/", ".vscode/tasks.json", ".vscode/other.json"];
        let found = actions("protect = [\".vscode/tasks.json\"]", &[], &paths);
        assert_eq!(found, ["read-only", "read-only", "nothing"]);
    }

    #[test]
    fn a_denied_folder_is_masked_whole_unless_it_holds_something_lifted() {
        let (rules, paths) = ("deny = [\"keys\"]\nexcept = [\"**/*.pub\"]", ["keys/", "keys/a"]);
        assert_eq!(actions(rules, &["keys/a"], &paths), ["mask", "not searched"]);
        assert_eq!(actions(rules, &["keys/a.pub"], &paths), ["read-only", "mask"]);
    }
}
