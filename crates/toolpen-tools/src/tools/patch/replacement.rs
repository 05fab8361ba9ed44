//! Fits the new text to the place where the old one matched.
//!
//! A line that the patch keeps is copied from the file. A line that it changes takes the file's
//! line ending and, after a forgiving match, the file's indentation.

use std::{collections::BTreeMap, ops::Range};

use similar::{DiffOp, DiffTag};

use super::{
    folding::is_blank,
    matching::{Strategy, TYPOGRAPHY, starts_a_line},
};
use crate::files::{Line, line_changes, shared_ends, split_lines};

/// A range of the file's text, and what takes its place.
pub(super) type Splice = (Range<usize>, String);

pub(super) struct Replacement<'a> {
    old: Vec<Line<'a>>,
    new: Vec<Line<'a>>,
    changes: Vec<DiffOp>,
    strategy: Strategy,
    /// Whether the patch itself chooses line endings, so that the file's do not apply.
    sets_endings: bool,
}

impl<'a> Replacement<'a> {
    pub(super) fn new(old_text: &'a str, new_text: &'a str, strategy: Strategy) -> Self {
        let old: Vec<_> = split_lines(old_text).collect();
        let new: Vec<_> = split_lines(new_text).collect();
        let is_same_text = old.iter().map(|it| it.body).eq(new.iter().map(|it| it.body));
        let brings_crlf = new_text.contains("\r\n") && !old_text.contains("\r\n");
        let changes = line_changes(&old, &new);
        Self { old, new, changes, strategy, sets_endings: is_same_text || brings_crlf }
    }

    pub(super) fn fit_all(&self, text: &str, ranges: Vec<Range<usize>>) -> Vec<Splice> {
        let ending_at = |at: usize| if text[..at].ends_with('\r') { "\r\n" } else { "\n" };
        let last_ending = text.rfind('\n').map_or("\n", ending_at);
        let mut breaks = memchr::memchr_iter(b'\n', text.as_bytes()).peekable();
        let mut done = 0;
        let fit = |mut range: Range<usize>| {
            // A match that opens with the LF of a CRLF takes the CR with it.
            let (before, rest) = (&text[done..range.start], &text[range.start..]);
            range.start -= usize::from(before.ends_with('\r') && rest.starts_with('\n'));
            done = range.end;
            while breaks.next_if(|&at| at < range.start).is_some() {}
            let ending = breaks.peek().map_or(last_ending, |&at| ending_at(at));
            let fitted = self.fit(&text[range.clone()], starts_a_line(text, range.start), ending);
            (range, fitted)
        };
        ranges.into_iter().map(fit).collect()
    }

    fn fit(&self, matched: &str, starts_a_line: bool, mut ending: &'static str) -> String {
        let mut found: Vec<_> = split_lines(matched).collect();
        let lacks_final_break = found.len() < self.old.len();
        found.resize(self.old.len(), Line::default());
        let first_whole = usize::from(!starts_a_line);
        let mut indents = Indents::default();
        for at in (first_whole..found.len()).rev() {
            indents.learn(self.old[at].body, found[at].body);
        }

        let mut out = String::new();
        for (tag, from, to) in self.changes.iter().map(DiffOp::as_tag_tuple) {
            let mut counterparts = from;
            for at in to {
                let (line, counterpart) = (self.new[at], counterparts.next());
                if let Some(old) = counterpart.filter(|&old| old >= first_whole) {
                    indents.learn(self.old[old].body, found[old].body);
                }
                let own = counterpart.map(|old| found[old]);
                match own {
                    Some(own) if tag == DiffTag::Equal => out.push_str(own.body),
                    _ if at < first_whole => out.push_str(&typeset(self.strategy, line.body, own)),
                    _ => out.push_str(&typeset(self.strategy, &indents.apply(line.body), own)),
                }
                ending = own.map(|it| it.ending).filter(|it| !it.is_empty()).unwrap_or(ending);
                let is_as_given = self.sets_endings || line.ending.is_empty();
                out.push_str(if is_as_given { line.ending } else { ending });
            }
        }
        if lacks_final_break && let Some(open) = out.strip_suffix('\n') {
            out.truncate(open.strip_suffix('\r').unwrap_or(open).len());
        }
        out
    }
}

/// `line`, with the file's own quotes and dashes at the ends that it shares with `own`.
pub(super) fn typeset(strategy: Strategy, line: &str, own: Option<Line>) -> String {
    let own = own.filter(|_| strategy == Strategy::UnicodeNormalized);
    let Some(Line { body, .. }) = own else { return line.to_owned() };
    let plain = TYPOGRAPHY.apply(body);
    let (head, tail) = shared_ends(&plain.text, line);
    match (plain.original(head), plain.original(plain.text.len() - tail)) {
        (Some(start), Some(end)) => {
            [&body[..start], &line[head..line.len() - tail], &body[end..]].concat()
        }
        _ => line.to_owned(),
    }
}

/// How the patch's indentation reads in the file.
#[derive(Default)]
pub(super) struct Indents<'a> {
    known: BTreeMap<&'a str, &'a str>,
    /// One level in the patch and in the file, when one has tabs and the other spaces.
    level: Option<(&'a str, &'a str)>,
}

impl<'a> Indents<'a> {
    pub(super) fn learn(&mut self, in_patch: &'a str, in_file: &'a str) {
        let (Some(from), Some(to)) = (indent_of(in_patch), indent_of(in_file)) else { return };
        self.known.insert(from, to);
        let only = |indent: &str, byte| !indent.is_empty() && indent.bytes().all(|it| it == byte);
        let level = |spaces: &'a str, tabs: &str| {
            (only(spaces, b' ') && only(tabs, b'\t') && spaces.len().is_multiple_of(tabs.len()))
                .then(|| &spaces[..spaces.len() / tabs.len()])
        };
        let to_tabs = level(from, to).map(|spaces| (spaces, "\t"));
        self.level = self.level.or(to_tabs).or(level(to, from).map(|spaces| ("\t", spaces)));
    }

    pub(super) fn apply(&self, line: &str) -> String {
        let Some(indent) = indent_of(line) else { return line.to_owned() };
        let convert = |part: &str| match self.level {
            Some((from, to)) => part.replace(from, to),
            None => part.to_owned(),
        };
        let outer = self.known.range(..=indent).rev().find(|(from, _)| indent.starts_with(*from));
        let inner = || self.known.range(indent..).next().filter(|(it, _)| it.starts_with(indent));
        let fitted = if let Some((from, to)) = outer {
            [*to, &convert(&indent[from.len()..])].concat()
        } else if let Some((from, to)) = inner() {
            to[..to.len().saturating_sub(convert(&from[indent.len()..]).len())].to_owned()
        } else {
            indent.to_owned()
        };
        fitted + &line[indent.len()..]
    }
}

/// `None` for a blank line, whose indentation means nothing.
fn indent_of(line: &str) -> Option<&str> {
    line.find(|char| !is_blank(char)).map(|end| &line[..end])
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{
        super::matching::{Choice, find},
        Replacement, Strategy, TYPOGRAPHY,
    };

    fn words(text: &str) -> String {
        TYPOGRAPHY.apply(text).text.split_whitespace().collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn only_layout_is_forgiven_or_adapted(
            text in "([ab\t —’]|\r?\n){0,30}",
            old in "([ab\t '-]|\r?\n){1,4}",
            new in "([abc\t '-]|\r?\n){0,8}",
        ) {
            let all = Choice { limit: usize::MAX, apart: true };
            let Some((strategy, ranges)) = find(&text, &old, all) else { return Ok(()) };
            let mut done = 0;
            for (range, fitted) in Replacement::new(&old, &new, strategy).fit_all(&text, ranges) {
                prop_assert!(done <= range.start);
                done = range.end;
                prop_assert_eq!(words(&text[range]), words(&old));
                prop_assert_eq!(words(&fitted), words(&new));
                if strategy == Strategy::Exact && ![&text, &old, &new].iter().any(|it| it.contains('\r')) {
                    prop_assert_eq!(&fitted, &new);
                }
            }
        }
    }
}
