//! One policy file: finding it, parsing it, and telling where in it something stands.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::{
    Author, Origin, PolicyError,
    document::VERSION,
    provenance::{PolicyFile, Written},
};

/// The name and the text of each shipped policy.
pub const SHIPPED: [(&str, &str); 5] = [
    ("read-only", include_str!("../policies/read-only.toml")),
    ("workspace", include_str!("../policies/workspace.toml")),
    ("online", include_str!("../policies/online.toml")),
    ("codex", include_str!("../policies/codex.toml")),
    ("claude-code", include_str!("../policies/claude-code.toml")),
];

/// Gives the text of the file at a path.
pub(crate) type Reader<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// The text of a policy file, and what to call it.
pub(crate) struct Source {
    pub name: String,
    /// `None` for one that is built in.
    pub path: Option<PathBuf>,
    text: String,
    line_ends: Vec<usize>,
}

impl Source {
    pub(crate) fn new(name: String, path: Option<PathBuf>, text: String) -> Self {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { name, path, text, line_ends }
    }

    /// A shipped policy by name, else a file relative to `folder`. `asker` is who named it.
    pub(crate) fn find(
        name: &str,
        folder: &Path,
        asker: &Origin,
        read: Reader,
    ) -> Result<Self, PolicyError> {
        if let Some((name, text)) = SHIPPED.iter().find(|(shipped, _)| *shipped == name) {
            return Ok(Self::new(format!("{name}.toml"), None, (*text).to_owned()));
        }
        let path = folder.join(name);
        match read(&path) {
            Ok(text) => {
                Ok(Self::new(crate::name_as_asked(&path).display().to_string(), Some(path), text))
            }
            Err(error) => {
                let names = SHIPPED.map(|(name, _)| name).join(", ");
                Err(asker.error(
                    format!("cannot read the policy {path:?}: {error}"),
                    format!("name a policy file, or one of: {names}"),
                ))
            }
        }
    }

    pub(crate) fn origin(&self, span: Range<usize>) -> Origin {
        let line = self.line_ends.partition_point(|end| *end < span.start) + 1;
        let start = line.checked_sub(2).map_or(0, |above| self.line_ends[above] + 1);
        let end = span.end.min(self.line_ends.get(line - 1).copied().unwrap_or(self.text.len()));
        // One long line of many entries must not cost its length for each.
        let column = |at: usize| match self.text.get(start..at) {
            Some(before) if before.len() < 1000 => before.chars().count() + 1,
            _ => at.saturating_sub(start) + 1,
        };
        Origin { file: self.name.clone(), line, columns: column(span.start)..column(end) }
    }

    pub(crate) fn author(&self) -> Author {
        if self.path.is_some() { Author::User } else { Author::Shipped }
    }

    pub(crate) fn written(&self, word: &Spanned<String>) -> Written {
        Written {
            text: word.get_ref().clone(),
            origin: self.origin(word.span()),
            author: self.author(),
        }
    }

    pub(crate) fn file(&self) -> PolicyFile {
        PolicyFile { name: self.name.clone(), path: self.path.clone(), text: self.text.clone() }
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, PolicyError> {
        let fault = |error: toml::de::Error, remedy: &str| {
            self.origin(error.span().unwrap_or(0..0)).error(error.message().trim(), remedy)
        };
        let table = toml::de::DeTable::parse(&self.text).map_err(|error| {
            let line = self.origin(error.span().unwrap_or(0..0)).line;
            fault(error, syntax_remedy(self.text.lines().nth(line - 1).unwrap_or_default()))
        })?;
        // The version comes first, so that a newer file is not blamed for its new keys.
        let version = table.get_ref().get("version");
        let number = version.and_then(|value| value.get_ref().as_integer());
        if number.and_then(|number| number.as_str().parse().ok()) != Some(VERSION) {
            let origin = self.origin(version.map_or(0..0, Spanned::span));
            let problem = match version {
                Some(_) if number.is_none() => "the `version` is not a plain number",
                Some(_) => "this toolpen does not know that policy version",
                None => "the policy has no `version`",
            };
            return Err(origin.error(problem, format!("start the file with `version = {VERSION}`")));
        }
        T::deserialize(toml::de::Deserializer::from(table)).map_err(|error| {
            if error.message().contains("expected a sequence") {
                return fault(error, "write a list, such as [\"one\", \"two\"]");
            }
            if error.message().starts_with("missing field") {
                return fault(error, "add it to this table");
            }
            fault(error, "correct or remove it (docs/policies.md lists every key)")
        })
    }
}

/// Text pasted from a page or a chat often brings along what the eye does not notice.
fn syntax_remedy(line: &str) -> &'static str {
    if line.trim_start().starts_with("```") {
        "remove the Markdown fence around the policy"
    } else if line.contains(|it: char| it.is_whitespace() && !it.is_ascii()) {
        "this line holds a no-break or other special space; type a plain one"
    } else {
        "correct the TOML here: text goes in straight quotes"
    }
}
