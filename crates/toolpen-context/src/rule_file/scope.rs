//! Reads from a rule's front matter when it applies.
//!
//! This is no YAML parser, because Cursor writes `globs: *.ts,*.tsx`, which is no YAML.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::Kind;

const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub(crate) enum Scope {
    #[default]
    Always,
    Paths(Patterns),
    /// Cursor leaves it to the user or the model to ask for it.
    OnRequest,
}

/// Globs that are relative to the folder which the rule governs.
#[derive(Clone)]
pub(crate) struct Patterns {
    pub(crate) written: Vec<String>,
    included: GlobSet,
    excluded: GlobSet,
}

impl Scope {
    /// The error says what is wrong with the front matter.
    pub(super) fn of(front_matter: &str, kind: Kind) -> Result<Self, String> {
        if front_matter.len() > MAX_FRONT_MATTER_BYTES {
            return Err("its front matter is over 16 KiB; shorten it".to_owned());
        }
        let always = values(front_matter, "alwaysApply").first().map(|it| it.to_lowercase());
        let written = [values(front_matter, "paths"), values(front_matter, "globs")].concat();
        match always.as_deref() {
            Some("true" | "yes") => Ok(Self::Always),
            Some("false" | "no") | None if !written.is_empty() => {
                Patterns::new(written).map(Self::Paths).map_err(|error| error.to_string())
            }
            Some("false" | "no") | None if kind == Kind::Cursor => Ok(Self::OnRequest),
            Some("false" | "no") | None => Ok(Self::Always),
            Some(_) => Err("its `alwaysApply` must be true or false".to_owned()),
        }
    }
}

impl Patterns {
    /// As in `.gitignore`: a bare name matches at any depth, and a folder stands for all in it.
    fn new(written: Vec<String>) -> Result<Self, globset::Error> {
        let (mut included, mut excluded) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for pattern in &written {
            let (set, pattern) = match pattern.strip_prefix('!') {
                Some(rest) => (&mut excluded, rest),
                None => (&mut included, pattern.as_str()),
            };
            let depth = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            let stem = pattern.strip_suffix("/**").unwrap_or(pattern);
            for glob in [format!("{depth}{stem}"), format!("{depth}{stem}/**")] {
                set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
            }
        }
        Ok(Self { included: included.build()?, excluded: excluded.build()?, written })
    }

    pub(crate) fn matches(&self, relative: &Path) -> bool {
        self.included.is_match(relative) && !self.excluded.is_match(relative)
    }
}

/// The front matter without its fences, and the text after it.
pub(super) fn split_front_matter(text: &str) -> Option<(&str, &str)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (_, rest) = text.trim_start().split_once('\n').filter(|(line, _)| is_fence(line))?;
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) {
            return Some((&rest[..length], &rest[length + line.len()..]));
        }
        length += line.len();
    }
    None
}

/// What stands under `key`: one value, several with commas, or a YAML list in either style.
fn values(front_matter: &str, key: &str) -> Vec<String> {
    let mut lines = front_matter.lines();
    let first = lines.find_map(|line| {
        let (name, value) = line.split_once(':')?;
        name.trim_end().eq_ignore_ascii_case(key).then_some(value)
    });
    let Some(first) = first else { return Vec::new() };
    let goes_on = |line: &&str| line.is_empty() || line.starts_with([' ', '\t', '-', '#', ']']);
    let lines = [first].into_iter().chain(lines.take_while(goes_on)).map(|line| {
        let line = line.split(" #").next().unwrap_or_default().trim();
        line.strip_prefix("- ").unwrap_or(line)
    });
    let lines: Vec<_> = lines.filter(|line| !line.starts_with('#')).collect();
    let joined = lines.join(",");
    let all = joined.trim_matches(',');
    let all = all.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(all);
    let mut depth = 0_usize;
    let parts = all.split(|character| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    });
    let parts = parts.map(|part| part.trim().trim_matches(['"', '\'', '“', '”']).trim());
    parts.filter(|part| !matches!(*part, "" | "null" | "~" | "|" | ">")).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::values;

    #[test]
    fn every_way_to_write_a_list_gives_the_same_values() {
        for written in [
            "globs: *.{ts,tsx},src/**",
            "description: a, b\nGlobs: \"*.{ts,tsx}, src/**\" # both\nalwaysApply: false",
            "globs: [\"*.{ts,tsx}\", 'src/**']",
            "globs: [\n  \"*.{ts,tsx}\",\n  \"src/**\",\n]\nother: x",
            "globs:\n  - \"*.{ts,tsx}\"\n# a comment\n\n- src/**\nother:\n  - x",
        ] {
            assert_eq!(values(written, "globs"), ["*.{ts,tsx}", "src/**"], "{written}");
        }
        assert_eq!(values("globs:\nalwaysApply: false", "globs"), [""; 0]);
    }
}
