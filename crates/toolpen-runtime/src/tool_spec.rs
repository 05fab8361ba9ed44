//! A tool as a client is shown it: its arguments, its result, and what it can affect.

use serde_json::{Map, Value};
use toolpen_protocol::Signature;

/// A tool, as a model is shown it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name to call it by.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// The JSON Schema of its arguments.
    pub parameters: Map<String, Value>,
    /// The JSON Schema of its result.
    pub result: Map<String, Value>,
    /// It changes nothing.
    pub is_read_only: bool,
    /// It can overwrite or remove the user's files.
    pub is_destructive: bool,
    /// It runs programs that can reach beyond the sandbox's own loopback.
    pub reaches_network: bool,
}

impl ToolSpec {
    pub(crate) fn new(tool: &Signature, reaches_network: bool) -> Self {
        let is_read_only = matches!(tool.name, "read_file" | "search_files");
        Self {
            name: tool.name,
            description: tool.description,
            parameters: tool.schema().clone(),
            result: tool.result_schema(),
            is_read_only,
            is_destructive: !is_read_only && !matches!(tool.name, "todo" | "request_access"),
            reaches_network,
        }
    }
}
