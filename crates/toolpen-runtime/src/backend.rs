//! The two backends, and the program that serves as the worker of both.

use std::{
    env, fmt,
    path::PathBuf,
    str::FromStr,
    sync::atomic::{AtomicBool, Ordering},
};

use toolpen_protocol::WORKER_ARGUMENT;

use crate::Error;

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// How the worker is started.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Backend {
    /// Confined by the kernel.
    #[default]
    Sandbox,
    /// On the host. Commands are not confined at all.
    Local,
}

impl FromStr for Backend {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_ascii_lowercase().as_str() {
            "sandbox" => Ok(Self::Sandbox),
            "local" => Ok(Self::Local),
            _ => Err(format!("there is no backend {name:?}; use sandbox or local")),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Local { "local" } else { "sandbox" })
    }
}

/// Lets this program be its own worker. Call it first in `main`, before any thread starts.
///
/// It returns at once, unless a session started this process as its worker. A program that does
/// not call it needs a `toolpen` of the same version on `PATH`.
pub fn serve_if_worker() {
    if env::args_os().nth(1).is_some_and(|argument| argument == WORKER_ARGUMENT) {
        toolpen_tools::worker::main();
    }
    CAN_SERVE.store(true, Ordering::Relaxed);
}

pub(crate) fn worker_program() -> Result<PathBuf, Error> {
    if CAN_SERVE.load(Ordering::Relaxed) {
        // Still this very build, if the file has been replaced since.
        return Ok("/proc/self/exe".into());
    }
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join("toolpen"));
    candidates.find(|path| path.is_absolute() && path.is_file()).ok_or_else(|| {
        let remedy = "install toolpen, or call toolpen_runtime::serve_if_worker() first in main";
        Error::Worker(format!("there is no toolpen on PATH to be the worker; {remedy}"))
    })
}
