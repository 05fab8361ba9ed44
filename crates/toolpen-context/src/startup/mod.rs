//! The context that a session starts with: the profile's `SOUL.md`, and one kind of project rules.

mod search;

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use self::search::Search;
use crate::{
    Files, Known,
    rule_file::{Candidate, Cut, Flag, Kind, Reading, Role, RuleText, not_read},
};

const HEADING: &str = "# Project Context\n\nThese are the project's own rules. Follow them.";

/// Where a start-up context comes from, and how large it may be.
pub struct ContextRequest<'a> {
    /// The real path of the context directory. `None` loads `SOUL.md` only.
    pub folder: Option<&'a Path>,
    /// The profile's directory.
    pub profile: &'a Path,
    /// The user's home. A git root at or above it is not a project's root.
    pub home: &'a Path,
    /// The setting `context_file_max_chars`.
    pub max_chars: Option<usize>,
    /// The model's window, in tokens.
    pub window: usize,
}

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
    known: Vec<Known>,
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
    /// Finds and reads the files. Whatever goes wrong with one of them is a warning.
    pub fn load(request: &ContextRequest, files: &impl Files) -> Self {
        // About 6% of the window, at four characters a token.
        let by_window = (request.window.saturating_mul(24) / 100).clamp(20_000, 500_000);
        let max_chars = request.max_chars.unwrap_or(by_window);
        let mut context = Self { max_chars, ..Self::default() };
        let mut parts = Vec::new();

        let soul = request.profile.join("SOUL.md");
        if soul.symlink_metadata().is_ok() {
            let file = Candidate { kind: Kind::Agents, role: Role::Main, path: soul };
            let outcome = RuleText::read(&file, None, max_chars, files);
            parts.extend(context.record(&Reading { file, imported_by: None, outcome }));
        }
        if let Some(folder) = request.folder {
            let sections = Search::new(folder, request.home, files, &mut context).run();
            parts.extend((!sections.is_empty()).then(|| HEADING.to_owned()));
            parts.extend(sections);
        }
        context.text = parts.join("\n\n");
        context
    }

    /// What nested discovery must not deliver again, unless it changes.
    pub fn known(&self) -> Vec<Known> {
        self.known.clone()
    }

    /// Notes how reading a file went, and returns its text if it has any.
    fn record(&mut self, reading: &Reading) -> Option<String> {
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

    fn list(&mut self, reading: &Reading, status: FileStatus) {
        let imported_by = reading.imported_by.as_ref().map(|path| path.display().to_string());
        self.files.push(ContextFile { path: reading.file.path.clone(), status, imported_by });
    }
}

/// A folder's name need not be UTF-8, but JSON must be.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
