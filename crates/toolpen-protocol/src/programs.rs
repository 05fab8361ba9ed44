//! The calls that programs make, and that no model is shown: exact bytes in, exact bytes out.
//!
//! Bytes travel as base64. Anything larger than [`PIECE_BYTES`] should travel in pieces.
#![allow(missing_docs, reason = "a field is the JSON key of that name, which the manual describes")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolpen_policy::Denial;

use crate::{
    Signature,
    tools::{read_file, terminal, write_file},
};

pub const EXEC: &str = "exec";
pub const READ_BYTES: &str = "read_bytes";
pub const WRITE_BYTES: &str = "write_bytes";
/// Collects the pieces of a long input, for one later `exec` or `write_bytes`.
pub const UPLOAD: &str = "upload";

/// The largest file or standard input.
pub const MAX_BYTES: u64 = 100 << 20;
pub const PIECE_BYTES: usize = 4 << 20;

pub static SIGNATURES: [Signature; 4] = [
    Signature::of::<ExecArgs, (), ()>(EXEC, ""),
    Signature::of::<ReadArgs, (), ()>(READ_BYTES, ""),
    Signature::of::<WriteArgs, (), ()>(WRITE_BYTES, ""),
    Signature::of::<UploadArgs, (), ()>(UPLOAD, ""),
];

/// The tool whose denial by a policy also denies `call`.
pub fn twin(call: &str) -> &str {
    match call {
        EXEC => terminal::NAME,
        READ_BYTES => read_file::NAME,
        WRITE_BYTES => write_file::NAME,
        other => other,
    }
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct ExecArgs {
    pub argv: Vec<String>,
    pub cwd: Option<String>,
    /// A null value unsets the variable.
    #[serde(default)]
    pub env: BTreeMap<String, Option<String>>,
    pub stdin_base64: Option<String>,
    pub upload: Option<u64>,
    pub timeout: Option<f64>,
    pub max_output: Option<usize>,
    #[serde(default)]
    pub end_on_overflow: bool,
    #[serde(default)]
    pub merge_stderr: bool,
}

#[derive(Deserialize, Serialize)]
pub struct ExecOutput {
    pub exit_code: i32,
    pub stdout_base64: String,
    pub stderr_base64: String,
    pub timed_out: bool,
    pub truncated: bool,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<Denial>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct ReadArgs {
    pub path: String,
    #[serde(default)]
    pub offset: u64,
    /// From the first piece, so that the pieces are all of one file.
    pub version: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct ReadOutput {
    pub data_base64: String,
    pub size: u64,
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct WriteArgs {
    pub path: String,
    pub data_base64: Option<String>,
    pub upload: Option<u64>,
}

#[derive(Deserialize, Serialize)]
pub struct WriteOutput {
    pub bytes_written: u64,
    pub resolved_path: String,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct UploadArgs {
    pub data_base64: String,
    /// Absent for the first piece.
    pub upload: Option<u64>,
}

#[derive(Deserialize, Serialize)]
pub struct UploadOutput {
    pub upload: u64,
}

/// The keys beside `error`.
#[derive(Serialize)]
pub struct Failed {
    pub errno: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}
