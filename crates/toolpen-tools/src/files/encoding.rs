//! Streams a file's text, and writes text back in the form in which it was stored.

use std::io::{self, Cursor, Read};

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr;
use toolpen_policy::text::{Encoding, HEAD_BYTES};

/// Why a file cannot be shown or patched.
pub(crate) const NOT_TEXT: &str = "it is binary, or text that is not UTF-8, UTF-16 or Latin-1; \
     use a command such as `file`, `xxd` or `iconv` in the terminal";

/// How many bytes at the start of `stored` gave `text`, which is a prefix of their decoding.
pub(super) fn stored_length(encoding: Encoding, stored: &[u8], text: &str) -> usize {
    if encoding.is_utf16() {
        return text.encode_utf16().count() * 2;
    }
    if stored.starts_with(text.as_bytes()) {
        return text.len();
    }
    text.chars().fold(0, |at, char| {
        let is_utf8 = stored[at..].starts_with(char.encode_utf8(&mut [0; 4]).as_bytes());
        at + if is_utf8 { char.len_utf8() } else { 1 }
    })
}

/// Appends `text` to `out`, or gives the first character that `encoding` lacks.
pub(super) fn encode(encoding: Encoding, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
    match encoding {
        Encoding::Utf8 => out.extend(text.as_bytes()),
        Encoding::Utf16Le => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
        Encoding::Utf16Be => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        Encoding::Latin1 => {
            let (bytes, _, is_lossy) = WINDOWS_1252.encode(text);
            let is_lacking = |char: &char| WINDOWS_1252.encode(&char.to_string()).2;
            if is_lossy && let Some(lacking) = text.chars().find(is_lacking) {
                return Err(lacking);
            }
            out.extend_from_slice(&bytes);
        }
    }
    Ok(())
}

/// `source` as UTF-8.
fn transcode<'a>(encoding: Encoding, source: impl Read + 'a) -> Box<dyn Read + 'a> {
    match encoding {
        Encoding::Utf8 => Box::new(source),
        _ => {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding.codec())).build(source))
        }
    }
}

/// Judges a stream by its start. Unless it is binary, gives its encoding and its bytes less the BOM.
fn sniff<R: Read>(mut source: R) -> io::Result<Option<(Encoding, impl Read + use<R>)>> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    source.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    let left = if head.len() < HEAD_BYTES { 0 } else { u64::MAX };
    Ok(Encoding::detect(&head).map(|(encoding, bom)| {
        let mut head = Cursor::new(head);
        head.set_position(bom as u64);
        (encoding, head.chain(source.take(left)))
    }))
}

/// What becomes of bytes in a file that is not valid UTF-8 or UTF-16.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Latin1 {
    Decode,
    /// For a caller that decodes each line, so that a file which mixes encodings loses nothing.
    Keep,
}

/// A stream's text as UTF-8, without a BOM, and with an LF at each line's end. `None` if binary.
pub(crate) fn text_of<'a>(
    source: impl Read + 'a,
    latin1: Latin1,
) -> io::Result<Option<Box<dyn Read + 'a>>> {
    let Some((encoding, stored)) = sniff(source)? else { return Ok(None) };
    let is_kept = encoding == Encoding::Latin1 && latin1 == Latin1::Keep;
    let mut text = transcode(if is_kept { Encoding::Utf8 } else { encoding }, stored);
    let mut head = Vec::with_capacity(HEAD_BYTES);
    text.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    let has_cr_endings = ends_lines_with_cr(&head);
    let source = Cursor::new(head).chain(text);
    Ok(Some(if has_cr_endings {
        Box::new(CrToLf { source, after_cr: false })
    } else {
        Box::new(source)
    }))
}

/// Whether a text has several lines, and all of them end in a lone CR.
pub(super) fn ends_lines_with_cr(text: &[u8]) -> bool {
    memchr(b'\n', text).is_none() && memchr(b'\r', text).is_some_and(|at| at + 1 < text.len())
}

struct CrToLf<R> {
    source: R,
    after_cr: bool,
}

impl<R: Read> Read for CrToLf<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.source.read(buffer)?, 0);
            for at in 0..count {
                let byte = buffer[at];
                // The LF of a later CRLF would end a second line.
                if !(std::mem::replace(&mut self.after_cr, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

/// What [`text_of`] would do with a file.
#[derive(PartialEq)]
pub(crate) enum Treatment {
    Refuse,
    PassOn,
    Convert,
}

/// `head` is the first [`HEAD_BYTES`] of the file, or all of it.
pub(crate) fn treatment(head: &[u8]) -> Treatment {
    match Encoding::detect(head) {
        None => Treatment::Refuse,
        Some((Encoding::Utf8, 0)) if !ends_lines_with_cr(head) => Treatment::PassOn,
        Some(_) => Treatment::Convert,
    }
}
