//! Finds the references in a message.

use std::{iter, ops::RangeInclusive};

use serde::Serialize;

use crate::prose::{is_spaced_letter, is_unspaced, may_start_after, path_ends, plain_end};

pub(super) const QUOTES: [char; 3] = ['"', '\'', '`'];
const PAIRED_QUOTES: [(char, char); 5] =
    [('“', '”'), ('‘', '’'), ('«', '»'), ('「', '」'), ('『', '』')];
pub(super) const KEYWORDS: [(&str, Kind); 6] = [
    ("@file:", Kind::File),
    ("@folder:", Kind::Folder),
    ("@diff", Kind::Diff),
    ("@staged", Kind::Staged),
    ("@git:", Kind::Git),
    ("@url:", Kind::Url),
];

/// What a reference asks for.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// `@file:PATH`, or `@file:PATH:N-M`.
    File,
    /// `@folder:PATH`.
    Folder,
    /// `@diff`.
    Diff,
    /// `@staged`.
    Staged,
    /// `@git:N`.
    Git,
    /// `@url:URL`.
    Url,
}

/// One reference in a message.
#[derive(Debug, Serialize)]
pub struct Reference {
    /// As it was typed, without the punctuation after it.
    pub raw: String,
    /// What it asks for.
    pub kind: Kind,
    /// The value, without its quotes and range.
    pub target: String,
    /// Where `raw` starts, in characters.
    pub start: usize,
    /// Where `raw` ends, in characters.
    pub end: usize,
    /// The first line asked for, counted from 1.
    pub line_start: Option<u64>,
    /// The last line asked for.
    pub line_end: Option<u64>,
    /// What is wrong with the way it is written.
    #[serde(skip)]
    pub(super) fault: Option<&'static str>,
}

impl Reference {
    pub(super) fn lines(&self) -> Option<RangeInclusive<u64>> {
        Some(self.line_start?..=self.line_end?)
    }

    pub(super) fn asks_the_same(&self, other: &Self) -> bool {
        match self.fault.or(other.fault) {
            Some(_) => self.raw == other.raw,
            None => {
                (self.kind, &self.target, self.lines())
                    == (other.kind, &other.target, other.lines())
            }
        }
    }
}

/// Tells whether there is a file or a folder, as the kind asks, of a name.
pub(super) type Exists<'a> = &'a dyn Fn(Kind, &str) -> bool;

/// The references as they read without a look at the disk.
pub(super) fn references(text: &str) -> impl Iterator<Item = Reference> {
    references_among(text, &|_, _| false)
}

/// Where it is unclear how far a name goes, what `exists` decides.
pub(super) fn references_among(text: &str, exists: Exists) -> impl Iterator<Item = Reference> {
    let (mut bytes_done, mut chars_done) = (0, 0);
    iter::from_fn(move || {
        let mut signs = text[bytes_done..].match_indices('@').map(|(at, _)| bytes_done + at);
        let (at, mut reference) =
            signs.find_map(|at| Some((at, reference_at(text, at, exists)?)))?;
        reference.start = chars_done + text[bytes_done..at].chars().count();
        reference.end = reference.start + reference.raw.chars().count();
        (bytes_done, chars_done) = (at + reference.raw.len(), reference.end);
        Some(reference)
    })
}

fn reference_at(text: &str, at: usize, exists: Exists) -> Option<Reference> {
    let (before, here) = text.split_at(at);
    let &(keyword, kind) = KEYWORDS.iter().find(|(keyword, _)| here.starts_with(keyword))?;
    let rest = &here[keyword.len()..];
    let takes_value = keyword.ends_with(':');
    if !may_start_after(before) || (!takes_value && continues_a_name(rest)) {
        return None;
    }
    let value = if takes_value { value(rest, kind, before, exists) } else { Value::default() };
    let lines = value.range.map(parse_range).transpose();
    let is_missing = takes_value && value.target.is_empty();
    Some(Reference {
        raw: here[..keyword.len() + value.length].to_owned(),
        kind,
        target: value.target.to_owned(),
        start: 0,
        end: 0,
        line_start: lines.ok().flatten().map(|(first, _)| first),
        line_end: lines.ok().flatten().map(|(_, last)| last),
        fault: (value.fault.or(lines.err()))
            .or(is_missing.then_some("it names nothing; put the value right after the colon")),
    })
}

/// `@diff-kit/core` and `@staged.example.com` are names of something else.
fn continues_a_name(rest: &str) -> bool {
    let rest = rest.strip_prefix(['-', '/', '.', '@']).unwrap_or(rest);
    rest.trim_start_matches('_').starts_with(is_spaced_letter)
}

#[derive(Default)]
struct Value<'t> {
    /// The bytes that it takes in the message.
    length: usize,
    target: &'t str,
    range: Option<&'t str>,
    fault: Option<&'static str>,
}

fn value<'t>(rest: &'t str, kind: Kind, before: &str, exists: Exists) -> Value<'t> {
    let quotes = rest.chars().next().and_then(|first| Some((first, closing_quote(first)?)));
    let word = rest.split(char::is_whitespace).next().unwrap_or_default();
    if let Some((opening, closing)) = quotes {
        let fault = Some("its quote is not closed on the same line");
        let unclosed = Value { length: word.len(), target: word, range: None, fault };
        return quoted(rest, opening, closing, kind).unwrap_or(unclosed);
    }
    let ends = if matches!(kind, Kind::File | Kind::Folder) { path_ends(word) } else { Vec::new() };
    let mut readings = ends.iter().map(|&end| unquoted(&word[..end], kind));
    let found = readings.find(|value| !value.target.is_empty() && exists(kind, value.target));
    found.unwrap_or_else(|| unquoted(plain_reading(word, kind, before), kind))
}

fn closing_quote(opening: char) -> Option<char> {
    let paired = PAIRED_QUOTES.iter().find(|(it, _)| *it == opening).map(|(_, closing)| *closing);
    paired.or(QUOTES.contains(&opening).then_some(opening))
}

fn plain_reading<'t>(word: &'t str, kind: Kind, before: &str) -> &'t str {
    let starts_another = |at: usize| {
        word[..at].ends_with(|last| ",;&+".contains(last) || is_unspaced(last))
            && KEYWORDS.iter().any(|(keyword, _)| word[at..].starts_with(keyword))
    };
    let is_end = |&(at, next): &(usize, char)| match next {
        '@' => starts_another(at),
        // The whole reference may stand in quotes.
        '\'' => before.ends_with('\''),
        _ => kind == Kind::Git && is_unspaced(next),
    };
    let word = &word[..word.char_indices().find(is_end).map_or(word.len(), |(at, _)| at)];
    let mut end = plain_end(word);
    // A URL's query may hold these. Around the reference, they are Markdown.
    while kind == Kind::Url && word[end..].starts_with(['*', '|']) {
        let after = word[end..].trim_start_matches(['*', '|']);
        let more = plain_end(after);
        if more == 0 || !word[..end].contains('?') {
            break;
        }
        end = word.len() - after.len() + more;
    }
    let word = &word[..end];
    if before.ends_with('_') { word.trim_end_matches(['_', '.', ',']) } else { word }
}

fn unquoted(word: &str, kind: Kind) -> Value<'_> {
    let is_range = |tail: &str| !tail.is_empty() && tail.chars().all(is_of_range);
    let split = word.rsplit_once(':').filter(|(_, tail)| kind == Kind::File && is_range(tail));
    Value {
        length: word.len(),
        target: split.map_or(word, |(path, _)| path),
        range: split.map(|(_, range)| range),
        fault: None,
    }
}

fn quoted(rest: &str, opening: char, closing: char, kind: Kind) -> Option<Value<'_>> {
    let inside = rest.strip_prefix(opening)?;
    let (target, after) = inside.split_at(inside.find([closing, '\n'])?);
    let after = after.strip_prefix(closing)?;
    let range = (after.strip_prefix(':'))
        .and_then(|tail| tail.split(|char| !is_of_range(char)).next())
        .filter(|range| kind == Kind::File && !range.is_empty());
    let length = rest.len() - after.len() + range.map_or(0, |range| range.len() + 1);
    Some(Value { length, target, range, fault: None })
}

fn is_of_range(char: char) -> bool {
    char.is_ascii_digit() || char == '-'
}

fn parse_range(range: &str) -> Result<(u64, u64), &'static str> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    match (first.parse(), last.parse()) {
        (Ok(0), Ok(_)) => Err("lines are counted from 1"),
        (Ok(first), Ok(last)) if first > last => Err("the range ends before it starts"),
        (Ok(first), Ok(last)) => Ok((first, last)),
        _ => Err("the range is not valid; write it as :10 or :10-25"),
    }
}

#[cfg(test)]
mod tests {
    use super::references;

    #[test]
    fn a_value_ends_where_the_sentence_goes_on() {
        for (text, raw, target, lines) in [
            ("(see @file:a.py.)", "@file:a.py", "a.py", None),
            ("(@file:a(1).py:2-3).", "@file:a(1).py:2-3", "a(1).py", Some(2..=3)),
            ("@file:'a b:1':7, ok", "@file:'a b:1':7", "a b:1", Some(7..=7)),
            ("`@file:a.py`,", "@file:a.py", "a.py", None),
            ("@folder:., then", "@folder:.", ".", None),
            ("@folder:../..", "@folder:../..", "../..", None),
            ("@folder:v:1", "@folder:v:1", "v:1", None),
            ("é @diff. Then", "@diff", "", None),
            ("看@diff的结果", "@diff", "", None),
            ("_@diff_", "@diff", "", None),
            ("@git:3を見て", "@git:3", "3", None),
            ("@file:a.py:2を", "@file:a.py:2", "a.py", Some(2..=2)),
            ("**@url:http://a.test/b**", "@url:http://a.test/b", "http://a.test/b", None),
            (
                "@url:http://a.test/?q=*|b。好",
                "@url:http://a.test/?q=*|b",
                "http://a.test/?q=*|b",
                None,
            ),
            (
                "[a](@url:http://a.test/b_(c))",
                "@url:http://a.test/b_(c)",
                "http://a.test/b_(c)",
                None,
            ),
        ] {
            let found: Vec<_> = references(text).collect();
            let [one] = &found[..] else { panic!("{text}: {found:?}") };
            assert_eq!((&*one.raw, &*one.target, one.lines()), (raw, target, lines));
            let span: String = text.chars().take(one.end).skip(one.start).collect();
            assert_eq!(span, raw);
        }
    }

    #[test]
    fn other_uses_of_the_sign_are_not_references() {
        let text = "@diffs @diff-kit/core @staged/x a@diff.test x/@file:a @File:a @property @";
        assert_eq!(references(text).count(), 0);
    }
}
