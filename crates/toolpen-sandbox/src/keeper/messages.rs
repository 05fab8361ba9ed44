//! What the worker asks its keeper, and the answer.

use std::{ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub(super) enum Request {
    Begin,
    End,
    /// New content for a repository's settings. The answer is a `Recording`.
    RecordSettings(OsString, Vec<u8>),
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Reply {
    pub warnings: Vec<String>,
    /// Whether mounts alone hold every deny and protect. They do not without namespaces, after a
    /// scan that was cut short, on a filesystem that folds case or can change unseen, or while the
    /// mask record cannot be saved.
    pub masks_are_complete: bool,
    /// Only if they have changed.
    pub hidden_keys: Option<HiddenKeys>,
    /// The real path and the name of each protected path that is locked, and was not told before.
    pub locked: Vec<(OsString, OsString)>,
    /// The protected files that commands may remove, if they were not told before.
    pub removable: Vec<OsString>,
}

/// Masked dotenv files, each with the names of its keys that `reveal` could show.
pub(super) type HiddenKeys = Vec<(PathBuf, Vec<String>)>;
