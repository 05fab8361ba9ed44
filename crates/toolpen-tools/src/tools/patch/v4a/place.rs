//! Finds the one place, in whole lines, where each hunk of a file belongs.

use std::{borrow::Cow, cell::OnceCell};

use memchr::memmem;

use super::parse::{Hunk, Mark};
use crate::{
    files::Line,
    tools::patch::{
        matching::{BLANKS, Strategy, TYPOGRAPHY},
        nearest::explain_miss,
    },
};

/// Strictest first. The first that finds anything decides.
const STRATEGIES: [Strategy; 4] = [
    Strategy::Exact,
    Strategy::LineTrimmed,
    Strategy::WhitespaceNormalized,
    Strategy::UnicodeNormalized,
];

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The index of the hunk's first line.
    pub start: usize,
    pub strategy: Strategy,
    /// It was placed without a hint that the file lacks.
    pub lacks_hint: bool,
    end: usize,
    /// Where its first hint stands.
    hint: Option<usize>,
}

/// Lines with a break on either side, so that a substring fenced alike can only be whole lines.
struct DelimitedLines {
    text: String,
    breaks: Vec<usize>,
}

impl DelimitedLines {
    fn new<'a>(lines: impl Iterator<Item = &'a str>, strategy: Strategy) -> Self {
        let (mut text, mut breaks) = (String::from("\n"), vec![0]);
        for line in lines {
            text.push_str(&match strategy {
                Strategy::Exact | Strategy::LineEndings => Cow::from(line),
                Strategy::LineTrimmed => line.trim().into(),
                Strategy::WhitespaceNormalized => BLANKS.apply(line.trim()).text.into(),
                Strategy::UnicodeNormalized => TYPOGRAPHY.apply(line.trim()).text.into(),
            });
            breaks.push(text.len());
            text.push('\n');
        }
        Self { text, breaks }
    }

    /// The first line, from the line `from` on, in which `needle` starts.
    fn find(&self, needle: &str, from: usize) -> Option<usize> {
        let offset = *self.breaks.get(from)?;
        let at = offset + memmem::find(&self.text.as_bytes()[offset..], needle.as_bytes())?;
        Some(self.breaks.partition_point(|&it| it <= at) - 1)
    }
}

struct Search<'a> {
    lines: &'a [Line<'a>],
    views: [OnceCell<DelimitedLines>; Strategy::UnicodeNormalized as usize + 1],
}

/// Puts each hunk as early as it can go. If one could also go later, that is an error.
pub(super) fn place_all(text: &str, lines: &[Line], hunks: &[Hunk]) -> Result<Vec<Place>, String> {
    let search = Search { lines, views: Default::default() };
    let mut places = Vec::new();
    let (mut after_context, mut after_changes) = (0, 0);
    for (hunk, number) in hunks.iter().zip(1..) {
        let hints = search.needles(hunk);
        let first = |from| STRATEGIES.iter().find_map(|&it| search.find(hunk, &hints, it, 0, from));
        // Neighbouring hunks may share context.
        let shared = || (after_changes < after_context).then(|| first(after_changes))?;
        let Some(place) = first(after_context).or_else(shared) else {
            return Err(search.explain(text, hunk, number));
        };
        let trailing = hunk.lines.iter().rev().take_while(|(mark, _)| *mark == Mark::Kept).count();
        (after_context, after_changes) = (place.end, place.end - trailing);
        places.push(place);
    }
    let mut limit = lines.len();
    for (at, (hunk, place)) in hunks.iter().zip(&places).enumerate().rev() {
        let hints_from = place.hint.map_or(0, |line| place.start.max(line + 1));
        let other =
            search.find(hunk, &search.needles(hunk), place.strategy, hints_from, place.start + 1);
        match other.filter(|other| other.end <= limit) {
            None => limit = place.start,
            // Context alone changes nothing, wherever it is.
            Some(_) if hunk.lines.iter().all(|(mark, _)| *mark == Mark::Kept) => {}
            Some(other) => {
                let why = if place.lacks_hint { ", and its hint is not in the file" } else { "" };
                return Err(format!(
                    "hunk {} fits at line {} and at line {}{why}; add context lines, an `@@ line above \
                     it` hint or `*** End of File` to single one out",
                    at + 1,
                    place.start + 1,
                    other.start + 1
                ));
            }
        }
    }
    Ok(places)
}

impl Search<'_> {
    fn view(&self, strategy: Strategy) -> &DelimitedLines {
        let build = || DelimitedLines::new(self.lines.iter().map(|line| line.body), strategy);
        self.views[strategy as usize].get_or_init(build)
    }

    /// Each hint as a whole line, or else as part of one. One that is neither is only a remark.
    fn needles(&self, hunk: &Hunk) -> Vec<String> {
        let is_there = |it: &String| self.view(Strategy::LineTrimmed).find(it, 0).is_some();
        let needle =
            |hint: &&str| [format!("\n{hint}\n"), (*hint).into()].into_iter().find(is_there);
        hunk.hints.iter().filter_map(needle).collect()
    }

    /// The first place from the line `from` on, below hints from the line `hints_from` on.
    fn find(
        &self,
        hunk: &Hunk,
        hints: &[String],
        strategy: Strategy,
        hints_from: usize,
        from: usize,
    ) -> Option<Place> {
        let (mut hint, mut below_hints) = (None, hints_from);
        for needle in hints {
            let line = self.view(Strategy::LineTrimmed).find(needle, below_hints)?;
            (hint, below_hints) = (hint.or(Some(line)), line + 1);
        }
        let height = hunk.old().count();
        let last = self.lines.len().checked_sub(height)?;
        let start = if height > 0 {
            // The hinted line may be one of the hunk's own.
            let from = from.max(below_hints.saturating_sub(height));
            let from = if hunk.is_at_end { from.max(last) } else { from };
            self.view(strategy).find(&DelimitedLines::new(hunk.old(), strategy).text, from)?
        } else if hunk.is_at_end || hunk.hints.is_empty() {
            last
        } else if hints.len() < hunk.hints.len() {
            return None;
        } else if below_hints < from {
            return self.find(hunk, hints, strategy, from.saturating_sub(1).max(hint? + 1), from);
        } else {
            below_hints
        };
        let lacks_hint = hints.len() < hunk.hints.len();
        (start >= from).then_some(Place { start, strategy, lacks_hint, end: start + height, hint })
    }

    fn explain(&self, text: &str, hunk: &Hunk, number: usize) -> String {
        let old: Vec<_> = hunk.old().collect();
        if old.is_empty() {
            return format!(
                "hunk {number} only adds lines, and its `@@` hint is not in the file below the \
                 hunk before it; add context lines"
            );
        }
        let anywhere = |&it| self.view(it).find(&DelimitedLines::new(hunk.old(), it).text, 0);
        match STRATEGIES.iter().find_map(anywhere) {
            Some(line) => format!(
                "hunk {number} fits at line {}, but must come below its `@@` hints and the hunk \
                 before it{}; send hunks in the file's order",
                line + 1,
                if hunk.is_at_end { ", at the end of the file" } else { "" }
            ),
            None => explain_miss(&format!("hunk {number}, as whole lines,"), text, &old.join("\n")),
        }
    }
}
