//! Tells by content the image formats that models can see, and encodes them.

use std::{fs::File, io, os::unix::fs::FileExt};

use base64::{Engine, engine::general_purpose::STANDARD};
use toolpen_protocol::tools::read_file::Image;

/// 5 MB once encoded. Model providers refuse more, and with it the whole conversation.
const MAX_BYTES: usize = 3_750_000;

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
