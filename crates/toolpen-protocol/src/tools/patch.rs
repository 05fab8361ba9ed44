//! The arguments and results of `patch`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Lint;

pub const NAME: &str = "patch";
pub(super) const DESCRIPTION: &str = "Replace old_string with new_string in the file at path, \
    or apply a V4A patch to several files, all or none. \
    Differences of whitespace, indentation, line ending and typographic \
    quotes are forgiven; on any other, nothing changes and the nearest lines are shown.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// `replace` (the default) or `patch`.
    pub mode: Option<String>,
    /// The file to edit.
    pub path: Option<String>,
    /// The text to find. It must occur once, unless `replace_all`.
    pub old_string: Option<String>,
    /// What takes its place; empty to delete it.
    pub new_string: Option<String>,
    /// Replace every occurrence.
    #[serde(default)]
    pub replace_all: bool,
    /// V4A text: `*** Update File: PATH`, then hunks of `@@ line above`, ` kept`, `-old`, `+new`.
    /// Also `*** Add File: PATH` with `+` lines, `*** Delete File: PATH`, `*** Move File: A -> B`.
    pub patch: Option<String>,
}

#[derive(JsonSchema, Serialize)]
#[serde(untagged)]
pub enum Output {
    Replaced(Replaced),
    Patched(Patched),
}

#[derive(JsonSchema, Serialize)]
pub struct Replaced {
    pub success: bool,
    pub diff: String,
    pub files_modified: [String; 1],
    pub lint: Lint,
    pub resolved_path: String,
    pub strategy: Strategy,
    pub replacements: usize,
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Patched {
    pub success: bool,
    pub diff: String,
    pub files_modified: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_created: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_deleted: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lint: BTreeMap<String, Lint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
}

/// What had to be forgiven for the text to match.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    Exact,
    LineEndings,
    LineTrimmed,
    WhitespaceNormalized,
    UnicodeNormalized,
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Failed {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub similar_files: Vec<String>,
    pub success: bool,
    /// Hermes' key, which clients may declare. It is never sent.
    #[serde(rename = "_hint", skip_serializing_if = "Option::is_none")]
    pub hermes_hint: Option<String>,
}
