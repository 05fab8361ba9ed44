//! Turns a program's output into plain text as it streams: no escape sequences, only the last
//! frame of a line that is redrawn, and no more than a cap.

use encoding_rs::{Decoder, UTF_8};

use super::{
    escapes::Escape,
    excerpt::{Cap, Excerpt, HeadAndTail},
};

/// Takes cleaned text.
pub(super) trait TextSink {
    fn print(&mut self, text: &str);
    /// Takes back all that was printed since the last newline.
    fn erase_line(&mut self);
}

/// A sink that keeps the two ends of its text.
pub(super) struct Lines {
    line: HeadAndTail,
    finished: HeadAndTail,
}

impl Lines {
    pub(super) fn new(cap: Cap) -> Self {
        Self { line: HeadAndTail::new(cap), finished: HeadAndTail::new(cap) }
    }

    /// Leaves the sink empty.
    pub(super) fn take(&mut self) -> Excerpt {
        self.finished.append(&mut self.line);
        self.finished.take().finish()
    }
}

impl TextSink for Lines {
    fn print(&mut self, text: &str) {
        let (whole_lines, rest) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
        if !whole_lines.is_empty() {
            self.finished.append(&mut self.line);
            self.finished.push(whole_lines);
        }
        self.line.push(rest);
    }

    fn erase_line(&mut self) {
        self.line.clear();
    }
}

/// What it prints does not depend on how the output was cut into pieces.
pub(super) struct Cleaner {
    decoder: Decoder,
    escape: Option<Escape>,
    /// After a carriage return, more text replaces the line, while a newline keeps it.
    returned: bool,
}

impl Cleaner {
    pub(super) fn new() -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), escape: None, returned: false }
    }

    pub(super) fn push(&mut self, bytes: &[u8], sink: &mut impl TextSink) {
        self.decode(bytes, false, sink);
    }

    /// Prints what is left of an unfinished character, and starts afresh.
    pub(super) fn finish(&mut self, sink: &mut impl TextSink) {
        self.decode(&[], true, sink);
        *self = Self::new();
    }

    fn decode(&mut self, bytes: &[u8], last: bool, sink: &mut impl TextSink) {
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        // With that much room, the decoder takes all of the input.
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        self.clean(&text, sink);
    }

    fn clean(&mut self, mut text: &str, sink: &mut impl TextSink) {
        loop {
            match self.escape.take().map(|escape| escape.skip(text)) {
                Some(Ok(after)) => text = after,
                Some(Err(unfinished)) => return self.escape = Some(unfinished),
                None => {}
            }
            let Some(at) = memchr::memchr2(b'\x1b', b'\r', text.as_bytes()) else {
                return self.write(text, sink);
            };
            self.write(&text[..at], sink);
            if text[at..].starts_with('\r') {
                self.returned = true;
            } else {
                self.escape = Some(Escape::Opened);
            }
            text = &text[at + 1..];
        }
    }

    fn write(&mut self, text: &str, sink: &mut impl TextSink) {
        if text.is_empty() {
            return;
        }
        if std::mem::take(&mut self.returned) && !text.starts_with('\n') {
            sink.erase_line();
        }
        sink.print(text);
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn clean_in_pieces(bytes: &[u8], piece: usize, cap: Cap) -> Excerpt {
    let (mut cleaner, mut lines) = (Cleaner::new(), Lines::new(cap));
    bytes.chunks(piece).for_each(|chunk| cleaner.push(chunk, &mut lines));
    cleaner.finish(&mut lines);
    lines.take()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    #[test]
    fn output_is_cleaned_wherever_it_is_cut() {
        let cases: [(&[u8], &str); 9] = [
            (b"\x1b[1;31mred\x1b(B\x1b[m", "red"),
            (b"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07", "link"),
            (b"\x1b]never closed\nnext", "\nnext"),
            (b"a\x1b\nb\x1b\xc3\xa9", "a\nb\u{e9}"),
            (b"keep\n10%\r\x1b[K99%\ndone", "keep\n99%\ndone"),
            (b"a\r\nb\r\r\nc\r", "a\nb\nc"),
            (b"caf\xe9!", "caf\u{fffd}!"),
            (b"cut \xe2\x82", "cut \u{fffd}"),
            ("é€😀".as_bytes(), "é€😀"),
        ];
        for (bytes, expected) in cases {
            for piece in 1..=bytes.len() {
                assert_eq!(clean_in_pieces(bytes, piece, Cap::Chars(100)).text, expected);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn an_excerpt_is_the_two_ends_of_the_whole(
            runs in prop::collection::vec((select(&["a", "é", "€", "😀", "\n"][..]), 0..700usize), 0..8),
            piece in 1..3000usize,
            cap_chars: bool,
        ) {
            let whole: String = runs.iter().map(|(text, times)| text.repeat(*times)).collect();
            let size = |text: &str| if cap_chars { text.chars().count() } else { text.len() };
            let cap = if cap_chars { Cap::Chars(100) } else { Cap::Bytes(100) };
            let excerpt = clean_in_pieces(whole.as_bytes(), piece, cap);
            prop_assert_eq!(excerpt.total, size(&whole));
            if let Some((head, rest)) = excerpt.text.split_once("\n\n... [") {
                let (_, tail) = rest.split_once("] ...\n\n").unwrap();
                prop_assert!(whole.starts_with(head) && whole.ends_with(tail));
                prop_assert_eq!(size(head) + excerpt.omitted + size(tail), excerpt.total);
                let counted = if cap_chars { size(&excerpt.text) } else { size(head) + size(tail) };
                prop_assert!((94..=100).contains(&counted));
            } else {
                prop_assert!(size(&whole) <= 100);
                prop_assert_eq!(excerpt.text, whole);
            }
        }
    }
}
