//! The bytes of the store's format 1: trees, lists of changes, and the records that hold them.
//!
//! Numbers are LEB128, and a byte string is its length and its bytes. Paths need not be UTF-8.

use std::io;

use gix_hash::ObjectId;
use sha2::{Digest as _, Sha256};

use crate::entry::{Content, Delta, Entry, Node, Reason, RelPath, Tree};

const CHECKSUM_BYTES: usize = 8;

#[derive(Default)]
pub(crate) struct Encoder(pub Vec<u8>);

impl Encoder {
    pub(crate) fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number.to_le_bytes()[0] | 0x80);
            number >>= 7;
        }
        self.raw(&number.to_le_bytes()[..1])
    }

    pub(crate) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).raw(bytes)
    }

    pub(crate) fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        each: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let items = items.into_iter();
        self.number(items.len() as u64);
        items.fold(self, each)
    }

    pub(crate) fn deltas(&mut self, deltas: &[Delta]) -> &mut Self {
        self.list(deltas, |out, it| {
            let out = out.bytes(&it.path).entry(it.before.as_ref()).entry(it.after.as_ref());
            out.number(it.is_refresh.into())
        })
    }

    /// Each path gives the length that it shares with the one before, and then the rest.
    pub(crate) fn tree(&mut self, tree: &Tree) -> &mut Self {
        let mut last: &[u8] = &[];
        self.list(tree, |out, (path, node)| {
            let shared = path.iter().zip(last).take_while(|(one, other)| one == other).count();
            last = path;
            let out = out.number(shared as u64).bytes(&path[shared..]);
            out.entry(Some(&node.entry)).raw(&node.stamp.to_le_bytes())
        })
    }

    fn entry(&mut self, entry: Option<&Entry>) -> &mut Self {
        match entry {
            None => self.number(0),
            Some(Entry::Folder { mode }) => self.number(1).number((*mode).into()),
            Some(Entry::Link(target)) => self.number(2).bytes(target),
            Some(Entry::Skipped { reason, identity }) => {
                self.number(3).number(*reason as u64).number(*identity)
            }
            Some(Entry::File { mode, size, content }) => {
                let (tag, id) = match content {
                    Content::Object(digest) => (4, &digest[..]),
                    Content::GitBlob(id) => (5, id.as_slice()),
                    Content::GitFile => (6, &[][..]),
                };
                self.number(tag).number((*mode).into()).number(*size).raw(id)
            }
        }
    }

    /// What was encoded, with its length and a checksum, so that a cut or damaged record shows.
    pub(crate) fn record(&self) -> Vec<u8> {
        let mut record = Self::default();
        record.bytes(&self.0).raw(&Sha256::digest(&self.0)[..CHECKSUM_BYTES]);
        record.0
    }
}

/// Each method gives `None` for bytes that no [`Encoder`] wrote.
pub(crate) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub(crate) fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    pub(crate) fn size(&mut self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    pub(crate) fn raw<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.size()?;
        self.0.split_off(..length)
    }

    pub(crate) fn path(&mut self) -> Option<RelPath> {
        self.bytes().filter(|path| stays_inside(path)).map(<[u8]>::to_vec)
    }

    pub(crate) fn list<T, C: FromIterator<T>>(
        &mut self,
        mut each: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<C> {
        (0..self.number()?).map(|_| each(self)).collect()
    }

    pub(crate) fn deltas(&mut self) -> Option<Vec<Delta>> {
        self.list(|it| {
            let (path, before, after) = (it.path()?, it.entry()?, it.entry()?);
            Some(Delta { path, before, after, is_refresh: it.number()? != 0 })
        })
    }

    pub(crate) fn tree(&mut self) -> Option<Tree> {
        let mut path = Vec::new();
        self.list(|it| {
            path.truncate(it.size()?);
            path.extend_from_slice(it.bytes()?);
            let node = Node { entry: it.entry()??, stamp: u64::from_le_bytes(it.raw()?) };
            stays_inside(&path).then(|| (path.clone(), node))
        })
    }

    fn entry(&mut self) -> Option<Option<Entry>> {
        Some(Some(match self.number()? {
            0 => return Some(None),
            1 => Entry::Folder { mode: self.number()?.try_into().ok()? },
            2 => Entry::Link(self.bytes()?.to_vec()),
            3 => {
                Entry::Skipped { reason: *Reason::ALL.get(self.size()?)?, identity: self.number()? }
            }
            tag => Entry::File {
                mode: self.number()?.try_into().ok()?,
                size: self.number()?,
                content: match tag {
                    4 => Content::Object(self.raw()?),
                    5 => Content::GitBlob(ObjectId::Sha1(self.raw()?)),
                    6 => Content::GitFile,
                    _ => return None,
                },
            },
        }))
    }
}

fn stays_inside(path: &[u8]) -> bool {
    !path.contains(&0) && path.split(|it| *it == b'/').all(|it| !matches!(it, b"" | b"." | b".."))
}

/// Gives each record of `file` to `each`, and returns the length that they take. A last record that
/// a kill has cut short is left out, and a damaged one is an error.
pub(crate) fn read_records(
    file: &[u8],
    mut each: impl FnMut(&mut Decoder) -> Option<()>,
) -> io::Result<u64> {
    let mut rest = Decoder(file);
    loop {
        let length = file.len() - rest.0.len();
        let (Some(body), Some(sum)) = (rest.bytes(), rest.raw::<CHECKSUM_BYTES>()) else {
            return Ok(length as u64);
        };
        if !Sha256::digest(body).starts_with(&sum) || each(&mut Decoder(body)).is_none() {
            let problem = format!("the record at byte {length} is damaged");
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_of(path: &[u8]) -> Vec<u8> {
        let file = Entry::File { mode: 0o644, size: u64::MAX, content: Content::Object([7; 32]) };
        Encoder::default().deltas(&[Delta::new(path.to_vec(), None, Some(file))]).record()
    }

    fn count(file: &[u8]) -> io::Result<usize> {
        let mut found = 0;
        read_records(file, |it| it.deltas().map(|deltas| found += deltas.len())).map(|_| found)
    }

    #[test]
    fn a_file_that_is_cut_anywhere_gives_its_whole_records() {
        let record = record_of(b"caf\xe9/a");
        let file = record.repeat(2);
        for length in 0..=file.len() {
            assert_eq!(count(&file[..length]).unwrap(), length / record.len());
        }
    }

    #[test]
    fn no_damaged_record_is_read() {
        for at in 0..record_of(b"a").len() {
            let mut file = record_of(b"a");
            file[at] ^= 1;
            assert_eq!(count(&file).unwrap_or(0), 0, "byte {at}");
        }
    }

    #[test]
    fn a_path_that_leads_out_of_the_workspace_is_refused() {
        for path in [&b"../a"[..], b"/etc/a", b"a/../../b", b"", b"a\0"] {
            assert!(count(&record_of(path)).is_err(), "{path:?}");
        }
    }
}
