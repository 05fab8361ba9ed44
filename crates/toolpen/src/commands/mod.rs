//! The commands that print something and end.

mod allow;
mod audit;
mod cache;
mod call;
mod context;
mod doctor;
mod init;
mod policy;
mod settings;
mod undo;

use std::io::{self, Read};

use serde_json::Value;
use toolpen_policy::text;

pub(crate) use self::{
    allow::{AllowArgs, allow, sessions},
    audit::{AuditCommand, audit},
    cache::cache,
    call::call,
    context::{context, expand},
    doctor::doctor,
    init::{Client, init},
    policy::{PolicyCommand, policy},
    settings::{profile, status},
    undo::{ChangesArgs, RedoArgs, UndoArgs, changes, redo, undo},
};
use crate::{Fatal, limits::MAX_REQUEST_BYTES};

/// Whether a tool's result is a failure.
pub(crate) fn has_error(result: &Value) -> bool {
    result["error"].as_str().is_some_and(|error| !error.is_empty())
}

/// Moves each rule's text out of a result, under its heading, where a model reads it as prose.
pub(crate) fn take_rule_texts(result: &mut Value) -> Vec<String> {
    let rules = result.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
    let take = |rule: &mut Value| {
        let text = rule.as_object_mut()?.shift_remove("content")?;
        Some(format!(
            "[Subdirectory context discovered: {}]\n{}",
            rule["path"].as_str()?,
            text.as_str()?
        ))
    };
    rules.filter_map(take).collect()
}

/// The entries of a JSON list, or none if it is absent.
fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The argument, or else standard input.
fn read_input(argument: Option<String>) -> Result<String, Fatal> {
    if let Some(argument) = argument {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_REQUEST_BYTES {
        let limit = MAX_REQUEST_BYTES >> 20;
        return Err(format!("the input is larger than {limit} MiB; send less at once").into());
    }
    Ok(text::decode_verbatim(&bytes))
}
