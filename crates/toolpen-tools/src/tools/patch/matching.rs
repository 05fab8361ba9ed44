//! Finds text in a file, forgiving its layout and never its words. Each pass takes linear time.

use std::ops::Range;

use memchr::memmem::{self, Finder};
pub(super) use toolpen_protocol::tools::patch::Strategy;

use super::folding::{Folding, is_blank};
use crate::files::split_lines;

const ENDINGS: Folding = Folding { blanks: false, typography: false };
pub(super) const BLANKS: Folding = Folding { blanks: true, typography: false };
pub(super) const TYPOGRAPHY: Folding = Folding { blanks: false, typography: true };

type Search = fn(&str, &str, Folding, usize) -> Vec<Range<usize>>;

/// Strictest first. The first that finds anything decides.
const FORGIVING: [(Strategy, Search, Folding); 6] = [
    (Strategy::LineEndings, substrings, ENDINGS),
    (Strategy::LineTrimmed, whole_lines, ENDINGS),
    (Strategy::WhitespaceNormalized, whole_lines, BLANKS),
    (Strategy::WhitespaceNormalized, substrings, BLANKS),
    (Strategy::UnicodeNormalized, substrings, TYPOGRAPHY),
    (Strategy::UnicodeNormalized, whole_lines, TYPOGRAPHY),
];

/// Up to `limit` matches of `wanted`, in order and apart. Each has as many lines as `wanted`.
pub(super) fn find(
    text: &str,
    wanted: &str,
    limit: usize,
) -> Option<(Strategy, Vec<Range<usize>>)> {
    let starts = memmem::find_iter(text.as_bytes(), wanted).take(limit);
    let exact: Vec<_> = starts.map(|start| start..start + wanted.len()).collect();
    if !exact.is_empty() {
        return Some((Strategy::Exact, exact));
    }
    // Without its layout, nothing would be left of a blank text to tell where it belongs.
    let passes = if wanted.trim().is_empty() { &FORGIVING[..1] } else { &FORGIVING[..] };
    passes
        .iter()
        .map(|&(strategy, search, folding)| (strategy, search(text, wanted, folding, limit)))
        .find(|(_, ranges)| !ranges.is_empty())
}

fn substrings(text: &str, wanted: &str, folding: Folding, limit: usize) -> Vec<Range<usize>> {
    let (folded, needle) = (folding.apply(text), folding.apply(wanted).text);
    // Indentation must not match the gap between two words.
    let is_indented = folding.blanks && wanted.starts_with(is_blank);
    memmem::find_iter(folded.text.as_bytes(), &needle)
        .filter_map(|at| Some(folded.original(at)?..folded.original(at + needle.len())?))
        .filter(|range| !is_indented || starts_a_line(text, range.start))
        .take(limit)
        .collect()
}

fn whole_lines(text: &str, wanted: &str, folding: Folding, limit: usize) -> Vec<Range<usize>> {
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
    let finder = Finder::new(&needle);
    let (mut lines, mut searched, mut offset) = (split_lines(text), 0, 0);
    let mut ranges = Vec::new();
    while ranges.len() < limit
        && let Some(gap) = finder.find(&haystack.as_bytes()[searched..])
    {
        let passed = haystack[searched..searched + gap].matches('\n').count();
        let mut advance = |count| {
            let mut ending = 0;
            for line in lines.by_ref().take(count) {
                ending = line.ending.len();
                offset += line.body.len() + ending;
            }
            (offset, ending)
        };
        let ((start, _), (end, ending)) = (advance(passed), advance(height));
        ranges.push(start..if body.is_some() { end } else { end - ending });
        searched += gap + needle.len() - 1;
    }
    ranges
}

pub(super) fn starts_a_line(text: &str, at: usize) -> bool {
    at == 0 || text[..at].ends_with('\n')
}
