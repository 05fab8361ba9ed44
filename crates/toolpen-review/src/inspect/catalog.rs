//! What there is to choose from and to write: the shipped policies, and the format's schema.

use toolpen_policy::internals::{self, SHIPPED};

/// The name and the text of each shipped policy.
pub fn shipped() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHIPPED.into_iter()
}

/// The comment that opens a policy's text, as one line, less an editor's `#:schema` directive.
pub fn description(text: &str) -> String {
    let is_preamble = |line: &&str| line.is_empty() || line.starts_with("#:");
    let lines = text.lines().map(str::trim).skip_while(is_preamble);
    let comment = lines.map_while(|line| line.strip_prefix('#')).flat_map(str::split_whitespace);
    comment.take(60).collect::<Vec<_>>().join(" ")
}

/// The JSON Schema of a policy file, in draft 7, which TOML editors read.
pub fn schema() -> serde_json::Value {
    internals::schema().to_value()
}
