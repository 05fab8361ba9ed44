//! The arguments and results of `read_file`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "read_file";
pub(super) const DESCRIPTION: &str = "Read a page of a text file or notebook, or see an image. \
    Each line comes as `NUMBER|text`; the prefix is not in the file. If `truncated`, go on \
    from `next_offset`.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Absolute, `~/…`, or relative to the terminal's directory.
    pub path: String,
    /// First line, from 1.
    #[serde(default = "first_line")]
    pub offset: i64,
    /// Most lines to return.
    #[serde(default = "default_limit")]
    pub limit: i64,
}

fn first_line() -> i64 {
    1
}

fn default_limit() -> i64 {
    500
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Output {
    pub content: String,
    pub total_lines: usize,
    pub file_size: u64,
    pub truncated: bool,
    pub is_binary: bool,
    pub is_image: bool,
    #[serde(flatten)]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub extracted_document: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated_lines: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Whether it shows all that the file holds.
    #[serde(skip)]
    pub is_whole: bool,
}

#[derive(JsonSchema, Serialize)]
pub struct Image {
    pub mime_type: &'static str,
    /// Over MCP it travels as an image block instead.
    #[schemars(skip)]
    pub base64_content: String,
}

/// An empty page.
#[derive(Default, JsonSchema, Serialize)]
pub struct Failed {
    pub content: &'static str,
    pub total_lines: usize,
    pub file_size: u64,
    pub truncated: bool,
    pub is_binary: bool,
    pub is_image: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub similar_files: Vec<String>,
}
