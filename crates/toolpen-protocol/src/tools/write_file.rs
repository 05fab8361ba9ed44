//! The arguments and results of `write_file`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Lint;

pub const NAME: &str = "write_file";
pub(super) const DESCRIPTION: &str = "Create a file and its folders, or replace all of its text. \
    An existing file keeps its encoding, line endings and mode. For a small change use patch.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Absolute, `~/…`, or relative to the terminal's directory.
    pub path: String,
    /// The whole text, without line numbers.
    pub content: String,
    /// Fail if the file exists.
    #[serde(default)]
    pub create_only: bool,
}

#[derive(JsonSchema, Serialize)]
pub struct Output {
    pub bytes_written: usize,
    pub dirs_created: bool,
    pub lint: Lint,
    pub resolved_path: String,
    pub files_modified: [String; 1],
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Failed {
    pub bytes_written: usize,
    pub dirs_created: bool,
    pub resolved_path: String,
}
