//! The one checked way to open a file.
//!
//! The kernel resolves a name once, to a handle that can read nothing. The policy judges where
//! that handle really leads, and only then is it reopened, so a link swapped in gains nothing.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, FileType, Metadata},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, fstat, fstatfs, openat2},
    io::Errno,
};
use toolpen_policy::{Access, Denial, Policy, Reason, Target, name_as_asked, resolve};

use super::npmrc;
use crate::outcome::Failure;

/// Why a file was not opened.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AccessError {
    #[error("{0}")]
    Denied(Denial),
    #[error("no such file or folder")]
    NotFound,
    #[error("it is a folder; name a file in it (search_files with target \"files\" lists them)")]
    Folder,
    #[error("it is a pipe, socket or device, and the file tools open only regular files")]
    Special,
    #[error("the file tools do not open a process's files under /proc")]
    Process,
    #[error("it leads through a loop of links or a process's link under /proc; use the real path")]
    Link,
    #[error("{0}")]
    Io(io::Error),
}

impl AccessError {
    /// The failure of an attempt to `verb` the file at `path`.
    pub(crate) fn into_failure(self, verb: &str, path: &Path) -> Failure {
        match self {
            Self::Denied(denial) => denial.into(),
            cause => Failure::new(format!("cannot {verb} {path:?}: {cause}")),
        }
    }
}

impl From<AccessError> for Failure {
    fn from(error: AccessError) -> Self {
        match error {
            AccessError::Denied(denial) => denial.into(),
            cause => Self::new(format!("cannot open the file: {cause}")),
        }
    }
}

impl From<io::Error> for AccessError {
    fn from(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => Self::NotFound,
            Some(Errno::LOOP) => Self::Link,
            _ => Self::Io(error),
        }
    }
}

/// A regular file that the policy allows to be read.
pub(crate) struct ReadableFile {
    file: File,
    real_path: PathBuf,
    metadata: Metadata,
}

impl ReadableFile {
    pub(crate) fn real_path(&self) -> &Path {
        &self.real_path
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub(crate) fn into_file(self) -> File {
        self.file
    }
}

/// Opens the absolute `path`, if the policy allows both its name and the file that it leads to.
pub(crate) fn open_for_read(policy: &Policy, path: &Path) -> Result<ReadableFile, AccessError> {
    let found = locate(policy, Access::Read, path)?;
    let open = || -> Result<File, AccessError> {
        require_regular(&found.handle, found.metadata.mode(), &found.real_path)?;
        // A few regular files, such as /proc/kmsg, would otherwise wait for content forever.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK;
        Ok(open_with(&handle_path(&found.handle), flags, ResolveFlags::empty())?)
    };
    let file = match found.check(policy, Access::Read, path) {
        Ok(()) => open()?,
        Err(denial) => npmrc::may_pass(policy, Access::Read, path, &found.real_path)
            .then(|| npmrc::harmless_copy(&open().ok()?))
            .flatten()
            .ok_or(AccessError::Denied(denial))?,
    };
    Ok(ReadableFile { file, real_path: found.real_path, metadata: found.metadata })
}

/// Something that exists. It is not yet judged, and nothing can be read through it.
pub(crate) struct Located {
    handle: File,
    pub real_path: PathBuf,
    pub metadata: Metadata,
}

impl Located {
    pub(crate) fn check(
        &self,
        policy: &Policy,
        access: Access,
        asked: &Path,
    ) -> Result<(), Denial> {
        check_both(policy, access, asked, &self.real_path, self.metadata.is_dir())
    }
}

/// Finds what `path` leads to. If that fails, a refusal comes before any other cause.
pub(crate) fn locate(policy: &Policy, access: Access, path: &Path) -> Result<Located, AccessError> {
    let find = || -> Result<Located, AccessError> {
        let handle = open_with(path, OFlags::PATH, ResolveFlags::NO_MAGICLINKS)?;
        let metadata = handle.metadata()?;
        let real_path = real_path_of(&handle, &metadata).map_err(|cause| {
            io::Error::other(format!("its real path is unknown, for want of /proc: {cause}"))
        })?;
        Ok(Located { handle, real_path, metadata })
    };
    // In the sandbox, a refused path looks missing or unreadable.
    find().map_err(|cause| {
        let real_path = resolve(path);
        match check_both(policy, access, path, &real_path, false) {
            Err(denial) if !npmrc::may_pass(policy, access, path, &real_path) => {
                AccessError::Denied(denial)
            }
            _ => cause,
        }
    })
}

/// Opens a file that a walk found and the policy allowed. No link is followed, so the name that
/// was judged is the real path.
pub(crate) fn open_walked(real_path: &Path) -> Result<File, AccessError> {
    Ok(open_walked_at(CWD, real_path, real_path)?.0)
}

/// As [`open_walked`], for many files. It keeps the last folder open, to spare the next its lookup.
#[derive(Default)]
pub(crate) struct WalkedFiles(Option<(OsString, File)>);

impl WalkedFiles {
    /// The file, and its size.
    pub(crate) fn open(&mut self, real_path: &Path) -> Result<(File, u64), AccessError> {
        let bytes = real_path.as_os_str().as_bytes();
        let (folder, name) = bytes.split_at(memchr::memrchr(b'/', bytes).map_or(0, |at| at + 1));
        let [folder, name] = [folder, name].map(OsStr::from_bytes);
        let open = match self.0.take_if(|(last, _)| last == folder) {
            Some(open) => open,
            None => (folder.into(), open_folder(folder.as_ref())?),
        };
        open_walked_at(self.0.insert(open).1.as_fd(), name.as_ref(), real_path)
    }
}

fn open_walked_at(
    folder: BorrowedFd,
    name: &Path,
    real_path: &Path,
) -> Result<(File, u64), AccessError> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened = openat2(folder, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    let file = File::from(opened.map_err(io::Error::from)?);
    // `File::metadata` asks for more, which shows in a search of many files.
    let status = fstat(&file).map_err(io::Error::from)?;
    require_regular(&file, status.st_mode, real_path)?;
    Ok((file, status.st_size.unsigned_abs()))
}

/// As [`open_walked`], for the metadata alone.
pub(crate) fn stat_walked(real_path: &Path) -> io::Result<Metadata> {
    open_with(real_path, OFlags::PATH, ResolveFlags::NO_SYMLINKS)?.metadata()
}

/// As [`open_walked`], for the names in a folder, each with its type.
pub(crate) fn list_walked(
    real_path: &Path,
) -> io::Result<impl Iterator<Item = (OsString, FileType)> + use<>> {
    let handle = open_with(real_path, OFlags::PATH, ResolveFlags::NO_SYMLINKS)?;
    let entries = fs::read_dir(handle_path(&handle))?.map_while(Result::ok);
    Ok(entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))))
}

pub(super) fn check_both(
    policy: &Policy,
    access: Access,
    asked: &Path,
    real_path: &Path,
    is_folder: bool,
) -> Result<(), Denial> {
    let target = |path| Target::new(path, is_folder);
    policy.check(access, target(real_path))?;
    // A link needs no grant of its own, but a rule against its name holds.
    let name = name_as_asked(asked);
    match policy.decide(access, target(&name)).reason {
        Reason::Restricted(_) => policy.check(access, target(&name)),
        _ => Ok(()),
    }
}

pub(super) fn require_regular(
    handle: &File,
    mode: u32,
    real_path: &Path,
) -> Result<(), AccessError> {
    let is_number = |name: &[u8]| !name.is_empty() && name.iter().all(u8::is_ascii_digit);
    let has_pid = || real_path.as_os_str().as_bytes().split(|&byte| byte == b'/').any(is_number);
    let is_on_proc = || fstatfs(handle).map_or(true, |found| found.f_type == PROC_SUPER_MAGIC);
    let kind = rustix::fs::FileType::from_raw_mode(mode);
    if kind.is_dir() {
        Err(AccessError::Folder)
    } else if !kind.is_file() {
        Err(AccessError::Special)
    } else if has_pid() && is_on_proc() {
        Err(AccessError::Process)
    } else {
        Ok(())
    }
}

pub(super) fn open_with(path: &Path, flags: OFlags, resolve: ResolveFlags) -> io::Result<File> {
    Ok(openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?.into())
}

pub(super) fn open_folder(real_path: &Path) -> io::Result<File> {
    open_with(real_path, OFlags::PATH | OFlags::DIRECTORY, ResolveFlags::NO_SYMLINKS)
}

/// A name that leads to the very file behind `handle`.
pub(super) fn handle_path(handle: &File) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

fn real_path_of(handle: &File, metadata: &Metadata) -> io::Result<PathBuf> {
    let shown = fs::read_link(handle_path(handle))?;
    // The kernel marks a file that was replaced meanwhile. With the mark, no rule would match it.
    match shown.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(name) if !shown.symlink_metadata().is_ok_and(|it| is_same_file(&it, metadata)) => {
            Ok(std::ffi::OsStr::from_bytes(name).into())
        }
        _ => Ok(shown),
    }
}
