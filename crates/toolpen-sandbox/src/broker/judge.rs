//! The broker's verdict on an entry: the policy's own, less what the sandbox waives with mounts too.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FileType, OFlags},
    io::{Errno, Result},
};
use toolpen_policy::{Access, Author, Reason, Rule, RuleKind, Target, git::read_small_from};

use super::{
    Broker, Effect, Refused,
    handle::Handle,
    lock,
    resolve::{Entry, is_in_a_process},
    serve::Request,
};
use crate::{root::Node, secret_view::SecretView};

/// Folders of installed packages. What is in them is nobody's secret or settings.
const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];

/// What a command gets when it reads an entry.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack, for one call")]
pub(super) enum View {
    Real,
    StandIn(Handle),
    /// It can be seen, and not read.
    Closed,
}

/// What a write does to an entry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    Content,
    Metadata,
    /// Gives the name to a new file or folder, in place of what is there.
    Create {
        is_folder: bool,
    },
    /// Takes the name from its file.
    Rename,
    Remove,
}

impl Request<'_> {
    /// Fails for what lies inside a denied folder.
    pub(super) fn view(&self, entry: &Entry) -> Result<View> {
        let (broker, path) = (self.broker, &*entry.path);
        let replaced = broker.replaced.iter().find(|(replaced, _)| replaced == path);
        if let Some(((_, text), file)) = replaced.zip(entry.file.as_ref()) {
            return Ok(View::StandIn(broker.stand_ins.get(path, text.clone().into(), file)?));
        }
        let is_folder = entry.is(FileType::Directory);
        let Some(rule) = broker.deny_on(Target::new(path, is_folder)) else {
            return Ok(View::Real);
        };
        if is_folder && broker.leaves_a_way_through(path) {
            return Ok(View::Real);
        }
        let folder = path.parent().filter(|it| broker.deny_on(Target::folder(it)).is_some());
        if folder.is_some_and(|folder| !broker.leaves_a_way_through(folder)) {
            return Err(self.refuse(entry, Access::Read, Errno::ACCESS));
        }
        let Some(file) = &entry.file else { return Ok(View::Real) };
        Ok(match broker.secret_view(path, file, rule) {
            SecretView::Itself => View::Real,
            SecretView::Content(content) => {
                View::StandIn(broker.stand_ins.get(path, content, file)?)
            }
            SecretView::Unreadable => View::Closed,
        })
    }

    pub(super) fn is_hidden(&self, entry: &Entry) -> Result<bool> {
        Ok(!matches!(self.view(entry)?, View::Real))
    }

    /// The errors are those that a read-only mount, or a mount point, would give.
    pub(super) fn check_write(&self, entry: &Entry, write: Write) -> Result<()> {
        let moves = !matches!(write, Write::Content | Write::Metadata) && entry.file.is_some();
        if !entry.path.is_absolute() {
            Ok(())
        } else if !self.broker.takes(entry, write) {
            let is_in_proc = entry.path.starts_with("/proc");
            Err(if is_in_proc {
                Errno::ACCESS
            } else {
                self.refuse(entry, Access::Write, Errno::ROFS)
            })
        } else if let Some(held) = self.broker.holder_of(entry, write) {
            let is_mount_point = moves && held == entry.path;
            let errno = if is_mount_point { Errno::BUSY } else { Errno::ROFS };
            let path = if entry.path.starts_with(&held) { entry.path.clone() } else { held };
            Err(self.refuse_for(entry, &path, errno))
        } else if moves && self.broker.pinned.contains(&entry.path) {
            Err(Errno::BUSY)
        } else {
            Ok(())
        }
    }

    /// Checks a change to the file itself, and makes sure that it is not a file of the host's cache.
    pub(super) fn make_writable(&self, entry: &mut Entry, write: Write) -> Result<()> {
        self.check_write(entry, write)?;
        self.broker.copy_from_cache(entry)
    }

    pub(super) fn refuse(&self, entry: &Entry, access: Access, errno: Errno) -> Errno {
        self.record(entry, access, Effect::Failed);
        errno
    }

    /// Refuses a write to `entry` for the sake of what is at `path`.
    pub(super) fn refuse_for(&self, entry: &Entry, path: &Path, errno: Errno) -> Errno {
        let (is_folder, given) = (path.is_dir(), entry.given.clone());
        let (access, path, effect) = (Access::Write, path.to_owned(), Effect::Failed);
        self.refusals.add(Refused::File { access, path, is_folder, given, effect });
        errno
    }

    pub(super) fn record(&self, entry: &Entry, access: Access, effect: Effect) {
        let (path, given) = (entry.path.clone(), entry.given.clone());
        let is_folder = entry.is(FileType::Directory);
        self.refusals.add(Refused::File { access, path, is_folder, given, effect });
    }
}

impl Broker {
    /// Whether denies and protects count at `path`. They do not in the session's own storage.
    pub(super) fn is_governed(&self, path: &Path) -> bool {
        matches!(self.layout.mount_of(path).1, Node::Grant { .. })
            && !path.starts_with(&self.scratch)
    }

    pub(super) fn deny_on(&self, target: Target) -> Option<&Rule> {
        match self.policy.decide(Access::Read, target).reason {
            Reason::Restricted(rule) if self.is_governed(target.path()) => Some(rule),
            _ => None,
        }
    }

    fn leaves_a_way_through(&self, folder: &Path) -> bool {
        let look = || self.policy.leaves_a_way_through(folder);
        *lock(&self.ways_through).entry(folder.to_owned()).or_insert_with(look)
    }

    /// It reads the very file that was opened: by its path, it could be git's copy by now.
    pub(super) fn secret_view(&self, path: &Path, file: &Handle, rule: &Rule) -> SecretView {
        let is_mask = Some(file.device()) == self.mask_device;
        if is_mask || (rule.goes_by_name() && self.made.has_secret(file)) {
            return SecretView::Itself;
        }
        let read = || match file.kind() {
            FileType::Symlink => Ok(file.link_target()?),
            FileType::RegularFile => read_small_from(File::from(file.open(OFlags::RDONLY)?)),
            _ => Err(std::io::ErrorKind::InvalidInput.into()),
        };
        SecretView::of_content(&self.policy, path, rule, &mut lock(&self.indexes), read)
    }

    /// Whether the place takes this write at all. Where there are mounts, they say so themselves.
    fn takes(&self, entry: &Entry, write: Write) -> bool {
        let (top, node) = self.layout.mount_of(&entry.path);
        let is_device = entry.is(FileType::CharacterDevice) || entry.is(FileType::BlockDevice);
        match node {
            Node::Proc => write == Write::Content && is_in_a_process(&entry.path),
            _ if self.storage.is_none() => true,
            Node::Grant { cache: Some(_), .. } => true,
            Node::Grant { writable, .. } if write == Write::Content => *writable,
            Node::Grant { .. } => self.layout.is_writable_grant(&entry.path) && !is_device,
            // A file can be made in a temporary folder, but the folder is the host's.
            Node::Private { .. } => {
                entry.path != top || write != Write::Metadata || entry.is_mirrored
            }
            Node::Terminals if write == Write::Metadata => {
                entry.path != top && !entry.path.ends_with("ptmx")
            }
            Node::Terminals => write == Write::Content,
            Node::Scaffold | Node::Dev | Node::Link(_) => false,
        }
    }

    /// The denied or protected path that keeps `entry` from `write`.
    pub(super) fn holder_of(&self, entry: &Entry, write: Write) -> Option<PathBuf> {
        let path = &*entry.path;
        if !self.is_governed(path) {
            return None;
        }
        let is_folder = entry.is(FileType::Directory) || write == Write::Create { is_folder: true };
        let target = Target::new(path, is_folder);
        let holds = |rule: &Rule| {
            let is_in_force =
                |folder: &&Path| self.policy.is_in_force(rule, Target::folder(folder));
            let top = path.ancestors().skip(1).take_while(is_in_force).last().unwrap_or(path);
            (!self.waives(rule, top, entry, write)).then(|| top.to_owned())
        };
        // The keeper also locks what a protected link leads to, and what a deep repository would run.
        let without_a_rule = || {
            let has_rule = |real: &Path| {
                self.policy.restrictions_on(Access::Write, Target::folder(real)).next().is_some()
            };
            let locked = lock(&self.locked);
            let name_of = |real| locked.get(real).filter(|name| *name != real || !has_rule(real));
            path.ancestors().find_map(name_of).cloned()
        };
        self.policy.restrictions_on(Access::Write, target).find_map(holds).or_else(without_a_rule)
    }

    /// `top` is the highest path, at or above the entry, that `rule` covers.
    fn waives(&self, rule: &Rule, top: &Path, entry: &Entry, write: Write) -> bool {
        let is_package = rule.is_glob() && self.is_in_packages(top);
        match (rule.kind, rule.author, &entry.file) {
            (.., None) if top == entry.path => spares_new_files(rule),
            (RuleKind::Deny, Author::Blocklist, Some(file)) => {
                (is_package && write == Write::Remove)
                    || self.secret_view(&entry.path, file, rule) == SecretView::Itself
            }
            (RuleKind::Protect, Author::Shipped, file) => {
                let is_own = match file {
                    Some(file) if top == entry.path => self.made.has_protected(file),
                    _ => Handle::at(top).is_ok_and(|folder| self.made.has_protected(&folder)),
                };
                // With a tracked file read-only, `git checkout` would succeed and keep the old content.
                // What was untracked at the start stays locked, or `git add -f` would be the key.
                let is_tracked = || {
                    !lock(&self.locked).contains_key(top) && lock(&self.indexes).tracks_any_of(top)
                };
                let is_removable = || write == Write::Remove && lock(&self.removable).contains(top);
                is_own || is_package || is_removable() || is_tracked()
            }
            _ => false,
        }
    }

    /// Takes note of a file that a command has just put at `entry`.
    pub(super) fn claim(&self, entry: &Entry, file: &Handle) {
        let path = &*entry.path;
        if let Some(storage) = self.storage.as_ref().filter(|_| self.is_in_shared_folder(entry)) {
            storage.temporary.claim(path, file);
        }
        let target = Target::new(path, file.kind() == FileType::Directory);
        for rule in self.policy.restrictions_on(Access::Write, target) {
            match rule.kind {
                _ if !self.is_governed(path) => break,
                RuleKind::Deny => self.made.add_secret(file),
                _ => self.made.add_protected(file),
            }
        }
    }

    /// Takes note that `entry`'s file has lost that name, and for good if it `is_removed`.
    pub(super) fn release(&self, entry: &Entry, is_removed: bool) {
        let Some((storage, file)) = self.storage.as_ref().zip(entry.file.as_ref()) else { return };
        if let (true, Some(placeholder)) = (is_removed, &entry.placeholder) {
            storage.mirror.forget(placeholder);
        } else if self.is_in_shared_folder(entry) {
            storage.temporary.release(&entry.path, file);
        }
    }

    /// Whether `entry` lies directly in one of the host's temporary folders.
    pub(super) fn is_in_shared_folder(&self, entry: &Entry) -> bool {
        let top = self.storage.as_ref().and_then(|storage| storage.temporary.top_of(&entry.path));
        !entry.is_mirrored && top == Some(&entry.path)
    }

    pub(super) fn is_in_packages(&self, path: &Path) -> bool {
        let is_packages = |folder: &Path| PACKAGES.iter().any(|name| folder.ends_with(name));
        let (top, workspace) = (self.layout.mount_of(path).0, self.policy.workspace());
        path.ancestors().take_while(|it| *it != top && *it != workspace).any(is_packages)
    }

    pub(super) fn copy_from_cache(&self, entry: &mut Entry) -> Result<()> {
        if let Some((mirror, placeholder)) = self.mirror().zip(entry.placeholder.take()) {
            mirror.fill_file(&placeholder, entry.existing()?)?;
            entry.file = Some(placeholder.renewed()?);
        }
        Ok(())
    }

    /// A folder of a cache must have its entries before it is listed, removed or replaced.
    pub(super) fn fill_if_cached(&self, entry: &Entry) -> Result<()> {
        match self.mirror().zip(entry.file.as_ref()) {
            Some((mirror, file)) if entry.is_mirrored && entry.is(FileType::Directory) => {
                mirror.fill_folder(file)
            }
            _ => Ok(()),
        }
    }
}

/// Whether commands may make a file under `rule`, which is then their own.
pub(super) fn spares_new_files(rule: &Rule) -> bool {
    rule.goes_by_name() || (rule.kind == RuleKind::Protect && rule.author == Author::Shipped)
}
