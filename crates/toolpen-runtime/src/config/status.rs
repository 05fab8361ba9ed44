//! Each setting of a session, with where it came from.

use std::path::PathBuf;

use serde::Serialize;

/// A value, and the flag, line or rule that chose it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sourced<T> {
    /// The value.
    pub value: T,
    /// Such as `--cwd`, `default`, or a file, line and key.
    pub source: String,
}

impl<T> Sourced<T> {
    pub(crate) fn new(value: T, source: impl Into<String>) -> Self {
        Self { value, source: source.into() }
    }

    pub(crate) fn map<U>(&self, change: impl FnOnce(&T) -> U) -> Sourced<U> {
        Sourced::new(change(&self.value), &self.source)
    }
}

/// What `toolpen status` shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The folder that holds the profiles.
    pub home: Sourced<PathBuf>,
    /// The profile's name.
    pub profile: Sourced<String>,
    /// `cli`, `gateway` or `cron`.
    pub entry: Sourced<String>,
    /// `sandbox` or `local`.
    pub backend: Sourced<String>,
    /// Where tools start.
    pub cwd: Sourced<PathBuf>,
    /// Where the project context comes from, if from anywhere.
    pub context_directory: Sourced<Option<PathBuf>>,
    /// `$WORKSPACE`.
    pub workspace: Sourced<PathBuf>,
    /// The policy's name or file.
    pub policy: Sourced<String>,
    /// The SHA-256 of the policy's files.
    pub policy_hash: Sourced<String>,
    /// The SHA-256 of the floor, if there is one. The source names its files.
    pub floor: Sourced<Option<String>>,
    /// A command's default timeout, in seconds.
    pub timeout: Sourced<u64>,
    /// A script's timeout, in seconds.
    pub code_timeout: Sourced<u64>,
    /// The model's window, in tokens.
    pub context_length: Sourced<usize>,
    /// Whether changes to the workspace are saved, so that they can be undone.
    pub checkpoints: Sourced<bool>,
    /// What may surprise, such as a reason for which no session would start.
    pub notes: Vec<String>,
}
