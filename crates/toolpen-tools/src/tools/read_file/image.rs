//! Tells by content the image formats that models can see, and encodes them.

use std::{fs::File, io, os::unix::fs::FileExt};

use base64::{Engine, engine::general_purpose::STANDARD};
use toolpen_protocol::tools::read_file::Image;

/// 5 MB once encoded. Model providers refuse more, and with it the whole conversation.
const MAX_BYTES: usize = 3_750_000;
/// They also refuse a longer side.
const MAX_SIDE: u32 = 8000;

/// `None` if the file, of `size` bytes, is no such image.
pub(super) fn read(file: &File, size: u64) -> io::Result<Option<Image>> {
    let mut head = [0; 12];
    let length = file.read_at(&mut head, 0)?;
    let Some(mime_type) = mime_type(&head[..length]) else { return Ok(None) };
    let size = usize::try_from(size).ok().filter(|&size| size <= MAX_BYTES).ok_or_else(|| {
        io::Error::other(format!(
            "the image is over the limit of {MAX_BYTES} bytes; read a copy that is scaled down"
        ))
    })?;
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, 0)?;
    if let Some((width, height)) = dimensions(&bytes).filter(|it| it.0.max(it.1) > MAX_SIDE) {
        return Err(io::Error::other(format!(
            "the image is {width}×{height} pixels, over the limit of {MAX_SIDE} a side; read a copy \
             that is cropped or scaled down"
        )));
    }
    Ok(Some(Image { mime_type, base64_content: STANDARD.encode(bytes) }))
}

fn mime_type(head: &[u8]) -> Option<&'static str> {
    match head {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// The width and height, if the header is well formed.
fn dimensions(bytes: &[u8]) -> Option<(u32, u32)> {
    let join = |number: u32, byte: &u8| number << 8 | u32::from(*byte);
    let big = |at: usize, length: usize| Some(bytes.get(at..at + length)?.iter().fold(0, join));
    let little = |at: usize, length: usize| Some(bytes.get(at..at + length)?.iter().rfold(0, join));
    match (mime_type(bytes)?, bytes.get(12..16)?) {
        // Byte 25 is the colour type.
        ("image/png", b"IHDR") if matches!(bytes.get(25), Some(0 | 2..=4 | 6)) => {
            big(16, 4).zip(big(20, 4))
        }
        ("image/gif", _) => little(6, 2).zip(little(8, 2)),
        ("image/webp", b"VP8X") => Some((little(24, 3)? + 1, little(27, 3)? + 1)),
        ("image/webp", b"VP8 ") => Some((little(26, 2)? & 0x3FFF, little(28, 2)? & 0x3FFF)),
        ("image/webp", b"VP8L") if bytes.get(20) == Some(&0x2F) => {
            little(21, 4).map(|bits| ((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1))
        }
        ("image/jpeg", _) => {
            let mut at = 2;
            loop {
                at += match bytes.get(at..at + 2)? {
                    [0xFF, 0xFF] => 1,
                    // The start of a frame, in any of its codings.
                    [0xFF, 0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF] => {
                        return big(at + 7, 2).zip(big(at + 5, 2));
                    }
                    [0xFF, _] => 2 + big(at + 2, 2)? as usize,
                    _ => return None,
                };
            }
        }
        _ => None,
    }
}
