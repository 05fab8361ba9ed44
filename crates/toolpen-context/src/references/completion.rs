//! Finishes the reference that is being typed at the end of a message.

use super::{
    Kind, Sources,
    grammar::{self, KEYWORDS, QUOTES},
    limits::MAX_MESSAGE_BYTES,
};
use crate::prose::{MAX_PATH_BYTES, may_start_after};

const MAX_COMPLETIONS: usize = 100;
/// Each completion repeats the message, so a long one gets fewer.
const MAX_TOTAL_BYTES: usize = 4 << 20;

/// Each way to finish the last reference in `text`, as the whole new text.
pub fn complete(text: &str, sources: &impl Sources) -> Vec<String> {
    if text.len() > MAX_MESSAGE_BYTES {
        return Vec::new();
    }
    let signs = text.match_indices('@').map(|(at, _)| text.split_at(at));
    let found = signs
        .filter(|(before, typed)| typed.len() <= MAX_PATH_BYTES && may_start_after(before))
        .find_map(|(before, typed)| {
            Some((before, endings(typed, sources).filter(|it| !it.is_empty())?))
        });
    let Some((before, endings)) = found else { return Vec::new() };
    let most = MAX_COMPLETIONS.min(MAX_TOTAL_BYTES / text.len());
    endings.iter().take(most).map(|ending| format!("{before}{ending}")).collect()
}

/// Gives nothing unless all of `typed` is the beginning of one reference.
fn endings(typed: &str, sources: &impl Sources) -> Option<Vec<String>> {
    for (keyword, kind) in KEYWORDS {
        if let (Kind::File | Kind::Folder, Some(value)) = (kind, typed.strip_prefix(keyword)) {
            return Some(paths(keyword, kind, unquoted(value)?, sources));
        }
    }
    let keywords: Vec<_> = (KEYWORDS.iter())
        .filter(|(keyword, _)| keyword.starts_with(typed))
        .map(|(keyword, _)| (*keyword).to_owned())
        .collect();
    (!keywords.is_empty()).then_some(keywords)
}

/// The quote may be closed already: that is how a completed folder comes back.
fn unquoted(value: &str) -> Option<&str> {
    match value.chars().next().filter(|first| QUOTES.contains(first)) {
        Some(quote) => {
            let inside = value[1..].strip_suffix(quote).unwrap_or(&value[1..]);
            (!inside.contains([quote, '\n'])).then_some(inside)
        }
        None => (!value.contains(char::is_whitespace)).then_some(value),
    }
}

fn paths(keyword: &str, kind: Kind, typed: &str, sources: &impl Sources) -> Vec<String> {
    let (folder, prefix) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let mut names = sources.names(&sources.absolute(folder), prefix);
    names.retain(|found| {
        (found.is_folder || kind == Kind::File)
            && (!found.name.starts_with('.') || !prefix.is_empty())
    });
    names.sort();
    let spellings = names.iter().filter_map(|found| {
        let slash = if found.is_folder { "/" } else { "" };
        // A bare `~` would be read as the home directory.
        let folder = if folder.is_empty() && found.name == "~" { "./" } else { folder };
        spell(keyword, &format!("{folder}{}{slash}", found.name))
    });
    spellings.take(MAX_COMPLETIONS).collect()
}

/// The plainest reference that reads back as `path`, if there is one.
fn spell(keyword: &str, path: &str) -> Option<String> {
    let quoted = QUOTES.iter().map(|quote| format!("{keyword}{quote}{path}{quote}"));
    let mut spellings = [format!("{keyword}{path}")].into_iter().chain(quoted);
    spellings.find(|spelling| {
        let read = grammar::references(spelling).next();
        !path.contains(char::is_control)
            && read.is_some_and(|read| read.target == path && read.fault.is_none())
    })
}
