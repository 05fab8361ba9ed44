//! Decodes a file of any size in bounded time and memory: whole, or else its two ends.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Seek, SeekFrom},
};

use toolpen_policy::text::{self, Encoding};

const MAX_WHOLE_BYTES: u64 = 4 << 20;
/// Even, so that UTF-16 stays aligned.
const END_BYTES: u64 = MAX_WHOLE_BYTES / 2;

pub(super) struct Contents {
    /// All of the text, unless there is a `distant_end`.
    pub(super) start: String,
    pub(super) distant_end: Option<String>,
    pub(super) size: u64,
    pub(super) fingerprint: u64,
    pub(super) is_binary: bool,
}

impl Contents {
    pub(super) fn read(file: &File, size: u64) -> io::Result<Self> {
        if size <= MAX_WHOLE_BYTES {
            let bytes = read_at(file, 0, MAX_WHOLE_BYTES)?;
            let (fingerprint, is_binary) = (hash(&bytes), Encoding::detect(&bytes).is_none());
            let start = decode(&bytes);
            return Ok(Self { start, distant_end: None, size, fingerprint, is_binary });
        }
        let mut head = read_at(file, 0, END_BYTES)?;
        let mut tail = read_at(file, (size - END_BYTES) & !1, END_BYTES + 1)?;
        let fingerprint = hash((&head, &tail, size));
        let is_binary = Encoding::detect(&head).is_none();
        if let Some(bom @ ([0xff, 0xfe] | [0xfe, 0xff])) = head.get(..2) {
            tail = [bom, &tail].concat();
        } else {
            drop_split_characters(&mut head, &mut tail);
        }
        let (start, distant_end) = (decode(&head), Some(decode(&tail)));
        Ok(Self { start, distant_end, size, fingerprint, is_binary })
    }
}

fn read_at(mut file: &File, offset: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Half a UTF-8 character at a cut would make all the rest look like Latin-1.
fn drop_split_characters(head: &mut Vec<u8>, tail: &mut Vec<u8>) {
    if let Err(error) = str::from_utf8(head)
        && error.error_len().is_none()
    {
        head.truncate(error.valid_up_to());
    }
    let split = tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
    let may_be_utf16 = tail.iter().take(512).any(|byte| *byte == 0);
    if !may_be_utf16 {
        tail.drain(..split);
    }
}

/// Without the zeros that pad a file, which would pass for UTF-16.
fn decode(bytes: &[u8]) -> String {
    if !bytes.contains(&0) {
        return text::decode(bytes);
    }
    let unpadded: Vec<u8> =
        bytes.chunks(2).filter(|pair| !matches!(pair, [0, 0])).flatten().copied().collect();
    text::decode(&unpadded).replace('\0', "")
}
