//! Root in a sandbox has no capabilities, so another user's workspace is closed to it.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::{getegid, geteuid};

/// A folder that root can change only by its capabilities.
pub struct ForeignFolder {
    path: PathBuf,
    user: u32,
    group: u32,
    pub(crate) can_be_entered: bool,
}

impl ForeignFolder {
    /// `None` unless this process is root's, and the folder's mode keeps it from writing there.
    pub fn at(path: &Path) -> Option<Self> {
        let status = geteuid().is_root().then(|| path.metadata().ok())??;
        let shift = if status.gid() == getegid().as_raw() { 3 } else { 0 };
        let rights = status.mode() >> shift;
        (status.uid() != 0 && rights & 0o3 != 0o3).then(|| Self {
            path: path.to_owned(),
            user: status.uid(),
            group: status.gid(),
            can_be_entered: rights & 0o1 != 0,
        })
    }

    /// The cause and the remedy, in one line.
    pub fn warning(&self) -> String {
        format!("{}; {}", self.cause(), self.remedy())
    }

    pub(crate) fn cause(&self) -> String {
        let verb = if self.can_be_entered { "write to" } else { "enter" };
        format!(
            "{:?} belongs to user {}, and root has no special rights in a sandbox, so commands \
             cannot {verb} it",
            self.path, self.user
        )
    }

    pub(crate) fn remedy(&self) -> String {
        let Self { user, group, .. } = self;
        format!(
            "run toolpen as that user, with `docker run --user {user}:{group}` or `setpriv \
             --reuid={user} --regid={group} --clear-groups`, and a home that they own"
        )
    }
}
