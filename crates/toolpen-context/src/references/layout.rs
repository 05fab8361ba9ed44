//! The text of each block, and of the expanded message.

use std::{collections::BTreeMap, path::Path};

use super::{Entry, GitQuery, Shape, Tree, limits::tokens};

const MAX_LABEL_CHARS: usize = 300;

pub(super) fn append(message: &mut String, warnings: &[String], blocks: &[String]) {
    if !warnings.is_empty() {
        message.push_str("\n\n--- Context Warnings ---");
        message.extend(warnings.iter().flat_map(|warning| ["\n- ", warning]));
    }
    if !blocks.is_empty() {
        message.push_str("\n\n--- Attached Context ---");
        message.extend(blocks.iter().flat_map(|block| ["\n\n", block]));
    }
}

/// A name or a reference, made fit to stand on one line.
pub(super) fn label(text: &str) -> String {
    let mut label = String::new();
    for (index, char) in text.chars().enumerate() {
        match char {
            _ if index == MAX_LABEL_CHARS => return label + "…",
            _ if char.is_control() => label.extend(char.escape_debug()),
            _ => label.push(char),
        }
    }
    label
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn file(raw: &str, path: &Path, body: &str) -> String {
    format!("📄 {} ({} tokens)\n{}", label(raw), tokens(body), fenced(language(path), body))
}

pub(super) fn binary(raw: &str, real_path: &Path, bytes: u64) -> String {
    let (raw, size) = (label(raw), count(bytes, "byte"));
    format!("📎 {raw} (binary, {size}): its content is not attached; it is at {real_path:?}")
}

pub(super) fn page(raw: &str, body: &str) -> String {
    format!("🌐 {} ({} tokens)\n{body}", label(raw), tokens(body))
}

pub(super) fn patch(query: GitQuery, body: &str) -> String {
    let command = match query {
        GitQuery::Unstaged => "git diff".to_owned(),
        GitQuery::Staged => "git diff --staged".to_owned(),
        GitQuery::Log(commits) => format!("git log -{commits} -p"),
    };
    let body = if body.is_empty() { "(no output)" } else { body };
    format!("🧾 {command} ({} tokens)\n{}", tokens(body), fenced("diff", body))
}

pub(super) fn folder(raw: &str, name: &str, tree: &Tree) -> String {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for entry in &tree.entries {
        children.entry(entry.path.parent()).or_default().push(entry);
    }
    for entries in children.values_mut() {
        entries.sort_by_key(|entry| (entry.shape != Shape::Folder, &entry.path));
    }
    let mut lines = vec![format!("{}/", label(name.trim_end_matches('/')))];
    branch(Path::new(""), &children, tree, &mut lines);
    for (number, cause) in [(tree.denied, "denied by the policy"), (tree.unreadable, "unreadable")]
    {
        if number > 0 {
            lines.push(format!("(left out: {number} {cause})"));
        }
    }
    let body = lines.join("\n");
    format!("📁 {} ({} tokens)\n{body}", label(raw), tokens(&body))
}

fn branch(
    folder: &Path,
    children: &BTreeMap<Option<&Path>, Vec<&Entry>>,
    tree: &Tree,
    lines: &mut Vec<String>,
) {
    let indent = "  ".repeat(folder.iter().count());
    for Entry { path, shape } in children.get(&Some(folder)).into_iter().flatten() {
        let name = label(&path.file_name().unwrap_or_default().to_string_lossy());
        let detail = match *shape {
            Shape::Folder => "/".to_owned(),
            Shape::Lines(lines) => format!(" ({})", count(lines as u64, "line")),
            Shape::Bytes(bytes) => format!(" ({})", count(bytes, "byte")),
            Shape::Link => " (link)".to_owned(),
            Shape::Special => " (pipe, socket or device)".to_owned(),
        };
        lines.push(format!("{indent}- {name}{detail}"));
        branch(path, children, tree, lines);
    }
    if tree.cut.iter().any(|cut| cut == folder) {
        lines.push(format!("{indent}- ..."));
    }
}

/// The fence is longer than any run of backticks in `body`, so nothing there can close it.
fn fenced(language: &str, body: &str) -> String {
    let longest = body.split(|char| char != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let line_end = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
    format!("{fence}{language}\n{body}{line_end}{fence}")
}

fn language(path: &Path) -> &str {
    match path.extension().and_then(|extension| extension.to_str()).unwrap_or_default() {
        "py" => "python",
        "js" => "javascript",
        "ts" => "typescript",
        "rs" => "rust",
        "rb" => "ruby",
        "md" => "markdown",
        "sh" => "bash",
        "yml" => "yaml",
        same @ ("c" | "cpp" | "css" | "go" | "html" | "java" | "json" | "jsx" | "sql" | "toml"
        | "tsx" | "xml" | "yaml") => same,
        _ => "",
    }
}
