//! Finds the `@path` imports of a rule file, and the files that they name.

use std::path::{Component, Path, PathBuf};

use super::names::MAX_FILES;
use crate::prose::{MAX_PATH_BYTES, may_start_after, path_ends, plain_end};

/// More than a file can import, since most may be mentions of people or packages.
const MAX_WORDS: usize = 5 * MAX_FILES;

/// The word after each `@` that is outside code and comments. `\ ` is a space within a word.
pub(super) fn words(text: &str) -> Vec<String> {
    let (mut found, mut fence, mut in_comment) = (Vec::new(), None, false);
    for line in text.lines() {
        let start = line.trim_start();
        let run = |mark| &start[..start.len() - start.trim_start_matches(mark).len()];
        if let Some(opening) = fence {
            fence = fence.filter(|_| !start.starts_with(opening));
        } else if in_comment || start.starts_with("<!--") {
            in_comment = !line.contains("-->");
        } else if let Some(opening) = [run('`'), run('~')].into_iter().find(|run| run.len() > 2) {
            fence = Some(opening).filter(|opening| !start[opening.len()..].contains(opening));
        } else {
            let room = MAX_WORDS - found.len();
            found.extend(outside_code_spans(line).flat_map(words_in).take(room));
        }
    }
    found
}

fn outside_code_spans(line: &str) -> impl Iterator<Item = &str> {
    let (mut rest, mut is_done) = (line, false);
    std::iter::from_fn(move || {
        let Some(start) = rest.find('`') else {
            return (!std::mem::replace(&mut is_done, true)).then_some(rest);
        };
        let (before, span) = rest.split_at(start);
        let (ticks, inside) = span.split_at(span.len() - span.trim_start_matches('`').len());
        rest = inside.split_once(ticks).map_or(inside, |(_, after)| after);
        Some(before)
    })
}

fn words_in(prose: &str) -> impl Iterator<Item = String> {
    let signs = prose.match_indices('@').filter(|(at, _)| may_start_after(&prose[..*at]));
    signs.map(|(at, _)| {
        let rest = &prose[at + 1..];
        let rest = rest[..rest.floor_char_boundary(MAX_PATH_BYTES)].replace("\\ ", "\0");
        let mut parts = rest.split(|it: char| it.is_whitespace() || it == '#');
        parts.next().unwrap_or_default().replace('\0', " ")
    })
}

/// What an import's word turns out to be.
pub(super) enum Target {
    /// It is in the project by its name, and need not exist.
    Inside(PathBuf),
    Outside(PathBuf),
    /// Perhaps a person or a package. If a file appears at this path, it is an import after all.
    Mention(Option<PathBuf>),
}

/// Nothing outside `root` is looked at.
pub(super) fn target(word: &str, base: &Path, root: &Path) -> Target {
    let inside = |name: &str| {
        let path = normal(&base.join(name));
        (!name.starts_with('~') && path.starts_with(root)).then_some(path)
    };
    let mut readings = path_ends(word).into_iter().filter_map(|end| inside(&word[..end]));
    if let Some(path) = readings.find(|path| path.is_file()) {
        return Target::Inside(path);
    }
    let name = word[..plain_end(word)].trim_end_matches('_');
    let is_document =
        [".md", ".mdc", ".txt"].iter().any(|end| name.to_ascii_lowercase().ends_with(end));
    let is_meant = is_document || ["./", "../", "~/"].iter().any(|start| name.starts_with(start));
    match inside(name) {
        Some(path) if is_meant && !path.is_dir() => Target::Inside(path),
        None if is_meant && name.starts_with('~') => Target::Outside(name.into()),
        None if is_meant => Target::Outside(normal(&base.join(name))),
        path => Target::Mention(path.filter(|path| !path.is_dir())),
    }
}

fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
        plain
    })
}
