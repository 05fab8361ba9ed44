//! A log as a person reads it: each call together with its outcome.

use std::collections::HashMap;

use clap::Args;
use serde_json::{Map, Value};
use toolpen_policy::{normalize, text::list_up_to};

use crate::{commands::items, output::one_line};

/// Of one call, in the readable form.
const MAX_PATHS: usize = 8;
const INDENT: &str = "              ";

/// An event is shown if it passes all of these.
#[derive(Args)]
pub(crate) struct Filter {
    /// Only this tool's calls, or with `connect` only connections. It may be repeated
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Only where the policy refused something
    #[arg(long)]
    refused: bool,
    /// Only calls that did not succeed
    #[arg(long)]
    failed: bool,
    /// Only calls that touched, or were refused, a path that holds this text
    #[arg(long, value_name = "TEXT")]
    path: Option<String>,
}

impl Filter {
    pub(super) fn keeps(&self, event: &Value) -> bool {
        let outcome = &event["outcome"];
        let targets = items(&outcome["refusals"]).map(|refusal| &refusal["target"]);
        let used = items(&outcome["touched"]).chain(items(&outcome["changed"]));
        let mut paths = used.chain(targets).map(text);
        let succeeded = (outcome["status"] == "ok" || outcome["status"] == "granted")
            && outcome["exit_code"].as_i64().unwrap_or(0) == 0;
        (self.tool.is_empty()
            || self.tool.iter().any(|it| event["tool"] == **it || event["type"] == **it))
            && (!self.refused || outcome["refusals"].is_array())
            && !(self.failed && succeeded)
            && self.path.as_ref().is_none_or(|part| paths.any(|path| holds(path, part)))
    }
}

/// `src/../deploy` is in `deploy`, and `./src` is `src`.
fn holds(path: &str, part: &str) -> bool {
    let part = part.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(part);
    path.contains(part) || normalize(path.as_ref()).to_string_lossy().contains(part)
}

#[derive(Default)]
pub(super) struct Timeline {
    pub start: Value,
    pub events: Vec<Value>,
    /// Where in `events` each call without an outcome is.
    running: HashMap<Option<u64>, usize>,
}

impl Timeline {
    pub(super) fn add(&mut self, mut record: Map<String, Value>) {
        record.shift_remove("hash");
        let record = Value::from(record);
        match text(&record["type"]) {
            "start" => self.start = record,
            "connect" | "grant" if record["status"] == "refused" || record["type"] == "grant" => {
                let mut event = record.clone();
                event["outcome"] = record;
                self.events.push(event);
            }
            "call" | "connect" => {
                self.running.insert(record["seq"].as_u64(), self.events.len());
                self.events.push(record);
            }
            "outcome" | "disconnect" => {
                let opener = record["call"].as_u64().or(record["connect"].as_u64());
                if let Some(at) = self.running.remove(&opener) {
                    self.events[at]["outcome"] = record;
                }
            }
            _ => {}
        }
    }

    pub(super) fn render(&self) -> String {
        let said = |key: &str| line_of(&self.start[key]);
        let mut lines = vec![
            format!(
                "started {}, backend {}, in {}",
                said("time"),
                said("backend"),
                said("workspace")
            ),
            format!("policy {}, hash {}", said("policy"), said("policy_hash")),
        ];
        if self.start["uid"].is_u64() {
            lines.push(format!(
                "user {} (uid {}), host {}",
                said("user"),
                self.start["uid"],
                said("host")
            ));
        }
        if let floor @ Value::Object(_) = &self.start["floor"] {
            let files: Vec<_> = items(&floor["files"]).map(line_of).collect();
            lines.push(format!("floor {}, hash {}", files.join(", "), line_of(&floor["hash"])));
        }
        let missing = self.start["missing"].as_object().into_iter().flat_map(Map::keys);
        let missing: Vec<_> = missing.map(|name| one_line(name)).collect();
        if !missing.is_empty() {
            lines.push(format!("missing guarantees: {}", missing.join(", ")));
        }
        lines.push(String::new());
        let workspace = format!("{}/", text(&self.start["workspace"]));
        lines.extend(self.events.iter().flat_map(|event| call_lines(event, &workspace)));
        lines.join("\n") + "\n"
    }
}

fn call_lines(call: &Value, workspace: &str) -> Vec<String> {
    let outcome = &call["outcome"];
    let short = |path: &Value| one_line(text(path).strip_prefix(workspace).unwrap_or(text(path)));
    let arguments = call["arguments"].as_object().into_iter().flatten();
    let arguments = arguments.map(|(name, value)| match value["bytes"].as_u64() {
        Some(bytes) => format!(" {}=({bytes} bytes)", one_line(name)),
        None => format!(" {}={value}", one_line(name)),
    });
    let mut lines = vec![format!(
        "{}  #{} {}{}{} -> {}",
        one_line(text(&call["time"]).get(11..23).unwrap_or_default()),
        call["seq"],
        call["parent"].as_u64().map(|it| format!("(script #{it}) ")).unwrap_or_default(),
        match call["target"].as_str() {
            Some(target) if call["type"] == "grant" => {
                let (access, by) = (line_of(&call["access"]), line_of(&call["by"]));
                format!("grant {access} {} by {by}", one_line(target))
            }
            Some(target) => format!("connect {} via {}", one_line(target), line_of(&call["via"])),
            None => line_of(&call["tool"]),
        },
        arguments.collect::<String>(),
        ending(outcome),
    )];
    let mut add = |label: &str, said: String| lines.push(format!("{INDENT}{label} {said}"));
    for (label, key) in [("paths", "touched"), ("changed", "changed")] {
        let paths: Vec<_> = items(&outcome[key]).map(short).collect();
        let unlisted = outcome[format!("more_{key}")].as_u64().unwrap_or(0);
        if let Some(list) = list_up_to(MAX_PATHS, &paths, unlisted) {
            add(label, list);
        }
    }
    for it in items(&outcome["refusals"]) {
        let (access, rule) = (line_of(&it["access"]), line_of(&it["rule"]));
        add("REFUSED", format!("{access} {}: {rule}", short(&it["target"])));
    }
    items(&outcome["rules"]).for_each(|rule| add("rules", short(&rule["path"])));
    items(&outcome["reports"]).for_each(|report| add("note", line_of(report)));
    if outcome["error"].is_string() {
        add("error", line_of(&outcome["error"]));
    }
    lines
}

fn ending(outcome: &Value) -> String {
    let status = match (outcome["status"].as_str(), outcome["exit_code"].as_i64()) {
        (None, _) => return "no outcome".to_owned(),
        (Some("ok"), Some(code)) => format!("exit {code}"),
        (Some(status), _) => one_line(status),
    };
    if let (Some(sent), Some(received)) = (outcome["sent"].as_u64(), outcome["received"].as_u64()) {
        return format!("{status}, {sent} bytes out, {received} in");
    }
    match outcome["microseconds"].as_f64() {
        Some(time) => format!("{status}, {:.1} ms", time / 1000.0),
        None => status,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn line_of(value: &Value) -> String {
    one_line(text(value))
}
