//! A workspace as it was last seen, and what has changed in it since.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    sync::OnceLock,
};

use toolpen_policy::Policy;

use crate::{
    Location,
    capture::Capture,
    coverage::Coverage,
    entry::{Delta, Entry, Node, Reason, RelPath, Tree, ancestors, beneath, split},
    git,
    root::{Root, now},
    store::Store,
    tracked::Tracked,
    walk::{Found, Walk},
    watch::Watcher,
};

/// Is told how many of how many files have been saved, from any thread.
pub type Progress = Box<dyn Fn(usize, usize) + Send + Sync>;

/// When a scan takes place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    BetweenCalls,
    InCall,
    /// Outside the session, and perhaps under another policy than its own.
    Undo,
}

pub(crate) struct Workspace {
    pub root: Root,
    pub store: Store,
    pub coverage: Coverage,
    pub tree: Tree,
    pub watcher: Option<Watcher>,
    pub progress: Option<Progress>,
    /// A write under a file's other name raises no event for this one, so each scan looks at them.
    pub linked: BTreeSet<RelPath>,
    secrets: HashSet<u64>,
}

#[derive(Default)]
pub(crate) struct Scan {
    pub deltas: Vec<Delta>,
    /// About the work that the next scan is spared if the tree is saved now, in entries.
    pub effort: u64,
    /// Why some files were not saved.
    pub shortage: Option<String>,
}

impl Workspace {
    pub(crate) fn open(location: &Location, policy: Policy) -> io::Result<Self> {
        Ok(Self {
            root: Root::open(policy.workspace())?,
            store: Store::open(location, policy.workspace())?,
            coverage: Coverage::new(policy, &location.profile),
            tree: Tree::new(),
            watcher: None,
            progress: None,
            linked: BTreeSet::new(),
            secrets: HashSet::new(),
        })
    }

    pub(crate) fn entry(&self, path: &[u8]) -> Option<&Entry> {
        self.tree.get(path).map(|node| &node.entry)
    }

    /// Learns the secrets in a tree that was saved earlier, since they may have been renamed.
    pub(crate) fn recall_secrets(&mut self, occasion: Occasion) {
        for (path, node) in &self.tree {
            let is_denied = |is_folder| self.coverage.is_denied(path, is_folder);
            if let Entry::Skipped { reason: Reason::Secret, identity } = node.entry
                && (occasion == Occasion::Undo || is_denied(false) || is_denied(true))
            {
                self.secrets.insert(identity);
            }
        }
    }

    pub(crate) fn scan_all(&mut self, occasion: Occasion) -> io::Result<Scan> {
        self.scan(BTreeSet::from([Vec::new()]), occasion)
    }

    /// Brings the tree up to date at and below `paths`. After an error it is as it was.
    pub(crate) fn scan(
        &mut self,
        paths: BTreeSet<RelPath>,
        occasion: Occasion,
    ) -> io::Result<Scan> {
        let is_whole = paths.contains(&b""[..]);
        let is_top = |path: &&RelPath| {
            let folder = split(path).0;
            !ancestors(path).any(|above| paths.contains(above))
                && (folder.is_empty() || self.entry(folder).is_some_and(Entry::is_folder))
        };
        let tops = if is_whole {
            vec![Vec::new()]
        } else {
            paths.iter().filter(is_top).cloned().collect()
        };
        if occasion == Occasion::Undo {
            self.recall_secrets(occasion);
        }
        let (began, trusts_index) = (now(), occasion == Occasion::BetweenCalls);
        let walk = Walk {
            root: &self.root,
            coverage: &self.coverage,
            known: &self.tree,
            secrets: &self.secrets,
            watcher: self.watcher.as_ref(),
            tracked: trusts_index.then(Tracked::default),
            keeps_secrets: occasion == Occasion::Undo,
        };
        let Found { mut nodes, unread, secrets, linked, .. } = walk.run(&tops)?;
        if !is_whole && linked.iter().any(|path| !self.linked.contains(path)) {
            // Its other names have to be found.
            return self.scan_all(occasion);
        }
        self.secrets.extend(secrets);
        let effort = unread.iter().map(|(_, stat)| 20 + stat.size / 200).sum();
        let capture = Capture {
            root: &self.root,
            store: &self.store,
            secrets: &self.secrets,
            trusts_index,
            progress: self.progress.as_ref(),
            began,
            shortage: OnceLock::new(),
        };
        nodes.extend(capture.run(unread)?);
        let shortage = capture.shortage.into_inner();
        self.linked.retain(|path| !is_whole && !paths.contains(path));
        self.linked.extend(linked);
        Ok(Scan { deltas: self.replace(&tops, nodes), effort, shortage })
    }

    /// Puts `nodes` in the place of all that was at and below `tops`.
    fn replace(&mut self, tops: &[RelPath], mut nodes: Vec<(RelPath, Node)>) -> Vec<Delta> {
        nodes.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        if tops == [b""] {
            let old = std::mem::take(&mut self.tree);
            let deltas = compare(&self.store, old, &nodes);
            self.tree = Tree::from_iter(nodes);
            return deltas;
        }
        let mut old = Tree::new();
        for top in tops {
            let inside: Vec<_> = beneath(&self.tree, top).map(|(path, _)| path.clone()).collect();
            old.extend(inside.iter().chain([top]).filter_map(|path| self.tree.remove_entry(path)));
        }
        let deltas = compare(&self.store, old, &nodes);
        self.tree.extend(nodes);
        deltas
    }
}

/// The changes from `old` to `new`, which is sorted. So is the result.
pub(crate) fn compare(store: &Store, old: Tree, new: &[(RelPath, Node)]) -> Vec<Delta> {
    let (mut old, mut deltas) = (old.into_iter().peekable(), Vec::new());
    let deleted = |(path, node): (RelPath, Node)| Delta::new(path, Some(node.entry), None);
    for (path, Node { entry, .. }) in new {
        deltas.extend(std::iter::from_fn(|| old.next_if(|(it, _)| it < path)).map(deleted));
        let before = old.next_if(|(it, _)| it == path).map(|(_, node)| node.entry);
        if before.as_ref() != Some(entry) {
            let is_same = store.same(path, before.as_ref(), Some(entry));
            let is_refresh = is_same || git::is_refresh(store, path, before.as_ref(), Some(entry));
            deltas.push(Delta {
                path: path.clone(),
                before,
                after: Some(entry.clone()),
                is_refresh,
            });
        }
    }
    deltas.extend(old.map(deleted));
    deltas
}
