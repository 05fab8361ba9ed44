//! What is to be written: bytes in memory, or those of a file, which need not fit there.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Bytes(&'a [u8]),
    /// With its length.
    File(&'a File, u64),
}

impl Content<'_> {
    pub(crate) fn len(self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(_, length) => length,
        }
    }

    /// Writes a part of it to the same place in `target`.
    pub(super) fn write_part(self, part: Range<u64>, target: &File) -> io::Result<()> {
        let index = |at: u64| usize::try_from(at).map_err(io::Error::other);
        match self {
            Self::Bytes(bytes) => {
                target.write_all_at(&bytes[index(part.start)?..index(part.end)?], part.start)
            }
            Self::File(source, _) => {
                let mut buffer = vec![0; index(part.end - part.start)?.min(BUFFER_BYTES)];
                part.clone().step_by(BUFFER_BYTES).try_for_each(|at| {
                    let piece = &mut buffer[..index(part.end - at)?.min(BUFFER_BYTES)];
                    source.read_exact_at(piece, at)?;
                    target.write_all_at(piece, at)
                })
            }
        }
    }
}
