//! Runs a regex over the text of one file after another, whatever its encoding and size.

use std::{
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use grep_matcher::LineTerminator;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink};

use crate::files::{AccessError, WalkedFiles, is_plain_utf8, sniff, transcode};

const MAX_LINE_BYTES: usize = 64 << 20;
/// A smaller file is read with one system call, and searched where it lands.
const SMALL_FILE_BYTES: usize = 256 << 10;

pub(super) struct Scanner {
    regex: RegexMatcher,
    searcher: Searcher,
    files: WalkedFiles,
    buffer: Vec<u8>,
}

impl Scanner {
    pub(super) fn new(
        regex: RegexMatcher,
        adjust: impl FnOnce(&mut SearcherBuilder) -> &mut SearcherBuilder,
    ) -> Self {
        let searcher = adjust(&mut SearcherBuilder::new())
            .line_terminator(LineTerminator::crlf())
            .bom_sniffing(false)
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        Self { regex, searcher, files: WalkedFiles::default(), buffer: Vec::new() }
    }

    pub(super) fn search(
        &mut self,
        real_path: &Path,
        sink: impl Sink<Error = io::Error>,
        stop: &dyn Fn() -> bool,
    ) -> Result<(), AccessError> {
        let Self { regex, searcher, files, buffer } = self;
        let (file, size) = files.open(real_path)?;
        if let Ok(size @ ..SMALL_FILE_BYTES) = usize::try_from(size) {
            // Asking for one byte more shows that the size is the whole.
            buffer.resize(buffer.len().max(size + 1), 0);
            if file.read_at(&mut buffer[..=size], 0)? == size && is_plain_utf8(&buffer[..size]) {
                searcher.set_binary_detection(BinaryDetection::none());
                return Ok(searcher.search_slice(&*regex, &buffer[..size], sink)?);
            }
        }
        if let Some((encoding, stored)) = sniff(Stoppable { source: file, stop })? {
            searcher.set_binary_detection(BinaryDetection::quit(0));
            searcher.search_reader(&*regex, transcode(encoding, stored), sink)?;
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
