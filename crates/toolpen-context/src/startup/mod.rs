//! The context that a session starts with: the profile's `SOUL.md`, and one kind of project rules.

mod account;
mod search;

use std::path::Path;

pub use self::account::{ContextFile, FileStatus, StartupContext};
use self::search::Search;
use crate::{
    Files,
    rule_file::{Candidate, Kind, Reading, Role, RuleText},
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
}
