//! The `lint` key of a write's result: whether JSON, YAML or TOML still parses.

use std::path::Path;

use serde::de::IgnoredAny;
use serde_saphyr::NonFiniteFloatPolicy;
use toolpen_protocol::tools::Lint;

use super::Document;
use crate::call::Call;

const MAX_BYTES: usize = 1 << 20;
/// How the parsers word a stop at one of their own limits, which says nothing of the syntax.
const LIMIT_WORDS: [&str; 4] = ["budget", "recursion", "recurse", "limit exceeded"];

type Parser = fn(&str) -> Result<(), String>;

/// Checks the bytes that were written at `path`, and warns if this write broke them.
pub(crate) fn lint(call: &Call, path: &Path, before: Option<&str>, after: &[u8]) -> Lint {
    let skipped = |message| Lint::Skipped { message };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let (format, parse): (_, Parser) = match extension.to_str() {
        Some("json") => ("JSON", json),
        Some("yaml" | "yml") => ("YAML", yaml),
        Some("toml") => ("TOML", toml),
        _ => return skipped("only JSON, YAML and TOML are checked"),
    };
    if after.len() > MAX_BYTES {
        return skipped("a file over 1 MiB is not checked");
    }
    let Some(after) = Document::decode(after.to_vec()) else {
        return skipped("the content is not text");
    };
    let Err(cause) = parse(after.text()) else { return Lint::Ok { output: "" } };
    if LIMIT_WORDS.iter().any(|word| cause.contains(word)) {
        return skipped("the file is too deeply nested or aliased to check");
    }
    let before = before.filter(|text| !text.trim().is_empty() && text.len() <= MAX_BYTES);
    if before.is_some_and(|text| parse(text).is_err()) {
        return skipped("the file did not parse before this edit either");
    }
    let output = format!("{cause:.500}");
    call.warn(format!("{path:?} was written, but is not valid {format}: {output}."));
    Lint::Error { output }
}

fn json(text: &str) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| error.to_string())
}

fn yaml(text: &str) -> Result<(), String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
    };
    let documents: Result<Vec<IgnoredAny>, _> =
        serde_saphyr::from_multiple_with_options(text, options);
    documents.map(drop).map_err(|error| error.to_string())
}

fn toml(text: &str) -> Result<(), String> {
    toml::from_str::<IgnoredAny>(text).map(drop).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
        format!("{} at line {line}", error.message())
    })
}
