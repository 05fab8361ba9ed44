//! The numbers that tune the tools.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Timeouts and output caps for one session.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Settings {
    /// Seconds that a command may take when the call names no timeout.
    pub terminal_timeout: u64,
    /// The longest timeout, in seconds, that a foreground command may ask for.
    pub max_foreground_timeout: u64,
    /// Seconds that a script may take.
    pub code_timeout: u64,
    /// Where a script runs, and on which Python.
    pub code_mode: CodeMode,
    /// Tool calls that one script may make.
    pub max_tool_calls: usize,
    /// Characters of a command's output that a result holds.
    pub max_output_chars: usize,
    /// Lines that one `read_file` page may hold.
    pub max_read_lines: usize,
    /// Characters of one line that `read_file` shows.
    pub max_line_chars: usize,
    /// Characters that one `read_file` page may hold.
    pub max_read_chars: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            terminal_timeout: 180,
            max_foreground_timeout: 600,
            code_timeout: 300,
            code_mode: CodeMode::Project,
            max_tool_calls: 50,
            max_output_chars: 50_000,
            max_read_lines: 2_000,
            max_line_chars: 2_000,
            max_read_chars: 100_000,
        }
    }
}

/// Where a script runs. Neither mode is a boundary: that is the policy's job.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum CodeMode {
    /// In the session's directory, with the project's modules and virtual environment.
    Project,
    /// In a temporary directory, with the system's Python.
    Strict,
}

impl FromStr for CodeMode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "project" => Ok(Self::Project),
            "strict" => Ok(Self::Strict),
            _ => Err(format!("there is no mode {name:?}; use project or strict")),
        }
    }
}
