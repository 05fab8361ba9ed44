//! Rewrites each tool's settings with only the values that `keep` returns.
//!
//! An error gives a line's number and never its text, which may hold a token.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use toolpen_policy::reveal::npmrc;

use super::certificates;

/// Takes a key and its value.
pub(super) type Keep<'a> = &'a mut dyn FnMut(&str, &str) -> Option<String>;
pub(super) type Format = fn(&str, Keep) -> Result<String, String>;

const MAX_XML_TAGS: usize = 2000;
const PIP_SECTIONS: [&str; 7] = ["global", "install", "download", "wheel", "index", "list", "lock"];

/// Python's INI: `=` or `:`, and a value goes on over lines that are indented further than its key.
pub(super) fn pip(text: &str, keep: Keep) -> Result<String, String> {
    let mut values = BTreeMap::<(&str, String), String>::new();
    let (mut section, mut open) = (None, None);
    for (number, whole) in (1..).zip(text.lines()) {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((key, _)) = open.as_ref().filter(|(_, depth)| indent > *depth) {
            values.entry(Clone::clone(key)).or_default().extend([" ", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            (section, open) = (Some(name), None);
        } else if let (Some(section), Some((key, value))) = (section, line.split_once(['=', ':'])) {
            let key = key.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
            values.insert((section, key.clone()), value.to_owned());
            open = Some(((section, key), indent));
        } else {
            return Err(format!("line {number} is not a `key = value` under a [section]"));
        }
    }
    let (mut copy, mut current) = (String::new(), "");
    for ((section, key), value) in values.iter().filter(|(it, _)| PIP_SECTIONS.contains(&it.0)) {
        let Some(value) = keep(key, value.trim()) else { continue };
        if std::mem::replace(&mut current, section) != *section {
            copy += &format!("[{section}]\n");
        }
        copy += &format!("{key} = {value}\n");
    }
    Ok(copy)
}

/// npm's INI, in which a value may be quoted or have a comment after it.
pub(super) fn npm(text: &str, keep: Keep) -> Result<String, String> {
    let unquote = |text: &str| match text.trim() {
        text if text.starts_with('\'') => text.trim_matches('\'').to_owned(),
        text => serde_json::from_str(text).unwrap_or_else(|_| {
            text.split([';', '#']).next().unwrap_or_default().trim_end().to_owned()
        }),
    };
    let settings = text.lines().take_while(|line| !line.starts_with('['));
    let line = |(key, value)| {
        let (key, value) = (unquote(key), unquote(value));
        let value = match key.as_str() {
            "ca" | "ca[]" => Some(certificates::blocks(&value)).filter(|it| !it.is_empty()),
            key if npmrc::is_harmless(key, &value) => Some(value),
            _ => keep(&key, &value),
        };
        Some(format!("{key}={}\n", Value::from(value?)))
    };
    Ok(settings.filter_map(|it| it.split_once('=')).filter_map(line).collect())
}

/// Yarn 1's `key "value"`.
pub(super) fn yarn(text: &str, keep: Keep) -> Result<String, String> {
    let line = |(key, value): (&str, &str)| {
        let key = key.trim_matches('"');
        let value = keep(key, value.trim().trim_matches('"'))?;
        Some(format!("{} {}\n", Value::from(key), Value::from(value)))
    };
    Ok(text.lines().filter_map(|it| it.split_once(' ')).filter_map(line).collect())
}

/// Lines of `key=value`, as Gradle reads and `go env -w` writes. A continued value is left out.
pub(super) fn properties(text: &str, keep: Keep) -> Result<String, String> {
    let line = |(key, value): (&str, &str)| {
        Some(format!("{}={}\n", key.trim(), keep(key.trim(), value.trim())?))
    };
    let whole = text.lines().filter(|line| !line.ends_with('\\'));
    Ok(whole.filter_map(|it| it.split_once('=')).filter_map(line).collect())
}

/// A program, which is kept whole or not at all.
pub(super) fn script(text: &str, keep: Keep) -> Result<String, String> {
    Ok(keep("the text", text).unwrap_or_default())
}

/// Keys are dotted paths. Each value is written as JSON, which is YAML too.
pub(super) fn yaml(text: &str, keep: Keep) -> Result<String, String> {
    let top: Option<Map<String, Value>> = serde_saphyr::from_str(text).map_err(|error| {
        format!("line {} is not valid YAML", error.location().map_or(1, |place| place.line()))
    })?;
    // RubyGems and Bundler misread a key in quotes.
    let is_bare = |key: &str| key.chars().all(|it| it.is_alphanumeric() || "_:/.-".contains(it));
    let entry =
        |(key, value): (&String, _)| Some(format!("{key}: {}\n", yaml_value(value, key, keep)?));
    Ok(top.iter().flatten().filter(|(key, _)| is_bare(key)).filter_map(entry).collect())
}

fn yaml_value(value: &Value, path: &str, keep: Keep) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) => keep(path, text).map(Value::from),
        Value::Bool(_) | Value::Number(_) => keep(path, &value.to_string()).map(|_| value.clone()),
        Value::Array(items) => {
            let kept: Vec<_> = items.iter().filter_map(|it| yaml_value(it, path, keep)).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Object(entries) => {
            let entry = |(key, value): (&String, _)| {
                Some((key.clone(), yaml_value(value, &format!("{path}.{key}"), keep)?))
            };
            // A key that is a URL could hold a login.
            let plain = entries.iter().filter(|(key, _)| !key.contains("//"));
            let kept: Map<_, _> = plain.filter_map(entry).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
    }
}

/// Keys are the dotted names of the elements, and of an attribute after them.
pub(super) fn xml(text: &str, keep: Keep) -> Result<String, String> {
    // The parser recurses, and settings are a few elements deep.
    if text.matches('<').count() > MAX_XML_TAGS {
        return Err(format!("it has more than {MAX_XML_TAGS} tags"));
    }
    let document = roxmltree::Document::parse(text.trim_start())
        .map_err(|error| format!("line {} is not valid XML", error.pos().row))?;
    Ok(xml_element(document.root_element(), "", keep).unwrap_or_default())
}

fn xml_element(element: roxmltree::Node, above: &str, keep: Keep) -> Option<String> {
    let escape = |text: String| {
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
    };
    let name = element.tag_name().name();
    let (path, inner) = (format!("{above}{name}"), format!("{above}{name}."));
    let attribute = |it: roxmltree::Attribute| {
        let value = keep(&format!("{inner}{}", it.name()), it.value())?;
        Some(format!(" {}=\"{}\"", it.name(), escape(value)))
    };
    let attributes: String = element.attributes().filter_map(attribute).collect();
    let content = if element.first_element_child().is_some() {
        let children = element.children().filter(roxmltree::Node::is_element);
        let kept: String = children.filter_map(|it| xml_element(it, &inner, keep)).collect();
        (!kept.is_empty()).then(|| format!("\n{kept}"))
    } else {
        let parts = element.children().filter(roxmltree::Node::is_text).filter_map(|it| it.text());
        keep(&path, parts.collect::<String>().trim()).map(escape)
    };
    let content = content.or_else(|| (!attributes.is_empty()).then(String::new))?;
    Some(format!("<{name}{attributes}>{content}</{name}>\n"))
}

/// Keys are dotted paths, in which a list counts for nothing.
pub(super) fn toml(text: &str, keep: Keep) -> Result<String, String> {
    let table: toml::Table = toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        format!("line {} is not valid TOML", before.filter(|byte| *byte == b'\n').count() + 1)
    })?;
    Ok(toml_entries(&table, "", keep).into_iter().map(|entry| entry + "\n").collect())
}

fn toml_entries(table: &toml::Table, prefix: &str, keep: Keep) -> Vec<String> {
    let entry = |(key, value): (&String, _)| {
        let value = toml_value(value, &format!("{prefix}{key}"), keep)?;
        Some(format!("{} = {value}", Value::from(key.as_str())))
    };
    table.iter().filter_map(entry).collect()
}

/// A JSON string is a TOML string too.
fn toml_value(value: &toml::Value, path: &str, keep: Keep) -> Option<String> {
    let join = |parts: Vec<String>| (!parts.is_empty()).then(|| parts.join(", "));
    match value {
        toml::Value::String(text) => keep(path, text).map(|it| Value::from(it).to_string()),
        toml::Value::Boolean(flag) => keep(path, &flag.to_string()),
        toml::Value::Integer(number) => keep(path, &number.to_string()),
        toml::Value::Array(items) => {
            let kept: Vec<_> = items.iter().filter_map(|it| toml_value(it, path, keep)).collect();
            // A list of words with one missing would be another command line.
            let is_whole = kept.len() == items.len() || items.iter().all(toml::Value::is_table);
            Some(format!("[{}]", join(kept).filter(|_| is_whole)?))
        }
        toml::Value::Table(table) => {
            Some(format!("{{ {} }}", join(toml_entries(table, &format!("{path}."), keep))?))
        }
        _ => None,
    }
}
