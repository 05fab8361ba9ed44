//! Finds text in a file, forgiving its layout and never its words. Each pass takes linear time.

use std::ops::Range;

pub(super) use toolpen_protocol::tools::patch::Strategy;

use super::{
    folding::{Folding, is_blank},
    occurrences::occurrences,
};
use crate::files::split_lines;

const ENDINGS: Folding = Folding { blanks: false, typography: false };
pub(super) const BLANKS: Folding = Folding { blanks: true, typography: false };
pub(super) const TYPOGRAPHY: Folding = Folding { blanks: false, typography: true };

type Search = fn(&str, &str, Folding, Choice) -> Vec<Range<usize>>;

/// Strictest first. The first that finds anything decides.
const FORGIVING: [(Strategy, Search, Folding); 6] = [
    (Strategy::LineEndings, substrings, ENDINGS),
    (Strategy::LineTrimmed, whole_lines, ENDINGS),
    (Strategy::WhitespaceNormalized, whole_lines, BLANKS),
    (Strategy::WhitespaceNormalized, substrings, BLANKS),
    (Strategy::UnicodeNormalized, substrings, TYPOGRAPHY),
    (Strategy::UnicodeNormalized, whole_lines, TYPOGRAPHY),
];

/// Which of the matches are wanted.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub limit: usize,
    /// Leave out each that overlaps the one before it.
    pub apart: bool,
}

impl Choice {
    fn of(self, matches: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
        let mut end = 0;
        let is_wanted = |range: &Range<usize>| {
            let is_wanted = !self.apart || range.start >= end;
            end = if is_wanted { range.end } else { end };
            is_wanted
        };
        matches.filter(is_wanted).take(self.limit).collect()
    }
}

/// The matches of `wanted`, in order. Each has as many lines as `wanted`.
pub(super) fn find(
    text: &str,
    wanted: &str,
    choice: Choice,
) -> Option<(Strategy, Vec<Range<usize>>)> {
    let exact = choice.of(occurrences(text, wanted).map(|start| start..start + wanted.len()));
    if !exact.is_empty() {
        return Some((Strategy::Exact, exact));
    }
    // Without its layout, nothing would be left of a blank text to tell where it belongs.
    let passes = if wanted.trim().is_empty() { &FORGIVING[..1] } else { &FORGIVING[..] };
    passes
        .iter()
        .map(|&(strategy, search, folding)| (strategy, search(text, wanted, folding, choice)))
        .find(|(_, ranges)| !ranges.is_empty())
}

fn substrings(text: &str, wanted: &str, folding: Folding, choice: Choice) -> Vec<Range<usize>> {
    let (folded, needle) = (folding.apply(text), folding.apply(wanted).text);
    // Indentation must not match the gap between two words.
    let is_indented = folding.blanks && wanted.starts_with(is_blank);
    let matches = occurrences(&folded.text, &needle)
        .filter_map(|at| Some(folded.original(at)?..folded.original(at + needle.len())?))
        .filter(|range| !is_indented || starts_a_line(text, range.start));
    choice.of(matches)
}

fn whole_lines(text: &str, wanted: &str, folding: Folding, choice: Choice) -> Vec<Range<usize>> {
    let body = wanted.strip_suffix('\n');
    let height = split_lines(body.unwrap_or(wanted)).count();
    // With a break on either side of each line, a substring can only be whole lines.
    let fenced = |text: &str| {
        let mut fenced = String::from("\n");
        for line in split_lines(&folding.apply(text).text) {
            fenced.extend([line.body.trim(), "\n"]);
        }
        fenced
    };
    let haystack = fenced(text.strip_suffix('\n').unwrap_or(text));
    let needle = fenced(body.unwrap_or(wanted));
    let (mut starts, mut ends) = (line_ends(text), line_ends(text));
    let (mut searched, mut lines_above) = (0, 0);
    choice.of(occurrences(&haystack, &needle).map(|at| {
        lines_above += haystack[searched..at].matches('\n').count();
        searched = at;
        let ((start, _), (end, ending)) = (starts(lines_above), ends(lines_above + height));
        start..if body.is_some() { end } else { end - ending }
    }))
}

/// Asked in rising order, tells where so many lines end, and the length of the last one's ending.
fn line_ends(text: &str) -> impl FnMut(usize) -> (usize, usize) {
    let (mut lines, mut passed, mut offset, mut ending) = (split_lines(text), 0, 0, 0);
    move |count| {
        for line in lines.by_ref().take(count - passed) {
            ending = line.ending.len();
            offset += line.body.len() + ending;
        }
        passed = count;
        (offset, ending)
    }
}

pub(super) fn starts_a_line(text: &str, at: usize) -> bool {
    at == 0 || text[..at].ends_with('\n')
}
