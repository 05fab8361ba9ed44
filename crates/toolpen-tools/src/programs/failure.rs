//! Failures as a program wants them: with an errno, and the path that it is about.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use rustix::io::Errno;
use toolpen_protocol::programs::Failed;

use crate::{files::AccessError, outcome::Failure};

pub(super) fn failure(errno: Errno, message: String, path: Option<&Path>) -> Failure {
    let path = path.map(|path| path.to_string_lossy().into_owned());
    Failure::new(message).with(Failed { errno: errno.raw_os_error(), path })
}

pub(super) fn invalid(message: impl Into<String>) -> Failure {
    failure(Errno::INVAL, message.into(), None)
}

/// The failure of an attempt to `verb` what is at `path`.
pub(super) fn of_access(error: AccessError, verb: &str, path: &Path) -> Failure {
    let errno = match &error {
        AccessError::Denied(_) | AccessError::Process => Errno::ACCESS,
        AccessError::NotFound => Errno::NOENT,
        AccessError::Folder => Errno::ISDIR,
        AccessError::Special => Errno::INVAL,
        AccessError::Link => Errno::LOOP,
        AccessError::Io(error) => errno_of(error),
    };
    let shown = Some(path.to_string_lossy().into_owned());
    error.into_failure(verb, path).with(Failed { errno: errno.raw_os_error(), path: shown })
}

/// An error that was put into words has kept only its kind.
pub(super) fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(match error.kind() {
        ErrorKind::PermissionDenied => Errno::ACCESS,
        ErrorKind::StorageFull => Errno::NOSPC,
        ErrorKind::QuotaExceeded => Errno::DQUOT,
        ErrorKind::ReadOnlyFilesystem => Errno::ROFS,
        ErrorKind::InvalidInput => Errno::INVAL,
        _ => Errno::IO,
    })
}
