//! One file, checked for writing and held against other edits from reading it to saving it.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, accessat, openat};
use toolpen_policy::{Access, Policy, Target, resolve, reveal::is_harmless_npmrc};
use toolpen_sandbox::broker::note_made;

use super::{
    AccessError, Content,
    access::{check_both, handle_path, is_same_file, locate, open_folder, require_regular},
    history::Knowledge,
    locks::{Locked, PathLock},
    npmrc, replace, stat_walked,
};
use crate::call::Call;

/// The largest file that is edited in memory.
pub(crate) const MAX_EDIT_BYTES: usize = 64 << 20;
const MAX_BYTES_FREED_LATER: u64 = 1 << 20;

/// A path that the policy allows to be written. Nothing changes until [`Edit::save`].
pub(crate) struct Edit<'a> {
    call: &'a Call<'a>,
    real_path: PathBuf,
    existing: Option<Locked>,
    may_replace: bool,
    _path_lock: PathLock<'a>,
}

impl<'a> Edit<'a> {
    /// Begins an edit of the file that the absolute `path` leads to, or would.
    pub(crate) fn begin(call: &'a Call<'a>, path: &Path) -> Result<Self, AccessError> {
        Self::hold(call, judge(&call.session.policy, path)?)
    }

    /// Begins an edit at a real path that the policy has allowed.
    pub(super) fn hold(call: &'a Call<'a>, real_path: PathBuf) -> Result<Self, AccessError> {
        // From here on no link is followed, so what is written is what was judged.
        let path_lock = call.session.files.editing.lock(&real_path);
        let existing = lock_current(call, &real_path);
        let is_harmless = || {
            let is_so = |Locked(file): &Locked| npmrc::harmless_content(file).is_some();
            existing.as_ref().is_ok_and(|it| it.as_ref().is_none_or(is_so))
        };
        npmrc::check_write(&call.session.policy, &real_path, is_harmless)
            .map_err(AccessError::Denied)?;
        let existing = existing?;
        Ok(Self { call, real_path, existing, may_replace: true, _path_lock: path_lock })
    }

    /// Refuses a file that exists, or that comes to exist before the save.
    pub(crate) fn only_new(self) -> Result<Self, AccessError> {
        match self.existing {
            Some(_) => Err(exists()),
            None => Ok(Self { may_replace: false, ..self }),
        }
    }

    pub(crate) fn real_path(&self) -> &Path {
        &self.real_path
    }

    /// `None` if there is no file yet.
    pub(super) fn metadata(&self) -> Option<Metadata> {
        self.existing.as_ref()?.0.metadata().ok()
    }

    pub(super) fn knowledge(&self) -> Option<Knowledge> {
        self.call.session.files.history.knowledge(&self.real_path, &self.metadata()?)
    }

    /// The first `limit` bytes of the file. Call it once.
    pub(crate) fn read(&self, limit: usize) -> Result<Vec<u8>, AccessError> {
        let Locked(file) = self.existing.as_ref().ok_or(AccessError::NotFound)?;
        let size = usize::try_from(file.metadata()?.len()).unwrap_or(limit);
        let mut bytes = Vec::with_capacity(size.min(limit) + 1);
        file.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Makes `content` the file's, and says whether folders had to be made for it.
    /// It is `whole` if the caller wrote it all, and did not just change a part.
    pub(crate) fn save(mut self, content: Content, whole: bool) -> Result<bool, AccessError> {
        if self.call.cancel.is_requested() {
            return Err(io::Error::other("the call was cancelled").into());
        }
        let is_harmless = || matches!(content, Content::Bytes(bytes) if is_harmless_npmrc(bytes));
        npmrc::check_write(&self.call.session.policy, &self.real_path, is_harmless)
            .map_err(AccessError::Denied)?;
        let (parent, name) = split(&self.real_path)?;
        let (before, mut made) = (self.knowledge(), Vec::new());
        let folder = make_folder(&self.call.session.policy, parent, &mut made)?;
        loop {
            let saved = match &self.existing {
                Some(Locked(old)) => replace::overwrite(&folder, name, old, content),
                None => replace::create(&folder, name, content),
            };
            match saved {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    if !self.may_replace {
                        return Err(exists());
                    }
                    self.existing = None;
                    self.existing = Some(lock_current(self.call, &self.real_path)?.ok_or(error)?);
                }
                saved => break saved?,
            }
        }
        note_made(&self.real_path);
        if let Ok(now) = stat_walked(&self.real_path) {
            let (session, warn) = (self.call.session, |text| self.call.warn(text));
            session.files.note_write(&session.policy, &self.real_path, &now, before, whole, warn);
        }
        self.free_old_file_later();
        Ok(!made.is_empty())
    }

    /// Closing a replaced file frees its blocks, which takes longer than writing a small new one.
    /// A large one goes at once, since the next call may need its space.
    fn free_old_file_later(&self) {
        if let Some(Locked(old)) = &self.existing
            && old.metadata().is_ok_and(|old| old.len() <= MAX_BYTES_FREED_LATER)
            && let Ok(old) = old.try_clone()
        {
            self.call.after_reply(move |_| drop(old));
        }
    }
}

fn exists() -> AccessError {
    io::Error::other("it exists, and `create_only` is set; edit it with patch").into()
}

/// The real path of the file that `path` leads to, or would, if the policy allows writing it.
pub(super) fn judge(policy: &Policy, path: &Path) -> Result<PathBuf, AccessError> {
    // The content of an `.npmrc` is judged once the file is held.
    let check = |real_path: &Path, is_folder| match check_both(
        policy,
        Access::Write,
        path,
        real_path,
        is_folder,
    ) {
        Err(_) if npmrc::may_pass(policy, Access::Write, path, real_path) => Ok(()),
        checked => checked.map_err(AccessError::Denied),
    };
    Ok(match locate(policy, Access::Write, path) {
        Ok(found) => {
            check(&found.real_path, found.metadata.is_dir())?;
            if found.metadata.is_dir() {
                return Err(AccessError::Folder);
            }
            found.real_path
        }
        Err(AccessError::NotFound) if names_a_folder(path) => return Err(AccessError::Folder),
        Err(AccessError::NotFound) => {
            let real_path = resolve(path);
            check(&real_path, false)?;
            real_path
        }
        Err(other) => return Err(other),
    })
}

/// Opens `path`, making what is missing of it once the policy has allowed all of that.
pub(super) fn make_folder(
    policy: &Policy,
    path: &Path,
    made: &mut Vec<PathBuf>,
) -> Result<File, AccessError> {
    match open_folder(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        opened => return Ok(opened?),
    }
    policy.check(Access::Write, Target::folder(path)).map_err(AccessError::Denied)?;
    let (parent, name) = split(path)?;
    let parent = make_folder(policy, parent, made)?;
    match fs::create_dir(handle_path(&parent).join(name)) {
        Ok(()) => note_made(made.push_mut(path.into())),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error.into()),
    }
    Ok(open_folder(path)?)
}

/// Locks the file that is at `real_path` now, if there is one.
fn lock_current(call: &Call, real_path: &Path) -> Result<Option<Locked>, AccessError> {
    let (parent, name) = split(real_path)?;
    let find = || -> io::Result<File> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(openat(open_folder(parent)?, name, flags, Mode::empty())?.into())
    };
    loop {
        let handle = match find() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        require_regular(&handle, handle.metadata()?.mode(), real_path)?;
        // A rename would replace a read-only file without asking.
        accessat(CWD, handle_path(&handle), rustix::fs::Access::WRITE_OK, AtFlags::EACCESS)
            .map_err(io::Error::from)?;
        let locked = Locked::wait_for(File::open(handle_path(&handle))?, call.cancel)?;
        // The edit that held the lock may have put a new file in this one's place.
        let held = handle.metadata()?;
        match find().and_then(|now| now.metadata()) {
            Ok(now) if is_same_file(&now, &held) => return Ok(Some(locked)),
            // Out of descriptors, say, every further try would fail the same way.
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        if call.cancel.is_requested() {
            return Err(io::Error::other("the call was cancelled").into());
        }
    }
}

pub(super) fn split(path: &Path) -> Result<(&Path, &OsStr), AccessError> {
    path.parent().zip(path.file_name()).ok_or(AccessError::Folder)
}

pub(super) fn names_a_folder(path: &Path) -> bool {
    let last = path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/').next();
    matches!(last, Some(b"" | b"." | b".."))
}
