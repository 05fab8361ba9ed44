//! Decodes small text files as people really save them, and puts text in shape for output.

mod encoding;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

pub use self::encoding::{Encoding, HEAD_BYTES, decode_line};

const MAX_FILE_BYTES: u64 = 1 << 20;
const START_BYTES: usize = 512;
/// Fewer look like UTF-16 by chance.
const MIN_START_BYTES: usize = 8;
const MAX_NAMED: usize = 5;
const BOM: &str = "\u{feff}";

/// Reads and [`decode`]s a file of settings, which must be regular and at most 1 MiB.
pub fn read(path: &Path) -> io::Result<String> {
    // Opening a FIFO would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(decode(&bytes))
}

/// The text of a file in UTF-8, UTF-16 or Latin-1, without a BOM and with `\n` line ends.
pub fn decode(bytes: &[u8]) -> String {
    let text = decode_verbatim(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// As [`decode`], with the line ends left as they are.
pub fn decode_verbatim(bytes: &[u8]) -> String {
    // What looks binary as a whole may start as UTF-16, such as after a shell has appended to it.
    let start = &bytes[..bytes.len().min(START_BYTES) & !1];
    let detected = Encoding::detect(bytes)
        .or_else(|| Encoding::detect(start).filter(|_| start.len() >= MIN_START_BYTES));
    let (encoding, bom) = detected.unwrap_or((Encoding::Utf8, 0));
    encoding.decode(&bytes[bom..])
}

/// Text that is decoded already, less the BOM that came along from a file.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix(BOM).unwrap_or(text)
}

/// The same for bytes that are not decoded, such as a line of JSON or a file of git's.
pub fn bytes_without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes)
}

/// Text for a terminal: control characters but line feed and tab are shown, not obeyed.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// Two lower-case digits for each byte. Stored names are made of these.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// "a, b and 3 more", which is short however many `names` there are. `None` if there are none.
pub fn short_list(names: &[String]) -> Option<String> {
    list_up_to(MAX_NAMED, names, 0)
}

/// The same with at `most` so many names, where `unnamed` others were left out before.
pub fn list_up_to(most: usize, names: &[String], unnamed: u64) -> Option<String> {
    let (named, rest) = names.split_at(names.len().min(most));
    let more = rest.len() as u64 + unnamed;
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    (!names.is_empty()).then(|| named.join(", ") + &more)
}

/// Tells the user something on standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(format!("toolpen: {}\n", printable(text)).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let wide = |to_bytes: fn(u16) -> [u8; 2], text: &str| -> Vec<u8> {
            text.encode_utf16().flat_map(to_bytes).collect()
        };
        for saved in [
            "café\nb\n".as_bytes().to_vec(),
            "\u{feff}café\r\nb\r\n".as_bytes().to_vec(),
            b"caf\xe9\rb\r".to_vec(),
            wide(u16::to_le_bytes, "\u{feff}café\r\nb\r\n"),
            wide(u16::to_le_bytes, "café\nb\n"),
            wide(u16::to_be_bytes, "café\nb\n"),
        ] {
            assert_eq!(decode(&saved), "café\nb\n", "{saved:?}");
        }
    }

    #[test]
    fn a_stray_byte_changes_no_other_character() {
        assert_eq!(decode(b"caf\xc3\xa9 \xe9"), "café é");
        assert_eq!(decode(b"a\0b\0c\0d\0\n"), "abcd\u{fffd}");
    }

    #[test]
    fn utf16_without_a_bom_is_known_by_its_start() {
        let text = "version = 1\n".repeat(30) + &"検".repeat(4000);
        let saved: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&saved), text);
    }

    #[test]
    fn escape_codes_are_shown() {
        assert_eq!(printable("a\x1b[2J\n"), "a\\u{1b}[2J\n");
    }
}
