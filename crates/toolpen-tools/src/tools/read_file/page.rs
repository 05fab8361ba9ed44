//! Cuts one page out of a stream and counts all its lines, in memory that the page alone bounds.

use std::{
    borrow::Cow,
    fmt::Write,
    io::{self, BufRead, BufReader, Read},
};

use memchr::{memchr, memchr_iter};

use crate::files::decode_line;

const BUFFER_BYTES: usize = 32 << 10;
const CUT_MARK: &str = "... [truncated]";

pub(super) struct Request {
    /// Counted from 1.
    pub first: usize,
    pub max_lines: usize,
    pub max_line_chars: usize,
    pub max_chars: usize,
}

#[derive(Default)]
pub(super) struct Page {
    pub content: String,
    pub shown: usize,
    pub total_lines: usize,
    /// Whether `max_chars` ended the page.
    pub is_full: bool,
    pub first_cut_line: Option<usize>,
}

pub(super) fn read(
    source: impl Read,
    request: &Request,
    is_cancelled: impl Fn() -> bool,
) -> io::Result<Page> {
    let mut lines = Lines { source: BufReader::with_capacity(BUFFER_BYTES, source), is_cancelled };
    let mut page = Page { total_lines: lines.skip(request.first - 1)?, ..Page::default() };
    let (mut chars, mut counted) = (0, 0);
    // Enough for one character more than is shown, however wide they are.
    let kept_bytes = request.max_line_chars.saturating_add(1).saturating_mul(4);
    let mut line = Vec::new();
    while page.shown < request.max_lines && lines.next(&mut line, kept_bytes)? {
        page.total_lines += 1;
        let text = str::from_utf8(&line).map_or_else(|_| decode_line(&line).into(), Cow::from);
        let is_long = text.len() > request.max_line_chars;
        let cut = is_long.then(|| text.char_indices().nth(request.max_line_chars)).flatten();
        let cut = cut.map(|(at, _)| at).filter(|at| &text[*at..] != "\r");
        let (separator, start) = (if page.shown == 0 { "" } else { "\n" }, page.content.len());
        let _ = write!(page.content, "{separator}{}|", page.total_lines);
        page.content.extend(cut.map_or([&*text, ""], |at| [&text[..at], CUT_MARK]));
        // Text has no more characters than bytes, so a short page needs no counting.
        if page.content.len() > request.max_chars {
            chars += page.content[counted..].chars().count();
            counted = page.content.len();
        }
        if chars > request.max_chars && page.shown > 0 {
            page.content.truncate(start);
            page.is_full = true;
            break;
        }
        page.first_cut_line = page.first_cut_line.or(cut.map(|_| page.total_lines));
        page.shown += 1;
    }
    page.total_lines += lines.skip(usize::MAX)?;
    Ok(page)
}

struct Lines<R, F> {
    source: BufReader<R>,
    is_cancelled: F,
}

impl<R: Read, F: Fn() -> bool> Lines<R, F> {
    fn buffer(&mut self) -> io::Result<&[u8]> {
        if (self.is_cancelled)() {
            return Err(io::Error::other("the call was cancelled"));
        }
        self.source.fill_buf()
    }

    /// Passes over up to `wanted` lines, and says how many there were.
    fn skip(&mut self, wanted: usize) -> io::Result<usize> {
        let (mut skipped, mut is_in_line) = (0, false);
        while skipped < wanted {
            let buffer = self.buffer()?;
            let Some(&last) = buffer.last() else { return Ok(skipped + usize::from(is_in_line)) };
            let breaks = memchr_iter(b'\n', buffer).count().min(wanted - skipped);
            skipped += breaks;
            is_in_line = last != b'\n';
            let stop = (skipped == wanted).then(|| memchr_iter(b'\n', buffer).nth(breaks - 1));
            let used = stop.flatten().map_or(buffer.len(), |at| at + 1);
            self.source.consume(used);
        }
        Ok(skipped)
    }

    /// Leaves in `line` the first `limit` bytes of the next one, without its `\n`, if there is one.
    fn next(&mut self, line: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        line.clear();
        let mut has_begun = false;
        loop {
            let buffer = self.buffer()?;
            if buffer.is_empty() {
                return Ok(has_begun);
            }
            has_begun = true;
            let end = memchr(b'\n', buffer);
            let length = end.unwrap_or(buffer.len());
            line.extend(&buffer[..length.min(limit - line.len())]);
            self.source.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pages_put_together_give_the_whole(
            text in "[aé\r\n]{0,60}",
            seam in 0..120usize,
            max_lines in 1..6usize,
            max_chars in 1..40usize,
        ) {
            let (head, tail) = text.as_bytes().split_at(seam.min(text.len()));
            let numbered = |(line, number)| format!("{number}|{line}");
            let whole: Vec<_> = text.split_terminator('\n').zip(1..).map(numbered).collect();
            let (mut first, mut pages) = (1, Vec::new());
            while first <= whole.len() {
                let request = Request { first, max_lines, max_line_chars: 100, max_chars };
                let page = read(head.chain(tail), &request, || false).unwrap();
                prop_assert_eq!(page.total_lines, whole.len());
                prop_assert!(page.shown > 0);
                first += page.shown;
                pages.push(page.content);
            }
            prop_assert_eq!(pages.join("\n"), whole.join("\n"));
        }
    }
}
