//! The arguments and results of `terminal`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolpen_policy::Denial;

use super::common::FullOutput;
use crate::Object;

pub const NAME: &str = "terminal";
pub(super) const DESCRIPTION: &str = "Run a bash command. The directory, exports and functions \
    carry over between calls. stdin is empty; stdout and stderr are merged, and long output \
    loses its middle.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// The bash command.
    pub command: String,
    /// Seconds until the command and all that it started are killed.
    pub timeout: Option<u64>,
    /// Directory for this call only.
    pub workdir: Option<String>,
    /// Return at once with a session_id for the process tool. No timeout applies.
    #[serde(default)]
    pub background: bool,
    /// Run in a terminal.
    #[serde(default)]
    pub pty: bool,
    /// Background: notify on exit.
    #[serde(default)]
    pub notify_on_complete: bool,
    /// Background: notify when output has one of these texts.
    pub watch_patterns: Option<Vec<String>>,
}

impl Args {
    pub fn patterns(&self) -> &[String] {
        self.watch_patterns.as_deref().unwrap_or_default()
    }
}

#[derive(Default, JsonSchema, Serialize)]
pub struct Output {
    pub output: String,
    pub exit_code: i32,
    /// Always null: a command that ran is no failure of the tool, whatever its exit code.
    pub error: (),
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code_meaning: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Object>")]
    pub blocked: Vec<Denial>,
    #[serde(flatten)]
    pub full_output: Option<FullOutput>,
    #[serde(flatten)]
    pub job: Option<Started>,
}

#[derive(JsonSchema, Serialize)]
pub struct Started {
    pub session_id: String,
    pub pid: i32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub notify_on_complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watch_patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<&'static str>,
}

/// The command did not run.
#[derive(JsonSchema, Serialize)]
pub struct Failed {
    pub output: String,
    pub exit_code: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<&'static str>,
}
