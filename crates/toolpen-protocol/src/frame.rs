//! Messages on a byte stream: a 32-bit length, then that much JSON.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};

/// The largest message that a reader accepts.
pub const MAX_BYTES: usize = 128 << 20;

/// A message, with its length in front.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(512);
    frame.extend([0; 4]);
    serde_json::to_writer(&mut frame, message)?;
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX).to_le_bytes();
    body_length(length)?;
    frame[..4].copy_from_slice(&length);
    Ok(frame)
}

/// The length that a header announces, unless it is past [`MAX_BYTES`].
pub fn body_length(header: [u8; 4]) -> io::Result<usize> {
    match u32::from_le_bytes(header) as usize {
        length @ ..=MAX_BYTES => Ok(length),
        _ => Err(io::Error::other(format!("a message is larger than {} MiB", MAX_BYTES >> 20))),
    }
}

/// Sends one message.
pub fn write(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

/// Waits for one message.
pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; body_length(header)?];
    stream.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}
