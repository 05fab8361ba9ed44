//! Makes, removes, renames and links entries for a command.
//!
//! One lock covers each of these from its first look to its end, so that no other command can move
//! a folder between the verdict and the change.

use std::path::{Path, PathBuf};

use rustix::{
    fs::{
        AtFlags, FileType, RenameFlags, linkat, mkdirat, mknodat, renameat_with, symlinkat,
        unlinkat,
    },
    io::{Errno, Result},
};
use toolpen_policy::{Access, RuleKind, Target};

use super::{
    calls::{NewEntry, PathArgument},
    handle::Handle,
    judge::{Write, spares_new_files},
    lock,
    resolve::Entry,
    serve::{Answer, DONE, Request},
};

/// Each level of a folder that is searched costs a descriptor.
const MAX_DEPTH: usize = 256;

impl Request<'_> {
    pub(super) fn make(&self, path: PathArgument, what: NewEntry) -> Result<Answer> {
        let _names = lock(&self.broker.names);
        let entry = self.resolve(path, Access::Write)?;
        self.check_vacant(&entry, matches!(what, NewEntry::Folder { .. }))?;
        let (folder, name) = entry.slot(Errno::EXIST)?;
        let found = |()| Handle::beneath(folder, name);
        let made = match what {
            NewEntry::Folder { mode } => {
                self.with_umask(mode, |mode| mkdirat(folder, name, mode).and_then(found))
            }
            NewEntry::Node { mode } => {
                let kind = match FileType::from_raw_mode(mode) {
                    _ if mode & libc::S_IFMT == 0 => FileType::RegularFile,
                    FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM),
                    kind => kind,
                };
                self.with_umask(mode, |mode| mknodat(folder, name, kind, mode, 0).and_then(found))
            }
            NewEntry::Symlink { target } => {
                symlinkat(self.caller.read_text(target)?, folder, name).and_then(found)
            }
        };
        self.broker.claim(&entry, &made?);
        Ok(DONE)
    }

    /// Checks that a new file or folder may be put at `entry`, where nothing may be yet.
    pub(super) fn check_vacant(&self, entry: &Entry, is_folder: bool) -> Result<()> {
        if entry.file.is_some() {
            Err(Errno::EXIST)
        } else if entry.ends_in_slash && !is_folder {
            Err(Errno::NOENT)
        } else {
            self.check_write(entry, Write::Create { is_folder })
        }
    }

    pub(super) fn remove(&self, path: PathArgument, flags: u32) -> Result<Answer> {
        let flags = AtFlags::from_bits_retain(flags);
        if !(flags - AtFlags::REMOVEDIR).is_empty() {
            return Err(Errno::INVAL);
        }
        let _names = lock(&self.broker.names);
        let entry = self.resolve(path, Access::Write)?;
        entry.existing()?;
        let (folder, name) = entry.slot(match flags.is_empty() {
            true => Errno::ISDIR,
            false if entry.given.ends_with("..") => Errno::NOTEMPTY,
            false => Errno::INVAL,
        })?;
        // `rm -r` and its like try this on a folder first, and go by the error.
        if flags.is_empty() && entry.is(FileType::Directory) {
            return Err(Errno::ISDIR);
        }
        self.check_write(&entry, Write::Remove)?;
        self.broker.fill_if_cached(&entry)?;
        unlinkat(folder, name, flags)?;
        self.broker.release(&entry, true);
        Ok(DONE)
    }

    pub(super) fn link(&self, from: PathArgument, to: PathArgument) -> Result<Answer> {
        let _names = lock(&self.broker.names);
        let mut from = self.resolve(from, Access::Read)?;
        from.existing()?;
        let to = self.resolve(to, Access::Write)?;
        self.check_vacant(&to, false)?;
        self.check_same_mount(&from, &to)?;
        // The user may later write a secret into even a harmless file of such a name.
        let is_denied = |entry: &&Entry| self.broker.deny_on(Target::file(&entry.path)).is_some();
        if let Some(denied) = [&from, &to].into_iter().find(is_denied) {
            return Err(self.refuse(denied, Access::Read, Errno::XDEV));
        }
        self.make_writable(&mut from, Write::Metadata).map_err(|_| Errno::XDEV)?;
        let (file, (folder, name)) = (from.existing()?, to.slot(Errno::EXIST)?);
        let (descriptors, number) = file.address()?;
        linkat(descriptors, number, folder, name, AtFlags::SYMLINK_FOLLOW)?;
        self.broker.claim(&to, file);
        Ok(DONE)
    }

    pub(super) fn rename(
        &self,
        from: PathArgument,
        to: PathArgument,
        flags: u32,
    ) -> Result<Answer> {
        let mut flags = RenameFlags::from_bits_retain(flags);
        let is_exchange = flags == RenameFlags::EXCHANGE;
        if !is_exchange && !(flags - RenameFlags::NOREPLACE).is_empty() {
            return Err(Errno::INVAL);
        }
        let _names = lock(&self.broker.names);
        let (from, to) = (self.resolve(from, Access::Write)?, self.resolve(to, Access::Write)?);
        self.check_same_mount(&from, &to)?;
        let if_dot = if flags == RenameFlags::NOREPLACE { Errno::EXIST } else { Errno::BUSY };
        let ((old_folder, old_name), (new_folder, new_name)) =
            (from.slot(Errno::BUSY)?, to.slot(if_dot)?);
        let is_folder = from.existing()?.kind() == FileType::Directory;
        if to.file.is_some() && flags == RenameFlags::NOREPLACE {
            return Err(Errno::EXIST);
        } else if to.ends_in_slash && !is_folder && !is_exchange {
            return Err(Errno::NOTDIR);
        }
        if let Some(answer) = flags.is_empty().then(|| self.record_settings(&from, &to)).flatten() {
            return answer;
        }
        let mut claims = self.check_move(&from, &to)?;
        if is_exchange {
            claims.extend(self.check_move(&to, &from)?);
        } else if to.file.is_none() && self.broker.is_in_shared_folder(&to) {
            // The host may take the name meanwhile.
            flags |= RenameFlags::NOREPLACE;
        }
        self.broker.fill_if_cached(&to)?;
        renameat_with(old_folder, old_name, new_folder, new_name, flags)?;
        let identity = |entry: &Entry| entry.file.as_ref().map(Handle::identity);
        // Between two names of one file, the call does nothing.
        if identity(&from) != identity(&to) {
            self.broker.release(&from, false);
            self.broker.release(&to, !is_exchange);
            claims.iter().for_each(|(entry, file)| self.broker.claim(entry, file));
        }
        Ok(DONE)
    }

    /// With mounts, each grant and private folder is a filesystem of its own.
    fn check_same_mount(&self, from: &Entry, to: &Entry) -> Result<()> {
        let [from, to] = [from, to].map(|entry| {
            let folder = entry.path.parent().unwrap_or(&entry.path);
            let (top, node) = self.broker.layout.mount_of(folder);
            let is_temporary =
                node.is_temporary_folder() || folder.starts_with(&self.broker.scratch);
            (!is_temporary).then_some(top)
        });
        if from == to { Ok(()) } else { Err(Errno::XDEV) }
    }

    /// Returns what the session will have made, once `from` is at `to`.
    fn check_move(&self, from: &Entry, to: &Entry) -> Result<Vec<(Entry, Handle)>> {
        let file = from.existing()?;
        let is_folder = file.kind() == FileType::Directory;
        self.check_write(from, Write::Rename)?;
        self.check_write(to, Write::Create { is_folder })?;
        let arrival =
            Entry { path: to.path.clone(), is_mirrored: to.is_mirrored, ..Entry::default() };
        let mut claims = vec![(arrival, file.renewed()?)];
        if is_folder && self.broker.is_governed(&from.path) {
            let linked =
                lock(&self.broker.locked).keys().find(|it| it.starts_with(&from.path)).cloned();
            if let Some(locked) = linked {
                return Err(self.refuse_for(from, &locked, Errno::BUSY));
            }
            if let Some(held) = self.search_moved(from, &to.path, &mut claims, 0)? {
                return Err(self.refuse_for(from, &held, Errno::BUSY));
            }
        }
        Ok(claims)
    }

    /// Finds a path in `folder` that moving it to `place` would take from under its rule, or bring
    /// under one. A folder that cannot be searched is an error.
    fn search_moved(
        &self,
        folder: &Entry,
        place: &Path,
        claims: &mut Vec<(Entry, Handle)>,
        depth: usize,
    ) -> Result<Option<PathBuf>> {
        let (broker, policy) = (self.broker, &self.broker.policy);
        if depth == MAX_DEPTH {
            return Err(Errno::NAMETOOLONG);
        }
        let is_restricted =
            |target: Target| policy.restrictions_on(Access::Write, target).next().is_some();
        let has_rule =
            is_restricted(Target::folder(&folder.path)) || is_restricted(Target::folder(place));
        broker.fill_if_cached(folder)?;
        for (name, kind) in folder.existing()?.list()? {
            let (is_folder, may_have_rule) =
                (kind == FileType::Directory, has_rule || policy.may_restrict_name(&name));
            if !is_folder && !may_have_rule {
                continue;
            }
            let child = broker.child(folder, &name)?;
            let Some(file) = &child.file else { continue };
            let arrival = place.join(&name);
            if may_have_rule && broker.holder_of(&child, Write::Rename).is_some() {
                if !self.stays_hidden(&child, &arrival) {
                    return Ok(Some(child.path));
                }
            } else if may_have_rule {
                let target = Target::new(&arrival, is_folder);
                if !policy.restrictions_on(Access::Write, target).all(spares_new_files) {
                    return Ok(Some(arrival));
                } else if policy.may_restrict_name(&name) && is_restricted(target) {
                    claims.push((
                        Entry { path: arrival.clone(), ..Entry::default() },
                        file.renewed()?,
                    ));
                }
            }
            if is_folder
                && let Some(held) = self.search_moved(&child, &arrival, claims, depth + 1)?
            {
                return Ok(Some(held));
            }
        }
        Ok(None)
    }

    /// Whether the held `entry` is a secret that goes by its name alone, and is one at `place` too.
    fn stays_hidden(&self, entry: &Entry, place: &Path) -> bool {
        let is_folder = entry.is(FileType::Directory);
        let mut rules =
            self.broker.policy.restrictions_on(Access::Write, Target::new(&entry.path, is_folder));
        rules.all(|rule| rule.kind == RuleKind::Deny && rule.is_floating())
            && self.broker.deny_on(Target::new(place, is_folder)).is_some()
            // There it could be removed.
            && (self.broker.is_in_packages(&entry.path) || !self.broker.is_in_packages(place))
    }
}
