//! The steps of set-up, and what a failed one tells the user.

use std::{
    error::Error,
    fmt, fs, io,
    iter::successors,
    path::{Path, PathBuf},
};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

/// A step of set-up.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Step {
    /// Starting the keeper and the worker.
    Processes,
    /// Checking that the host gives what the policy requires.
    Guarantees,
    /// The user namespace, on which the others rest.
    UserNamespace,
    /// The mount, pid, network, IPC and UTS namespaces.
    Namespaces,
    /// A root that holds only the grants.
    Root,
    /// A `/proc` that shows only the sandbox.
    Proc,
    /// Dropping every capability.
    Privileges,
    /// The Landlock ruleset.
    Landlock,
    /// The seccomp filter.
    Seccomp,
    /// The mounts over secrets and protected paths.
    Masks,
    /// The broker, which judges a command's system calls where mounts cannot serve.
    Broker,
}

impl Step {
    pub(crate) fn failed(self, cause: impl Into<Box<dyn Error>>) -> SetupError {
        let cause = cause.into();
        let errno = errno_of(&*cause);
        let remedy = if is_shortage(errno) {
            "raise the limit on open files (ulimit -n) or on memory, or end other programs"
        } else {
            self.remedy()
        };
        SetupError { errno, ..self.refused(cause.to_string(), remedy.to_owned()) }
    }

    /// For a step that toolpen itself gives up, with no error from the kernel.
    pub(crate) fn refused(self, cause: String, remedy: String) -> SetupError {
        SetupError { step: self, cause, remedy, errno: None }
    }

    /// What to do when this host refuses the step.
    pub fn remedy(self) -> &'static str {
        let apparmor = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
        let in_namespaces = matches!(self, Self::UserNamespace | Self::Namespaces | Self::Root);
        let in_container =
            ["/.dockerenv", "/run/.containerenv"].iter().any(|it| Path::new(it).exists());
        if in_namespaces && !in_container && fs::read(apparmor).is_ok_and(|it| it.starts_with(b"1"))
        {
            return "AppArmor restricts user namespaces here, so install toolpen's profile, \
                    packaging/apparmor/toolpen, as docs/hosts.md shows";
        }
        match self {
            Self::Processes | Self::Privileges => {
                "check the limits on processes and open files, and that /tmp is writable"
            }
            Self::Guarantees => "run `toolpen doctor`",
            Self::UserNamespace | Self::Namespaces | Self::Root => {
                "allow user namespaces (sysctl user.max_user_namespaces above 0); in Docker, add \
                 `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                 --security-opt systempaths=unconfined`"
            }
            Self::Proc => {
                "parts of this host's /proc are covered, as in a container; in Docker, add \
                 `--security-opt systempaths=unconfined`"
            }
            Self::Landlock => "set TOOLPEN_LANDLOCK_ABI to a lower ABI, or to 0 to do without",
            Self::Seccomp => "this needs a kernel built with CONFIG_SECCOMP_FILTER",
            Self::Masks => "check that path, or deny a folder above it",
            Self::Broker => {
                "allow user namespaces; or use Linux 5.19 or later, with Yama's ptrace_scope below \
                 2, outside any program that holds the seccomp listener"
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Processes => "worker process",
            Self::Guarantees => "required guarantees",
            Self::UserNamespace => "user namespace",
            Self::Namespaces => "mount, pid, network, IPC and UTS namespaces",
            Self::Root => "private root",
            Self::Proc => "private /proc",
            Self::Privileges => "no privileges",
            Self::Landlock => "Landlock",
            Self::Seccomp => "seccomp",
            Self::Masks => "masks over secrets",
            Self::Broker => "broker",
        })
    }
}

/// A step that failed, so that nothing ran.
#[derive(Clone, Debug, Deserialize, Serialize, thiserror::Error)]
#[error("set-up failed at the step \"{step}\": {cause}; {remedy}")]
pub struct SetupError {
    /// The step.
    pub step: Step,
    /// What the kernel said.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
    pub(crate) errno: Option<i32>,
}

/// The kernel's error number behind `error`, however deeply it is wrapped.
pub(crate) fn errno_of(error: &(dyn Error + 'static)) -> Option<i32> {
    successors(Some(error), |error| (*error).source()).find_map(|error| {
        let of_std = error.downcast_ref().and_then(io::Error::raw_os_error);
        let of_rustix = || error.downcast_ref().copied().map(rustix::io::Errno::raw_os_error);
        of_std.or_else(of_rustix).or_else(|| error.downcast_ref::<Errno>().map(|it| *it as i32))
    })
}

/// Whether descriptors or memory ran out. That passes, and says nothing of the host.
pub(crate) fn is_shortage(errno: Option<i32>) -> bool {
    matches!(errno, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

pub(crate) trait During<T> {
    /// Names the step that an error belongs to.
    fn during(self, step: Step) -> Result<T, SetupError>;
}

impl<T, E: Into<Box<dyn Error>>> During<T> for Result<T, E> {
    fn during(self, step: Step) -> Result<T, SetupError> {
        self.map_err(|cause| step.failed(cause))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {source}")]
struct PathError {
    path: PathBuf,
    source: io::Error,
}

/// Puts the path into an error's message, and keeps its number for [`errno_of`].
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |source| io::Error::new(source.kind(), PathError { path: path.to_owned(), source })
}
