//! The parts that the results of several tools have.

use schemars::JsonSchema;
use serde::Serialize;

/// What a syntax check said about the new content.
#[derive(JsonSchema, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Lint {
    Ok { output: &'static str },
    Error { output: String },
    Skipped { message: &'static str },
}

/// The keys by which a result that was cut names the whole.
#[derive(JsonSchema, Serialize)]
pub struct FullOutput {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_output_path: Option<String>,
    pub truncation_note: String,
}
