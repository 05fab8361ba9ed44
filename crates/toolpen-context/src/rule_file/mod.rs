//! Reads one rule file: from inside its project only, within a size limit, and with its
//! suspicious lines flagged.

mod contents;
mod family;
mod flags;
mod imports;
mod names;
mod scope;

use std::path::Path;

use serde::Serialize;

use self::contents::Contents;
pub use self::flags::Flag;
pub(crate) use self::{
    family::{Family, Reading},
    names::{Candidate, Kind, Listing, Role, entries},
    scope::Scope,
};
use crate::{Files, OpenError};

/// Past this many, a file's flagged lines are only counted in its warnings.
const MAX_FLAG_WARNINGS: usize = 10;

/// How much of a long file's middle was left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cut {
    /// The characters kept from its start.
    pub head: usize,
    /// The characters kept from its end.
    pub tail: usize,
    /// What lay between them, in `unit`.
    pub left_out: u64,
    /// `characters`, or `bytes` for a file too large to be read whole.
    pub unit: &'static str,
}

/// What a model gets of a rule file.
#[derive(Default)]
pub(crate) struct RuleText {
    pub(crate) text: String,
    /// Differs when the file does, whatever the size limit.
    pub(crate) fingerprint: u64,
    pub(crate) cut: Option<Cut>,
    pub(crate) flags: Vec<Flag>,
    pub(crate) scope: Scope,
    /// The words that may name files to import.
    imports: Vec<String>,
}

impl RuleText {
    /// `None` if the file is absent or blank. The error is why it was not read.
    pub(crate) fn read(
        file: &Candidate,
        project: Option<&Path>,
        max_chars: usize,
        files: &impl Files,
    ) -> Result<Option<Self>, String> {
        let path = &file.path;
        let links_out =
            || "it links out of the project's files; put a copy in its place".to_owned();
        let opened = match files.open(path) {
            Ok(opened) => opened,
            Err(OpenError::NotFound) if path.is_symlink() => {
                return Err("it is a link to nothing; repair or remove the link".to_owned());
            }
            Err(OpenError::NotFound) if file.role != Role::Import => return Ok(None),
            Err(_) if file.role == Role::Topic && path.is_dir() => return Err(links_out()),
            Err(error) => return Err(error.to_string()),
        };
        if project.is_some_and(|project| !is_project_file(&opened.real_path, project)) {
            return Err(links_out());
        }
        let contents = Contents::read(&opened.file, opened.metadata.len())
            .map_err(|error| error.to_string())?;
        if file.role == Role::Import && contents.is_binary {
            return Err("it is not text".to_owned());
        }
        let has_front_matter = file.kind == Kind::Hermes || file.role == Role::Topic;
        let split = scope::split_front_matter(&contents.start).filter(|_| has_front_matter);
        let body = split.map_or(contents.start.as_str(), |(_, body)| body);
        let mut rule = Self::excerpt(path, &contents, body, max_chars);
        if let Some((front_matter, _)) = split.filter(|_| file.role == Role::Topic) {
            rule.scope = Scope::of(front_matter, file.kind)?;
        }
        // What a Cursor rule names is a sample of code, whose own `@` signs import nothing.
        if file.kind == Kind::Claude || file.role == Role::Topic {
            rule.imports = imports::words(body);
        }
        Ok(Some(rule).filter(|rule| !rule.text.is_empty()))
    }

    /// `body` is the end of `contents.start`.
    fn excerpt(path: &Path, contents: &Contents, body: &str, max_chars: usize) -> Self {
        let Contents { start, distant_end, size, fingerprint, .. } = contents;
        let (body, whole) =
            (body.trim_start(), Self { fingerprint: *fingerprint, ..Self::default() });
        let first_line = 1 + line_ends(&start[..start.len() - body.len()]);
        let body = body.trim_end();
        let total = body.chars().count();
        if distant_end.as_ref().map_or(total <= max_chars, |end| total == 0 && end.is_empty()) {
            let flags = flags::scan(body, Some(first_line));
            return Self { text: body.to_owned(), flags, ..whole };
        }

        let head = first_chars(body, max_chars.saturating_mul(7) / 10);
        let tail = last_chars(distant_end.as_deref().unwrap_or(body).trim_end(), max_chars / 5);
        let (head_chars, tail_chars) = (head.chars().count(), tail.chars().count());
        let (left_out, unit, tail_line) = if distant_end.is_some() {
            (size.saturating_sub((head.len() + tail.len()) as u64), "bytes", None)
        } else {
            let line = first_line + line_ends(&body[..body.len() - tail.len()]);
            ((total - head_chars - tail_chars) as u64, "characters", Some(line))
        };
        let marker = format!("[...truncated {path:?}: {left_out} {unit} left out here]");
        Self {
            text: format!("{head}\n\n{marker}\n\n{tail}"),
            cut: Some(Cut { head: head_chars, tail: tail_chars, left_out, unit }),
            flags: [flags::scan(head, Some(first_line)), flags::scan(tail, tail_line)].concat(),
            ..whole
        }
    }

    /// Tells the user of the cut and of the flagged lines.
    pub(crate) fn warnings(&self, path: &Path) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(Cut { head, tail, left_out, unit }) = &self.cut {
            warnings.push(format!(
                "{path:?} was truncated: {left_out} {unit} left out between its first {head} and \
                 last {tail} characters; move rules into the folders that they are about"
            ));
        }
        for Flag { line, reason } in self.flags.iter().take(MAX_FLAG_WARNINGS) {
            let place = line.map_or("near its end".to_owned(), |line| format!("line {line}"));
            warnings.push(format!("{path:?}, {place}: {reason}; loaded all the same, so check it"));
        }
        if let Some(more @ 1..) = self.flags.len().checked_sub(MAX_FLAG_WARNINGS) {
            warnings.push(format!("{path:?} has {more} more flagged lines"));
        }
        warnings
    }
}

/// The warning for a file that [`RuleText::read`] refused.
pub(crate) fn not_read(path: &Path, imported_by: Option<&Path>, reason: &str) -> String {
    match imported_by {
        Some(importer) => format!("{path:?}, which {importer:?} imports, was not read: {reason}"),
        None => format!("{path:?} was not read: {reason}"),
    }
}

/// The warning for a folder of [`Listing::too_large`].
pub(crate) fn not_listed(path: &Path) -> String {
    format!("{path:?} holds too many files, so some of its rules were not found; move the others")
}

/// Git's own files do not count: a remote's URL can hold a token.
fn is_project_file(real_path: &Path, project: &Path) -> bool {
    real_path.strip_prefix(project).is_ok_and(|inside| inside.iter().all(|name| name != ".git"))
}

fn line_ends(text: &str) -> usize {
    text.matches('\n').count()
}

fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

fn last_chars(text: &str, count: usize) -> &str {
    text.char_indices().rev().take(count).last().map_or("", |(start, _)| &text[start..])
}
