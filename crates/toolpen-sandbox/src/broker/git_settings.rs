//! Takes the one rename by which git saves a repository's settings: `config.lock` over `config`.
//!
//! The file is protected, so the keeper is given the new text, and records it if it is harmless.

use std::fs::File;

use rustix::{
    fs::{AtFlags, FileType, OFlags, StatVfsMountFlags, fstatvfs, unlinkat},
    io::{Errno, Result},
};
use toolpen_policy::{Access, git::read_small_from};

use super::{
    Refused,
    calls::PathArgument,
    handle::errno_of,
    judge::Write,
    resolve::Entry,
    serve::{Answer, DONE, Request},
};
use crate::keeper::Recording;

const SETTINGS_FILES: [&str; 2] = ["config", "config.worktree"];

impl Request<'_> {
    /// The mounts hold whatever the kernel makes of a rename, so every other one passes.
    pub(super) fn rename_beside_mounts(
        &self,
        from: PathArgument,
        to: PathArgument,
    ) -> Result<Answer> {
        let recorded = || {
            let given = self.caller.read_text(to.address?).ok()?;
            SETTINGS_FILES.iter().find(|name| given.ends_with(name.as_bytes()))?;
            let [from, to] = [from, to].map(|path| self.resolve(path, Access::Write).ok());
            self.record_settings(&from?, &to?)
        };
        recorded().unwrap_or(Ok(Answer::Pass))
    }

    /// `None` if this is not git's rename, or is one that needs no help or gets none.
    pub(super) fn record_settings(&self, lock: &Entry, settings: &Entry) -> Option<Result<Answer>> {
        let is_of_git = SETTINGS_FILES.iter().any(|name| settings.path.ends_with(name))
            && lock.path == settings.path.with_added_extension("lock")
            && [lock, settings].iter().all(|entry| entry.is(FileType::RegularFile));
        if !is_of_git || !self.is_kept(settings) || self.is_hidden(lock) != Ok(false) {
            return None;
        }
        let read = |file| read_small_from(File::from(file)).map_err(errno_of);
        let text = lock.file.as_ref()?.open(OFlags::RDONLY).and_then(read).ok()?;
        let (folder, name) = lock.slot(Errno::BUSY).ok()?;
        Some(match self.broker.settings.record(&settings.path, text) {
            Recording::Done => unlinkat(folder, name, AtFlags::empty()).map(|()| DONE),
            Recording::RefusedKey(key) => {
                self.refusals.add(Refused::GitSetting { path: settings.path.clone(), key });
                Err(Errno::PERM)
            }
            Recording::Declined => return None,
            Recording::Failed(errno) => Err(Errno::from_raw_os_error(errno)),
        })
    }

    fn is_kept(&self, settings: &Entry) -> bool {
        let is_read_only = |file| {
            fstatvfs(file).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY))
        };
        let write = Write::Create { is_folder: false };
        settings.file.as_ref().is_some_and(is_read_only)
            || (self.refusals.are_complete() && self.broker.holder_of(settings, write).is_some())
    }
}
