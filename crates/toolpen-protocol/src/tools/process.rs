//! The arguments and results of `process`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolpen_policy::Denial;

use super::common::FullOutput;
use crate::Object;

pub const NAME: &str = "process";
pub(super) const DESCRIPTION: &str = "Manage background jobs. poll gives status and new output; \
    log pages all output; wait blocks until exit; write sends to stdin, submit adds a newline, \
    close sends EOF.";

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    pub action: Action,
    /// From terminal. Not needed for list.
    pub session_id: Option<String>,
    /// For write and submit.
    pub data: Option<String>,
    /// Seconds to wait.
    pub timeout: Option<u64>,
    /// Lines that log skips; 0 is the start. Omit for the last lines.
    pub offset: Option<usize>,
    /// Lines for log (200).
    pub limit: Option<usize>,
}

#[derive(JsonSchema, Serialize)]
#[serde(untagged)]
pub enum Output {
    List {
        processes: Vec<Listed>,
    },
    Poll(Polled),
    Log {
        #[serde(flatten)]
        heading: Heading,
        #[serde(flatten)]
        page: Page,
    },
    Waited(Waited),
    Written {
        status: &'static str,
        bytes_written: usize,
    },
    Closed {
        status: &'static str,
        message: &'static str,
    },
}

/// Which job a result is about, and whether it still runs.
#[derive(JsonSchema, Serialize)]
pub struct Heading {
    pub session_id: String,
    pub command: String,
    pub status: &'static str,
}

#[derive(JsonSchema, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub heading: Heading,
    pub cwd: String,
    pub pid: i32,
    pub started_at: String,
    pub uptime_seconds: u64,
    pub output_preview: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub notify_on_complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watch_patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch_hit: Option<bool>,
}

#[derive(JsonSchema, Serialize)]
pub struct Polled {
    #[serde(flatten)]
    pub heading: Heading,
    pub pid: i32,
    pub uptime_seconds: u64,
    pub output_preview: String,
    #[serde(flatten)]
    pub end: Option<End>,
    #[serde(flatten)]
    pub full_output: Option<FullOutput>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Object>")]
    pub blocked: Vec<Denial>,
}

/// The result of `wait`, and of `kill`.
#[derive(Default, JsonSchema, Serialize)]
pub struct Waited {
    pub status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub output: String,
    #[serde(flatten)]
    pub end: Option<End>,
    #[serde(flatten)]
    pub full_output: Option<FullOutput>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Object>")]
    pub blocked: Vec<Denial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_note: Option<String>,
}

#[derive(JsonSchema, Serialize)]
pub struct Page {
    pub output: String,
    pub total_lines: usize,
    pub showing: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    #[serde(flatten)]
    pub full_output: Option<FullOutput>,
}

/// How a job ended.
#[derive(Clone, Copy, JsonSchema, Serialize)]
pub struct End {
    pub exit_code: i32,
    pub completion_reason: &'static str,
    pub termination_source: &'static str,
}

#[derive(JsonSchema, Serialize)]
pub struct Failed {
    pub status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_written: Option<usize>,
}
