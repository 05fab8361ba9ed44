//! A file's matching lines: counted, or put on a page.

use std::{collections::VecDeque, io, path::Path};

use grep_matcher::Matcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};
use toolpen_protocol::tools::search_files::Row;

use super::{
    pattern::Pattern,
    scanner::Scanner,
    walk::{Found, Walk},
};
use crate::files::{AccessError, decode_line};

const MAX_CONTENT_CHARS: usize = 500;
/// Characters shown ahead of a match that lies too deep in its line to be seen from the start.
const LEAD_CHARS: usize = 100;
/// What a row's keys and punctuation add to the result.
const ROW_OVERHEAD: usize = 40;
const CUT_MARK: &str = "...";

/// A visitor that counts a file's matching lines, up to `enough`.
pub(super) fn counter(
    pattern: &Pattern,
    walk: &Walk,
    enough: usize,
) -> impl FnMut(&Path) -> Result<Option<usize>, AccessError> + Send {
    let mut scanner =
        Scanner::new(pattern, |it| it.line_number(false).heap_limit(Some(pattern.max_line_bytes)));
    move |path| {
        let mut tally = MatchCounter { count: 0, enough };
        scanner.search(path, &mut tally, &|| walk.should_stop())?;
        Ok((tally.count > 0).then_some(tally.count))
    }
}

/// The line without its ending, cut to the cap around its first match.
fn excerpt(pattern: &Pattern, line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let text = decode_line(line.strip_suffix(b"\r").unwrap_or(line));
    if text.chars().nth(MAX_CONTENT_CHARS).is_none() {
        return text;
    }
    let found = pattern.regex.find(text.as_bytes()).ok().flatten().map_or(0, |it| it.start());
    let lead = text[..text.floor_char_boundary(found)].char_indices().rev().nth(LEAD_CHARS);
    let start = lead.map_or(0, |(at, _)| at);
    let mut excerpt = String::from(if start > 0 { CUT_MARK } else { "" });
    let mut rest = text[start..].chars();
    excerpt.extend(rest.by_ref().take(MAX_CONTENT_CHARS - excerpt.len() - CUT_MARK.len()));
    excerpt + if rest.next().is_some() { CUT_MARK } else { "" }
}

/// Counts matching lines, up to `enough`. Unlike the stock sinks, it needs no line numbers.
struct MatchCounter {
    count: usize,
    enough: usize,
}

impl Sink for MatchCounter {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        Ok(self.count < self.enough)
    }
}

/// One page of matching lines. Context lines count towards its size, but not towards its limit.
pub(super) struct Page {
    rows: Vec<Row>,
    /// Matches before this page, and before the next one at the latest.
    first: usize,
    end: usize,
    /// Matches passed or shown so far.
    seen: usize,
    context: usize,
    room: usize,
    /// Kept from file to file, with all that its regex has worked out.
    scanner: Option<Scanner>,
}

impl Page {
    pub(super) fn new(offset: usize, limit: usize, context: usize, max_chars: usize) -> Self {
        let end = offset.saturating_add(limit);
        Self {
            rows: Vec::new(),
            first: offset,
            end,
            seen: 0,
            context,
            room: max_chars.max(1),
            scanner: None,
        }
    }

    /// Takes what belongs on the page from the next file, which is read only if anything does.
    pub(super) fn add(
        &mut self,
        pattern: &Pattern,
        file: &Found<usize>,
        spell: impl Fn() -> String,
        stop: &dyn Fn() -> bool,
    ) {
        if self.is_full() {
            return;
        }
        let after = self.seen + file.value;
        if after > self.first {
            let mut scanner = self.scanner.take().unwrap_or_else(|| {
                Scanner::new(pattern, |it| {
                    it.before_context(self.context).after_context(self.context)
                })
            });
            let sink =
                Rows { page: self, pattern, path: spell(), ahead: VecDeque::new(), last: None };
            // A file that has gone since it was counted has no lines to show.
            let _ = scanner.search(&file.path, sink, stop);
            self.scanner = Some(scanner);
        }
        if !self.is_full() {
            self.seen = after;
        }
    }

    fn is_full(&self) -> bool {
        self.seen >= self.end || self.room == 0
    }

    fn push(&mut self, row: Row) {
        let size = row.path.len() + row.content.chars().count() + ROW_OVERHEAD;
        self.room = self.room.saturating_sub(size);
        self.rows.push(row);
    }

    pub(super) fn next_offset(&self) -> usize {
        self.seen
    }

    pub(super) fn into_rows(self) -> Vec<Row> {
        self.rows
    }
}

/// Puts one file's lines on a page.
struct Rows<'a> {
    page: &'a mut Page,
    pattern: &'a Pattern,
    path: String,
    /// Context that is shown only if the match after it is.
    ahead: VecDeque<Row>,
    /// The line of the last match shown.
    last: Option<u64>,
}

impl Rows<'_> {
    fn row(&self, line: Option<u64>, bytes: &[u8], context: bool) -> Row {
        let content = excerpt(self.pattern, bytes);
        Row { path: self.path.clone(), line: line.unwrap_or(0), content, context }
    }
}

impl Sink for Rows<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        if self.page.is_full() {
            return Ok(false);
        }
        self.page.seen += 1;
        let ahead = std::mem::take(&mut self.ahead);
        if self.page.seen > self.page.first {
            let row = self.row(found.line_number(), found.bytes(), false);
            self.last = Some(row.line);
            ahead.into_iter().chain([row]).for_each(|row| self.page.push(row));
        }
        Ok(!self.page.is_full() || self.page.context > 0)
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        let row = self.row(near.line_number(), near.bytes(), true);
        if self.last.is_some_and(|last| row.line <= last + self.page.context as u64) {
            self.page.push(row);
        } else {
            self.ahead.push_back(row);
            if self.ahead.len() > self.page.context {
                self.ahead.pop_front();
            }
        }
        Ok(true)
    }
}
