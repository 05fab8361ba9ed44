//! Why a session did not start.

use toolpen_policy::PolicyError;
use toolpen_sandbox::SetupError;

/// A reason for which nothing ran. Its text names the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option or a setting is wrong.
    #[error("{0}")]
    Config(String),
    /// The policy does not load.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The host refused a step of set-up.
    #[error("{0}. Nothing ran")]
    Setup(#[from] SetupError),
    /// The worker process did not start.
    #[error("{0}")]
    Worker(String),
    /// A checkpoint could not be made, read or restored.
    #[error("{0}")]
    Checkpoint(String),
}

impl Error {
    pub(crate) fn no_log(folder: &crate::audit::Folder, error: &std::io::Error) -> Self {
        Self::Config(format!(
            "cannot write an audit log in {:?}: {error}; free space there, or name a writable \
             folder with --home. Nothing ran",
            folder.path()
        ))
    }
}
