//! Streams a file's text, and writes text back in the form in which it was stored.

use std::io::{self, Cursor, Read};

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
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
pub(crate) fn transcode<'a>(encoding: Encoding, source: impl Read + 'a) -> Box<dyn Read + 'a> {
    match encoding {
        Encoding::Utf8 => Box::new(source),
        _ => {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding.codec())).build(source))
        }
    }
}

/// Judges a stream by its start. Unless it is binary, gives its encoding and its bytes less the BOM.
pub(crate) fn sniff<R: Read>(mut source: R) -> io::Result<Option<(Encoding, impl Read + use<R>)>> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    source.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    let left = if head.len() < HEAD_BYTES { 0 } else { u64::MAX };
    Ok(Encoding::detect(&head).map(|(encoding, bom)| {
        let mut head = Cursor::new(head);
        head.set_position(bom as u64);
        (encoding, head.chain(source.take(left)))
    }))
}

/// Whether [`sniff`] would pass on these, a whole file, unchanged, and they hold no NUL.
pub(crate) fn is_plain_utf8(bytes: &[u8]) -> bool {
    Encoding::detect(&bytes[..bytes.len().min(HEAD_BYTES)]) == Some((Encoding::Utf8, 0))
        && memchr::memchr(0, bytes).is_none()
}
