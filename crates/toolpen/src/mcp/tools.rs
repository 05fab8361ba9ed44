//! Tools as MCP has them: their listing, and their results.

use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use toolpen_runtime::ToolSpec;

use super::{McpArgs, pool::SessionChoice};
use crate::commands::{has_error, take_rule_texts};

pub(super) const OPEN: &str = "session_open";
pub(super) const CLOSE: &str = "session_close";
/// The argument that carries a handle.
pub(super) const HANDLE: &str = "session";

/// How tools are shown to one client.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub is_structured: bool,
    soft_errors: bool,
    /// A lone agent has no use for handles, which would cost it tokens on every turn.
    pub lists_handles: bool,
    /// Whether `request_access` is among them.
    pub asks: bool,
    /// Whether the client may widen its terms. One that has started the server has chosen them anyway.
    pub takes_grants: bool,
}

impl Style {
    pub(super) fn new(args: &McpArgs) -> Self {
        Self {
            is_structured: !args.text_only,
            soft_errors: args.soft_errors,
            lists_handles: args.http.is_some() || args.root.is_some(),
            asks: args.ask,
            takes_grants: args.ask || args.http.is_none(),
        }
    }

    pub(super) fn list(self, specs: Vec<ToolSpec>) -> Vec<Tool> {
        let mut tools: Vec<_> = specs.into_iter().map(|spec| self.describe(spec)).collect();
        tools.extend(self.lists_handles.then(session_tools).into_iter().flatten());
        tools
    }

    fn describe(self, mut spec: ToolSpec) -> Tool {
        if self.lists_handles {
            spec.parameters["properties"][HANDLE] =
                json!({ "type": "string", "description": "A handle from session_open." });
        }
        let hints = ToolAnnotations::new()
            .read_only(spec.is_read_only)
            .destructive(spec.is_destructive)
            .open_world(spec.reaches_network);
        let tool = Tool::new(spec.name, spec.description, spec.parameters).with_annotations(hints);
        if self.is_structured { tool.with_raw_output_schema(Arc::new(spec.result)) } else { tool }
    }

    pub(super) fn wrap(self, mut result: Value) -> CallToolResult {
        let image = take_image(&mut result);
        // With the rules' text, since some clients show the model this copy alone.
        let with_rules = (self.is_structured && !result["rules"].is_null()).then(|| result.clone());
        let rules = take_rule_texts(&mut result).into_iter().map(ContentBlock::text);
        // Quicker than `to_string`, which passes every piece through a formatter.
        let text = serde_json::to_string(&result).unwrap_or_default();
        let blocks = [ContentBlock::text(text)].into_iter().chain(image).chain(rules);
        let is_error = has_error(&result) && !self.soft_errors;
        let wrap = if is_error { CallToolResult::error } else { CallToolResult::success };
        let mut wrapped = wrap(blocks.collect());
        wrapped.structured_content = self.is_structured.then(|| with_rules.unwrap_or(result));
        wrapped
    }
}

fn session_tools() -> [Tool; 2] {
    let object =
        |schema: Value| -> JsonObject { serde_json::from_value(schema).unwrap_or_default() };
    let mut choice = object(schemars::schema_for!(SessionChoice).into());
    choice.retain(|key, _| ["type", "properties"].contains(&key.as_str()));
    let handle = json!({
        "type": "object",
        "properties": { HANDLE: { "type": "string" } },
        "required": [HANDLE],
    });
    let open = "Start a session with its own sandbox, directory, jobs and task list. Pass the \
                handle that it returns as `session` to the other tools.";
    let hints = ToolAnnotations::new().open_world(false);
    [
        Tool::new(OPEN, open, choice).with_annotations(hints.clone().destructive(false)),
        Tool::new(CLOSE, "End a session and its processes.", object(handle))
            .with_annotations(hints),
    ]
}

fn take_image(result: &mut Value) -> Option<ContentBlock> {
    let Value::String(data) = result.as_object_mut()?.shift_remove("base64_content")? else {
        return None;
    };
    Some(ContentBlock::image(data, result["mime_type"].as_str()?))
}
