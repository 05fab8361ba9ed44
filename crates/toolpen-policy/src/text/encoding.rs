//! The one decoder: tells how text is stored, and reads it.

use std::str::Utf8Chunk;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use memchr::memchr;

/// How much of its start tells text from binary data.
pub const HEAD_BYTES: usize = 8192;
/// A search judges every file, so it counts the controls in a head only if its start has many.
const GLANCE_BYTES: usize = 128;

/// How text is stored. Latin-1 stands for Windows-1252, which gives every byte a character.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    /// Stray bytes in it are read as Latin-1.
    Utf8,
    /// Valid UTF-8 in it is read as that.
    Latin1,
    /// As Windows saves it.
    Utf16Le,
    /// The other byte order.
    Utf16Be,
}

impl Encoding {
    /// The encoding of `bytes` and the length of their BOM, unless they are binary.
    pub fn detect(bytes: &[u8]) -> Option<(Self, usize)> {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        match head {
            [0xEF, 0xBB, 0xBF, ..] => Some((Self::Utf8, 3)),
            [0xFF, 0xFE, 0, 0, ..] => None,
            [0xFF, 0xFE, ..] => Some((Self::Utf16Le, 2)),
            [0xFE, 0xFF, ..] => Some((Self::Utf16Be, 2)),
            _ if memchr(0, head).is_some() => [Self::Utf16Le, Self::Utf16Be]
                .into_iter()
                .find(|order| order.reads_as_text(head))
                .map(|order| (order, 0)),
            _ if is_rich_in_controls(&head[..head.len().min(GLANCE_BYTES)])
                && is_rich_in_controls(head) =>
            {
                None
            }
            _ if is_mostly_latin1(bytes) => Some((Self::Latin1, 0)),
            _ => Some((Self::Utf8, 0)),
        }
    }

    fn reads_as_text(self, head: &[u8]) -> bool {
        // A binary file fails the first test within a few bytes.
        !self.units(head).any(is_control)
            && head.len().is_multiple_of(2)
            && self.units(head).filter(|&unit| unit < 0x80).count() * 4 > head.len()
    }

    /// Whether it is UTF-16, in either byte order.
    pub fn is_utf16(self) -> bool {
        matches!(self, Self::Utf16Le | Self::Utf16Be)
    }

    fn units(self, bytes: &[u8]) -> impl Iterator<Item = u16> {
        let unit = if self == Self::Utf16Be { u16::from_be_bytes } else { u16::from_le_bytes };
        bytes.as_chunks().0.iter().map(move |&pair| unit(pair))
    }

    /// The text of `bytes`, which are without their BOM.
    pub fn decode(self, bytes: &[u8]) -> String {
        if self.is_utf16() {
            self.codec().decode_without_bom_handling(bytes).0.into_owned()
        } else {
            decode_line(bytes)
        }
    }

    /// The same encoding in `encoding_rs`.
    pub fn codec(self) -> &'static encoding_rs::Encoding {
        match self {
            Self::Utf8 => UTF_8,
            Self::Latin1 => WINDOWS_1252,
            Self::Utf16Le => UTF_16LE,
            Self::Utf16Be => UTF_16BE,
        }
    }
}

/// Reads UTF-8 where it is valid and Latin-1 elsewhere, so a file that mixes them loses nothing.
pub fn decode_line(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    text
}

fn is_control(unit: u16) -> bool {
    // Backspace to carriage return, and escape, are at home in text and logs.
    unit < 0x20 && !matches!(unit, 0x08..=0x0D | 0x1B)
}

fn is_rich_in_controls(bytes: &[u8]) -> bool {
    bytes.iter().filter(|&&byte| is_control(byte.into())).count() * 10 > bytes.len() * 3
}

fn is_mostly_latin1(bytes: &[u8]) -> bool {
    if bytes.is_ascii() {
        return false;
    }
    match str::from_utf8(bytes) {
        Ok(_) => false,
        // The head of a longer file may end in the middle of a character.
        Err(error) if error.error_len().is_none() && bytes.len() == HEAD_BYTES => false,
        Err(_) => {
            let wide = |chunk: Utf8Chunk| chunk.valid().chars().filter(|c| !c.is_ascii()).count();
            let stray: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
            stray > bytes.utf8_chunks().map(wide).sum()
        }
    }
}
