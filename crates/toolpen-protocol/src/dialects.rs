//! Other ways to say what a tool's schema has: newer Hermes' arguments, and habits of models.

use serde_json::Value;

use crate::{
    Object,
    tools::{execute_code, search_files, terminal, write_file},
};

/// Rewrites `arguments` in the schema's own terms.
pub(crate) fn translate(tool: &str, arguments: &mut Object) {
    // Hermes' guard between profiles has no counterpart here, and needs none.
    arguments.shift_remove("cross_profile");
    match tool {
        terminal::NAME => split_notify(arguments),
        write_file::NAME => spell_out_json(arguments),
        // Files come newest first, which serves for both of Hermes' orders.
        search_files::NAME
            if arguments.get("order").is_some_and(|it| it == "discovery" || it == "modified") =>
        {
            arguments.shift_remove("order");
        }
        // Every script starts afresh.
        execute_code::NAME => drop(arguments.shift_remove("reset")),
        _ => {}
    }
}

/// `notify` is either a flag or a list of patterns.
fn split_notify(arguments: &mut Object) {
    let Some(notify) = arguments.shift_remove("notify") else { return };
    let word = notify.as_str().map(|text| text.trim().to_ascii_lowercase());
    match (&notify, word.as_deref()) {
        (Value::Null | Value::Bool(false), _) | (_, Some("" | "false" | "null" | "none")) => None,
        (Value::Array(patterns), _) if patterns.is_empty() => None,
        (Value::Bool(true), _) | (_, Some("true")) => {
            arguments.insert("notify_on_complete".to_owned(), true.into())
        }
        _ => arguments.insert("watch_patterns".to_owned(), notify),
    };
}

/// Some clients parse an argument that looks like JSON before they send it.
fn spell_out_json(arguments: &mut Object) {
    let path = arguments.get("path").and_then(Value::as_str).unwrap_or_default();
    let ending = path.rsplit('.').next().unwrap_or_default();
    let is_json =
        ["json", "jsonc", "json5", "ipynb"].iter().any(|it| it.eq_ignore_ascii_case(ending));
    if let Some(content @ (Value::Object(_) | Value::Array(_))) = arguments.get_mut("content")
        && is_json
    {
        *content = format!("{content:#}\n").into();
    }
}
