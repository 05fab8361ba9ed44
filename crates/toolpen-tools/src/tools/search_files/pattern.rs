//! A search's regex, and how much text it may be given at once.
//!
//! A match cannot be interrupted. At worst it takes a step for each byte and each place in the
//! pattern, so a pattern with many places gets shorter lines, and the search can always be stopped.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange, parse::Parser};

use crate::outcome::Failure;

/// As many as the longest pattern without counted repeats has.
const MAX_PLACES: usize = 16 << 10;
/// Some seconds of the slowest engine, which few patterns need.
const MAX_STEPS: usize = 1 << 31;
/// For the automaton, and for each thread's cache of it.
const MAX_MEMORY_BYTES: usize = 32 << 20;
pub(super) const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) struct Pattern {
    pub regex: RegexMatcher,
    pub max_line_bytes: usize,
}

impl Pattern {
    pub(super) fn new(regex: &str) -> Result<Self, Failure> {
        let places = Parser::new().parse(regex).map_or(1, |ast| places(&ast).max(1));
        if places > MAX_PLACES {
            return Err(Failure::new(format!(
                "with its repeats spelled out, the pattern is over the limit of {MAX_PLACES} \
                 characters; use smaller counts, or `+`"
            )));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).crlf(true);
        builder.size_limit(MAX_MEMORY_BYTES).dfa_size_limit(MAX_MEMORY_BYTES);
        let regex = builder.build(regex).map_err(|error| {
            // The lines above the last repeat the whole pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Failure::new(format!(
                "the pattern is not a valid one-line regex; put `\\` before a literal bracket or \
                 `*`, or send target \"files\" for a glob: {cause}"
            ))
        })?;
        Ok(Self { regex, max_line_bytes: MAX_LINE_BYTES.min(MAX_STEPS / places) })
    }
}

/// In how many places of the pattern a match can be at once. The parser bounds the depth.
fn places(ast: &Ast) -> usize {
    let sum = |parts: &[Ast]| parts.iter().map(places).fold(0, usize::saturating_add);
    match ast {
        Ast::Group(group) => places(&group.ast),
        Ast::Concat(concat) => sum(&concat.asts),
        // Plain words share a trie.
        Ast::Alternation(choice) if choice.asts.iter().all(is_word) => {
            choice.asts.iter().map(places).max().unwrap_or(0)
        }
        Ast::Alternation(choice) => sum(&choice.asts),
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let times = match repetition.op.kind {
                RepetitionKind::Range(Exactly(times) | AtLeast(times) | Bounded(_, times)) => times,
                _ => 1,
            };
            places(&repetition.ast).saturating_mul(times.max(1) as usize)
        }
        _ => 1,
    }
}

fn is_word(ast: &Ast) -> bool {
    matches!(ast, Ast::Concat(it) if it.asts.iter().all(|part| matches!(part, Ast::Literal(_))))
}
