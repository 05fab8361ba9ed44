//! Runs a regex over the text of one file after another, whatever its encoding and size.

use std::{
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use grep_matcher::LineTerminator;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink};

use super::pattern::{MAX_LINE_BYTES, Pattern};
use crate::files::{AccessError, HEAD_BYTES, Latin1, Treatment, WalkedFiles, text_of, treatment};

/// A smaller file is read whole, and searched where it lands.
const SMALL_FILE_BYTES: usize = 256 << 10;
/// One read takes all of most source files, and little of a binary one.
const FIRST_READ_BYTES: usize = 3 * HEAD_BYTES;

pub(super) struct Scanner {
    regex: RegexMatcher,
    searcher: Searcher,
    files: WalkedFiles,
    buffer: Vec<u8>,
    small_file_bytes: usize,
}

impl Scanner {
    pub(super) fn new(
        pattern: &Pattern,
        adjust: impl FnOnce(&mut SearcherBuilder) -> &mut SearcherBuilder,
    ) -> Self {
        let mut builder = SearcherBuilder::new();
        builder.line_terminator(LineTerminator::crlf()).bom_sniffing(false);
        Self {
            regex: pattern.regex.clone(),
            searcher: adjust(builder.heap_limit(Some(MAX_LINE_BYTES))).build(),
            files: WalkedFiles::default(),
            buffer: vec![0; FIRST_READ_BYTES],
            small_file_bytes: SMALL_FILE_BYTES.min(pattern.max_line_bytes),
        }
    }

    pub(super) fn search(
        &mut self,
        real_path: &Path,
        sink: impl Sink<Error = io::Error>,
        stop: &dyn Fn() -> bool,
    ) -> Result<(), AccessError> {
        let Self { regex, searcher, files, buffer, small_file_bytes } = self;
        let (file, size) = files.open(real_path)?;
        let mut length = file.read_at(&mut buffer[..FIRST_READ_BYTES], 0)?;
        let treatment = treatment(&buffer[..length.min(HEAD_BYTES)]);
        if treatment == Treatment::Refuse {
            return Ok(());
        }
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        if treatment == Treatment::PassOn && size < *small_file_bytes {
            if length == FIRST_READ_BYTES && length <= size {
                // Asking for one byte more shows that the size is the whole.
                buffer.resize(buffer.len().max(size + 1), 0);
                length += file.read_at(&mut buffer[length..=size], length as u64)?;
            }
            if length == size && memchr::memchr(0, &buffer[..size]).is_none() {
                searcher.set_binary_detection(BinaryDetection::none());
                return Ok(searcher.search_slice(&*regex, &buffer[..size], sink)?);
            }
        }
        if let Some(text) = text_of(Stoppable { source: file, stop }, Latin1::Decode)? {
            searcher.set_binary_detection(BinaryDetection::quit(0));
            searcher.search_reader(&*regex, text, sink)?;
        }
        Ok(())
    }
}

/// A stream that ends early when asked to, so that one huge file cannot outlast the search.
struct Stoppable<'a, R> {
    source: R,
    stop: &'a dyn Fn() -> bool,
}

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.stop)() { Ok(0) } else { self.source.read(buffer) }
    }
}
