//! The arguments and results of `execute_code`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolpen_policy::Denial;

use crate::Object;

pub const NAME: &str = "execute_code";
pub(super) const DESCRIPTION: &str = "Run a Python script in a new process, with the terminal's \
    exports and, by default, its directory and virtual environment. Returns what it printed. \
    `from hermes_tools import terminal, read_file, write_file, search_files, patch` gives \
    those tools as functions that return dicts (50 calls by default; foreground only).";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Python source. Print what you want back.
    pub code: String,
}

#[derive(JsonSchema, Serialize)]
pub struct Output {
    pub status: &'static str,
    pub output: String,
    pub exit_code: i32,
    pub tool_calls_made: usize,
    pub duration_seconds: f64,
    pub stdout_truncated: bool,
    pub stdout_bytes_captured: usize,
    pub stdout_bytes_total: usize,
    pub stdout_bytes_omitted: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Object>")]
    pub blocked: Vec<Denial>,
}

/// The script did not run.
#[derive(JsonSchema, Serialize)]
pub struct Failed {
    pub status: &'static str,
}
