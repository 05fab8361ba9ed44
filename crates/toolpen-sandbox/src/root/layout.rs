//! Plans the new root: which grants are mounted where, and what is private.

use std::{
    collections::BTreeMap,
    fmt, fs, io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::FileType;
use toolpen_policy::{Access, Author, Policy, Reason, Rule, RuleKind, Target};

use super::cache::Cache;
use crate::{SetupError, Step};

/// Bound from the host's `/dev`.
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEV_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// What stands at one path of the new root.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    /// The host's `source`.
    Grant {
        source: PathBuf,
        kind: FileType,
        /// Whether writes reach the host, as those to a cache never do.
        writable: bool,
        cache: Option<Cache>,
    },
    /// Writable memory that ends with the session.
    Private {
        mode: u32,
    },
    /// Read-only, and holds only the way to other nodes.
    Scaffold,
    Link(PathBuf),
    Dev,
    Terminals,
    Proc,
}

impl Node {
    /// Whether it is `/tmp`, or another folder that every user of a host shares.
    pub(crate) fn is_temporary_folder(&self) -> bool {
        matches!(self, Self::Private { mode: 0o1777 })
    }
}

/// The nodes of the new root. Paths sort with each folder before what is inside it.
#[derive(Clone)]
pub(crate) struct Layout {
    nodes: BTreeMap<PathBuf, Node>,
    /// The size of all private folders together.
    pub(super) storage_bytes: Option<u64>,
    /// Where the writes to caches are kept, and for whom.
    pub(super) state: PathBuf,
    pub(super) workspace: PathBuf,
    /// Whether grants may be added once the root is in use.
    pub(crate) takes_grants: bool,
    /// Empty folders, out of sight, that may come to hold such a grant.
    pub(crate) spare_folders: Arc<[OwnedFd]>,
}

impl Layout {
    /// `terminal` is the caller's own, which then appears as `/dev/console`.
    /// Planning changes nothing on the disk.
    pub(crate) fn plan(
        policy: &Policy,
        state: &Path,
        terminal: Option<PathBuf>,
    ) -> Result<Self, SetupError> {
        let limits = policy.limits();
        let mut layout = Self {
            nodes: BTreeMap::from([("/".into(), Node::Scaffold)]),
            storage_bytes: limits.storage.as_ref().or(limits.memory.as_ref()).map(|it| it.value),
            state: state.to_owned(),
            workspace: policy.workspace().to_owned(),
            takes_grants: policy.grant_program().is_some(),
            spare_folders: Arc::default(),
        };
        layout.add_own_folders(policy, terminal);
        let mut grants: Vec<_> = policy.grants().iter().collect();
        grants.sort_by_key(|grant| {
            (
                grant.path(),
                grant.kind != RuleKind::Write,
                grant.kind != RuleKind::Cache,
                grant.author != Author::User,
            )
        });
        for grant in &grants {
            layout.add_grant(policy, grant)?;
        }
        for link in grants.iter().flat_map(|grant| &grant.links) {
            if !matches!(layout.enclosing(&link.path).1, Node::Grant { .. }) {
                layout.nodes.entry(link.path.clone()).or_insert(Node::Link(link.target.clone()));
            }
        }
        if matches!(layout.nodes[Path::new("/")], Node::Grant { .. }) && Path::new("/run").is_dir()
        {
            layout.nodes.entry("/run".into()).or_insert(Node::Scaffold);
        }
        // Where /var is a link, /var/tmp is not the real path of any folder.
        if !layout.nodes.contains_key(Path::new("/var")) {
            layout.add_private_if_free("/var/tmp".into(), 0o1777);
        }
        ["/tmp", "/var/tmp"].map(Path::new).into_iter().for_each(|tmp| layout.seal_the_way(tmp));
        policy.moved_folders().for_each(|folder| layout.add_private_if_free(folder, 0o700));
        Ok(layout)
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = (&Path, &Node)> {
        self.nodes.iter().map(|(path, node)| (path.as_path(), node))
    }

    pub(crate) fn node_at(&self, path: &Path) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// Without namespaces, the session's own folder is one of the host's.
    pub(crate) fn add_scratch(&mut self, scratch: &Path) {
        let (source, kind) = (scratch.to_owned(), FileType::Directory);
        self.nodes
            .insert(source.clone(), Node::Grant { source, kind, writable: true, cache: None });
    }

    /// The layout with one more grant. Of the nodes inside it, those stay that still differ from it.
    pub(crate) fn with_grant(&self, path: &Path, kind: FileType, writable: bool) -> Self {
        let stays = |node: &Node| match node {
            Node::Grant { cache: Some(cache), .. } => cache.is_on_the_host,
            Node::Grant {
                writable: false,
                kind: FileType::Directory | FileType::RegularFile,
                ..
            } => !writable,
            node => matches!(node, Node::Grant { .. }),
        };
        let mut widened = self.clone();
        widened.nodes.retain(|inner, node| !inner.starts_with(path) || stays(node));
        let source = path.to_owned();
        widened.nodes.insert(source.clone(), Node::Grant { source, kind, writable, cache: None });
        widened
    }

    /// The nearest mount at or above `path`.
    pub(crate) fn mount_of(&self, path: &Path) -> (&Path, &Node) {
        let mut found = path.ancestors().filter_map(|folder| self.nodes.get_key_value(folder));
        let mount = found.find(|(_, node)| !matches!(node, Node::Link(_)));
        mount.map_or((Path::new("/"), &Node::Scaffold), |(path, node)| (path, node))
    }

    /// The nearest mount above `path`.
    pub(crate) fn enclosing(&self, path: &Path) -> (&Path, &Node) {
        self.mount_of(path.parent().unwrap_or(path))
    }

    /// Whether `path` is the host's, and mounted for writing.
    pub(crate) fn is_writable_grant(&self, path: &Path) -> bool {
        matches!(
            self.mount_of(path).1,
            Node::Grant {
                writable: true,
                kind: FileType::Directory | FileType::RegularFile | FileType::Fifo,
                ..
            }
        )
    }

    fn add_own_folders(&mut self, policy: &Policy, terminal: Option<PathBuf>) {
        let dev = Path::new("/dev");
        let device = |source| Node::Grant {
            source,
            kind: FileType::CharacterDevice,
            writable: true,
            cache: None,
        };
        self.nodes.extend([
            ("/tmp".into(), Node::Private { mode: 0o1777 }),
            ("/proc".into(), Node::Proc),
            ("/dev".into(), Node::Dev),
            ("/dev/pts".into(), Node::Terminals),
            ("/dev/shm".into(), Node::Private { mode: 0o1777 }),
        ]);
        let devices = DEVICES.iter().map(|name| dev.join(name)).filter(|path| path.exists());
        self.nodes.extend(devices.map(|path| (path.clone(), device(path))));
        self.nodes.extend(terminal.map(|source| (dev.join("console"), device(source))));
        self.nodes
            .extend(DEV_LINKS.map(|(name, target)| (dev.join(name), Node::Link(target.into()))));
        let home = policy.home();
        let is_granted = |grant: &Rule| !grant.is_system_grant() && home.starts_with(grant.path());
        let shown_by_the_system = |grant: &Rule| home.starts_with(grant.path());
        let has_a_place = home.is_dir() || !policy.grants().iter().any(shown_by_the_system);
        if has_a_place && !policy.grants().iter().any(is_granted) {
            self.nodes.entry(home.to_owned()).or_insert(Node::Private { mode: 0o700 });
        }
    }

    /// Unless a grant or a folder of the sandbox's own is there.
    fn add_private_if_free(&mut self, folder: PathBuf, mode: u32) {
        if *self.mount_of(&folder).1 == Node::Scaffold {
            self.nodes.entry(folder).or_insert(Node::Private { mode });
        }
    }

    fn add_grant(&mut self, policy: &Policy, grant: &Rule) -> Result<(), SetupError> {
        let (path, writable) = (grant.path(), grant.kind == RuleKind::Write);
        let is_users = grant.author == Author::User;
        let refuse = |cause: &dyn fmt::Display, remedy: String| {
            let cause = format!("{grant} cannot be mounted: {cause}");
            Err(Step::Root.refused(cause, remedy))
        };
        if matches!(self.nodes.get(path), Some(Node::Dev | Node::Terminals)) {
            let remedy = "name each device, or a folder of them such as \"/dev/dri\"";
            return refuse(&"a sandbox has its own", remedy.to_owned());
        }
        let found = fs::symlink_metadata(path).map(|it| FileType::from_raw_mode(it.mode()));
        if self.already_gives(grant, found.as_ref().ok().copied()) {
            return Ok(());
        }
        let mut cache = (grant.kind == RuleKind::Cache).then(|| Cache {
            is_on_the_host: found.is_ok(),
            required_by: is_users.then(|| grant.to_string()),
        });
        let can_be_made = cache.is_some() && !matches!(self.mount_of(path).1, Node::Grant { .. });
        let kind = match found {
            Ok(kind) => kind,
            Err(error) if can_be_made && error.kind() == io::ErrorKind::NotFound => {
                if !policy.awaits_cache(grant) {
                    return Ok(());
                }
                FileType::Directory
            }
            // Writes there would fail, or land in private storage and seem saved.
            Err(error) if grant.kind != RuleKind::Read && is_users => {
                return refuse(&error, format!("create {path:?}, or remove the grant"));
            }
            Err(_) => return Ok(()),
        };
        if kind != FileType::Directory && cache.take().is_some() && is_users {
            return refuse(&"it is not a folder", "name the folder that holds it".to_owned());
        }
        let is_denied = match kind {
            FileType::Directory => !policy.may_allow_beneath(path),
            _ => matches!(
                policy.decide(Access::Read, Target::file(path)).reason,
                Reason::Restricted(_)
            ),
        };
        if !is_denied {
            self.nodes.insert(
                path.to_owned(),
                Node::Grant { source: path.to_owned(), kind, writable, cache },
            );
        }
        Ok(())
    }

    /// Whether a mount that is planned allows all that `grant` does.
    fn already_gives(&self, grant: &Rule, kind: Option<FileType>) -> bool {
        let (top, Node::Grant { writable, cache, .. }) = self.mount_of(grant.path()) else {
            return false;
        };
        // The grant of a folder does not open the sockets and devices in it.
        let is_special = matches!(
            kind,
            Some(FileType::Socket | FileType::CharacterDevice | FileType::BlockDevice)
        );
        if is_special && top != grant.path() && !gives_devices(top, FileType::Directory) {
            return false;
        }
        match grant.kind {
            RuleKind::Write => *writable,
            RuleKind::Cache => *writable || cache.is_some(),
            _ => true,
        }
    }

    /// A folder that only leads to a workspace under `tmp` is not scratch space: a write to
    /// `../x` fails there as it does elsewhere.
    fn seal_the_way(&mut self, tmp: &Path) {
        if !matches!(self.nodes.get(tmp), Some(Node::Private { .. })) {
            return;
        }
        let first_step =
            |path: &PathBuf| Some(tmp.join(path.strip_prefix(tmp).ok()?.iter().next()?));
        let is_cache = |node: &Node| matches!(node, Node::Grant { cache: Some(_), .. });
        let paths = self.nodes.iter().filter(|(_, node)| !is_cache(node)).map(|(path, _)| path);
        for folder in paths.filter_map(first_step).collect::<Vec<_>>() {
            self.nodes.entry(folder).or_insert(Node::Scaffold);
        }
    }
}

/// Whether `source` is a device, or a folder of the host's device filesystem.
pub(crate) fn gives_devices(source: &Path, kind: FileType) -> bool {
    let filesystem = |path: &Path| fs::metadata(path).map(|it| it.dev()).ok();
    let dev = Path::new("/dev");
    match kind {
        FileType::CharacterDevice | FileType::BlockDevice => true,
        FileType::Directory => source.starts_with(dev) && filesystem(source) == filesystem(dev),
        _ => false,
    }
}
