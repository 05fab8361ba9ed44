//! The arguments and results of `search_files`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Object;

pub const NAME: &str = "search_files";
pub(super) const DESCRIPTION: &str = "Search file contents by regex, or find files by glob \
    (target `files`, newest first). Skips binary and git-ignored files. If `truncated`, go on \
    from `next_offset`.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// A one-line regex (ripgrep syntax), or a glob for target `files`.
    pub pattern: String,
    #[serde(default)]
    pub target: Target,
    /// A folder or file; by default the terminal's directory.
    pub path: Option<String>,
    /// Search only these files, such as `*.py`.
    pub file_glob: Option<String>,
    #[serde(default = "default_limit")]
    pub limit: i64,
    #[serde(default)]
    pub offset: i64,
    #[serde(default)]
    pub output_mode: OutputMode,
    /// Lines to show around each match.
    #[serde(default)]
    pub context: i64,
}

fn default_limit() -> i64 {
    50
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Target {
    #[default]
    #[serde(alias = "grep")]
    Content,
    #[serde(alias = "find")]
    Files,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum OutputMode {
    #[default]
    Content,
    FilesOnly,
    Count,
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Output {
    pub total_count: usize,
    pub matches: Vec<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Object>,
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(rename = "_omitted", skip_serializing_if = "Option::is_none")]
    pub omitted: Option<String>,
}

#[derive(JsonSchema, Serialize)]
pub struct Row {
    pub path: String,
    pub line: u64,
    pub content: String,
    /// Set on a line that is shown only for being near a match.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub context: bool,
}

/// An empty page.
#[derive(Default, JsonSchema, Serialize)]
pub struct Failed {
    pub total_count: usize,
    pub matches: Vec<Row>,
    pub truncated: bool,
    /// Hermes' key, which clients may declare. It is never sent.
    #[serde(rename = "_hint", skip_serializing_if = "Option::is_none")]
    pub hermes_hint: Option<String>,
}
