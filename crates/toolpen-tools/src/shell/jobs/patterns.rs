//! Looks for a job's watch patterns in its output, and paces the notices.

use std::time::{Duration, Instant};

use crate::shell::capture::TextSink;

const MAX_PATTERNS: usize = 16;
const MAX_PATTERN_BYTES: usize = 256;
const NOTICE_GAP: Duration = Duration::from_secs(15);

pub(crate) fn check_patterns(patterns: &[String]) -> Result<(), &'static str> {
    let is_usable = |pattern: &String| {
        (1..=MAX_PATTERN_BYTES).contains(&pattern.len()) && !pattern.contains(['\n', '\r'])
    };
    if patterns.len() <= MAX_PATTERNS && patterns.iter().all(is_usable) {
        return Ok(());
    }
    Err("`watch_patterns` takes up to 16 texts, each one line of 1 to 256 bytes")
}

pub(super) struct Match {
    pub pattern: String,
    pub line: String,
}

#[derive(Default)]
pub(super) struct Watcher {
    patterns: Vec<String>,
    /// The end of the unfinished line, since a match may span two reads.
    line: String,
    /// The first match since the last notice.
    pending: Option<Match>,
    last_notice: Option<Instant>,
}

impl Watcher {
    pub(super) fn new(patterns: Vec<String>) -> Self {
        Self { patterns, ..Self::default() }
    }

    pub(super) fn has_matched(&self) -> bool {
        self.pending.is_some() || self.last_notice.is_some()
    }

    /// How long the pending match must still wait, if there is one.
    pub(super) fn delay(&self) -> Option<Duration> {
        let since = self.last_notice.map_or(NOTICE_GAP, |last| last.elapsed());
        self.pending.as_ref().map(|_| NOTICE_GAP.saturating_sub(since))
    }

    pub(super) fn take(&mut self) -> Option<Match> {
        self.pending.take().inspect(|_| self.last_notice = Some(Instant::now()))
    }

    /// The first match that ends after the first `seen` bytes.
    fn search(&self, seen: usize) -> Option<Match> {
        let text = &self.line;
        let found = self.patterns.iter().filter_map(|pattern| {
            let from = text.ceil_char_boundary((seen + 1).saturating_sub(pattern.len()));
            Some((from + text[from..].find(pattern)?, pattern))
        });
        let (at, pattern) = found.min()?;
        let before = &text[text.ceil_char_boundary(at.saturating_sub(MAX_PATTERN_BYTES))..at];
        let after = &text[at..text.floor_char_boundary(at + 2 * MAX_PATTERN_BYTES)];
        let line = [before.rsplit('\n').next()?, after.split('\n').next()?].concat();
        Some(Match { pattern: pattern.clone(), line })
    }
}

impl TextSink for Watcher {
    fn print(&mut self, text: &str) {
        if self.patterns.is_empty() {
            return;
        }
        let seen = self.line.len();
        self.line.push_str(text);
        self.pending = self.pending.take().or_else(|| self.search(seen));
        let line_start = self.line.rfind('\n').map_or(0, |at| at + 1);
        let needed = self.line.len().saturating_sub(MAX_PATTERN_BYTES);
        self.line.drain(..self.line.floor_char_boundary(needed.max(line_start)));
    }

    fn erase_line(&mut self) {
        self.line.clear();
    }
}
