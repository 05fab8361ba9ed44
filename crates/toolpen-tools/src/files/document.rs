//! A text file in memory. An edit is spliced into the stored bytes, so the rest stay as they are.

use std::{borrow::Cow, ops::Range};

use similar::DiffTag;
use toolpen_policy::text::{self, Encoding};

use super::{
    encoding::{encode, ends_lines_with_cr, stored_length},
    lines::{line_changes, split_lines},
};

pub(crate) struct Document {
    stored: Vec<u8>,
    encoding: Encoding,
    bom_length: usize,
    text: String,
    /// Its lines end in a lone CR, each of which is an LF in `text`.
    has_cr_endings: bool,
}

impl Document {
    /// `None` if the bytes are binary.
    pub(crate) fn decode(stored: Vec<u8>) -> Option<Self> {
        let (encoding, bom_length) = Encoding::detect(&stored)?;
        let text = encoding.decode(&stored[bom_length..]);
        let has_cr_endings = ends_lines_with_cr(text.as_bytes());
        let text = if has_cr_endings { text.replace('\r', "\n") } else { text };
        Some(Self { stored, encoding, bom_length, text, has_cr_endings })
    }

    /// The text, without a BOM and with its own line endings.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// `text` with its line endings as [`Document::text`] has them.
    pub(crate) fn as_shown<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.has_cr_endings {
            text.replace("\r\n", "\n").replace('\r', "\n").into()
        } else {
            text.into()
        }
    }

    /// The file's bytes once each range of the text, in rising order, is replaced.
    /// The error is a character that the file's encoding lacks.
    pub(crate) fn spliced(&self, splices: &[(Range<usize>, String)]) -> Result<Vec<u8>, char> {
        let mut out = Vec::with_capacity(self.stored.len());
        let (bom, mut rest) = self.stored.split_at(self.bom_length);
        out.extend(bom);
        let mut done = 0;
        for (range, new) in splices {
            let (head, tail) = shared_ends(&self.text[range.clone()], new);
            let (start, end) = (range.start + head, range.end - tail);
            let kept = stored_length(self.encoding, rest, &self.text[done..start]);
            out.extend(&rest[..kept]);
            rest = &rest[kept..];
            let new = &new[head..new.len() - tail];
            let new =
                if self.has_cr_endings { Cow::from(new.replace('\n', "\r")) } else { new.into() };
            encode(self.encoding, &new, &mut out)?;
            rest = &rest[stored_length(self.encoding, rest, &self.text[start..end])..];
            done = end;
        }
        out.extend(rest);
        Ok(out)
    }

    /// The bytes of `content` in this file's encoding, with its BOM and line endings.
    pub(crate) fn rewritten(&self, content: &str) -> Result<Vec<u8>, char> {
        let without_bom = (self.bom_length > 0).then(|| text::without_bom(content));
        let content = self.with_own_endings(without_bom.unwrap_or(content));
        if self.has_cr_endings && content.contains("\r\n") {
            let mut out = self.stored[..self.bom_length].to_vec();
            return encode(self.encoding, &content, &mut out).map(|()| out);
        }
        self.spliced(&[(0..self.text.len(), content)])
    }

    /// Kept lines end as they did, and new ones as most do. Content with a CRLF has chosen its own.
    pub(crate) fn with_own_endings(&self, content: &str) -> String {
        let crlf = self.text.matches("\r\n").count();
        let lf = self.text.matches('\n').count() - crlf;
        if crlf == 0 || content.contains("\r\n") {
            return content.to_owned();
        }
        if lf == 0 {
            return content.replace('\n', "\r\n");
        }
        let usual = if crlf >= lf { "\r\n" } else { "\n" };
        let old: Vec<_> = split_lines(&self.text).collect();
        let new: Vec<_> = split_lines(content).collect();
        let mut out = String::with_capacity(content.len());
        for (tag, from, to) in line_changes(&old, &new).iter().map(|run| run.as_tag_tuple()) {
            let mut before = old[from].iter().filter(|_| tag != DiffTag::Insert);
            for line in &new[to] {
                let own = before.next().map(|line| line.ending).filter(|it| !it.is_empty());
                out.push_str(line.body);
                out.push_str(if line.ending.is_empty() { "" } else { own.unwrap_or(usual) });
            }
        }
        out
    }
}

/// The lengths in bytes of the start and of the end that two texts share. They do not overlap.
pub(crate) fn shared_ends(one: &str, other: &str) -> (usize, usize) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    }
    let head = shared(one.chars().zip(other.chars()));
    (head, shared(one[head..].chars().rev().zip(other[head..].chars().rev())))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_splice_leaves_all_other_bytes(
            before in prop::collection::vec(0x20u8.., 0..40),
            after in prop::collection::vec(0x20u8.., 0..40),
        ) {
            let file = |middle: &[u8]| [b"x", &before[..], middle, &after[..]].concat();
            let document = Document::decode(file(b"\told\t")).unwrap();
            let at = document.text().find('\t').unwrap();
            let edited = document.spliced(&[(at..at + 5, "new\r\n".into())]);
            prop_assert_eq!(edited, Ok(file(b"new\r\n")));
        }
    }
}
