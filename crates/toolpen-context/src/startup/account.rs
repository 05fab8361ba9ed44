//! The start-up context, with an account of each rule file that was found.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::{
    Known,
    rule_file::{Cut, Flag, Reading, not_read},
};

/// What a model is told at the start, and how that came about.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StartupContext {
    /// For the system prompt. Empty if there are no rules.
    pub text: String,
    /// Cuts, flagged lines, and files that were not read.
    pub warnings: Vec<String>,
    /// The size past which a file is cut.
    pub max_chars: usize,
    /// Every rule file that was found, the loaded ones in the order of `text`.
    pub files: Vec<ContextFile>,
    #[serde(skip)]
    pub(super) known: Vec<Known>,
}

/// What became of one rule file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ContextFile {
    /// Absolute.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Whether it is in the text.
    #[serde(flatten)]
    pub status: FileStatus,
    /// The file whose `@` names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported_by: Option<String>,
}

/// Whether a rule file is in the start-up context, and why not.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileStatus {
    /// It is.
    Loaded {
        /// Set if its middle was left out.
        cut: Option<Cut>,
        /// Its suspicious lines.
        flags: Vec<Flag>,
    },
    /// Another file has priority.
    Outranked {
        /// That file.
        #[serde(serialize_with = "lossy")]
        by: PathBuf,
    },
    /// It comes with the first call that touches a matching path.
    Scoped {
        /// Its globs.
        paths: Vec<String>,
    },
    /// Its front matter says that it applies only when someone asks for it.
    OnRequest,
    /// A loaded file has the same content.
    Duplicate,
    /// It holds no text.
    Empty,
    /// It was not read.
    Refused {
        /// Why.
        reason: String,
    },
}

impl StartupContext {
    /// What nested discovery must not deliver again, unless it changes.
    pub fn known(&self) -> Vec<Known> {
        self.known.clone()
    }

    /// Notes how reading a file went, and returns its text if it has any.
    pub(super) fn record(&mut self, reading: &Reading) -> Option<String> {
        let path = &reading.file.path;
        let status = match &reading.outcome {
            Ok(Some(rule)) => {
                self.warnings.extend(rule.warnings(path));
                self.known.push(Known::new(path, rule));
                FileStatus::Loaded { cut: rule.cut.clone(), flags: rule.flags.clone() }
            }
            Ok(None) => FileStatus::Empty,
            Err(reason) => {
                self.warnings.push(not_read(path, reading.imported_by.as_deref(), reason));
                FileStatus::Refused { reason: reason.clone() }
            }
        };
        self.list(reading, status);
        reading.rule().map(|rule| rule.text.clone())
    }

    pub(super) fn list(&mut self, reading: &Reading, status: FileStatus) {
        let imported_by = reading.imported_by.as_ref().map(|path| path.display().to_string());
        self.files.push(ContextFile { path: reading.file.path.clone(), status, imported_by });
    }
}

/// A folder's name need not be UTF-8, but JSON must be.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
