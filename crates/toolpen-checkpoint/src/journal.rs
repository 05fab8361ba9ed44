//! A session's journal: the tree that it started from, and every change since, in order.

use std::{
    collections::BTreeSet,
    fs::{File, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use crate::{
    codec::{Encoder, read_records},
    entry::{Delta, Digest, Tree},
    root::now,
    store::Store,
};

/// In the place of a call's number, for what changed while no call ran.
pub(crate) const BETWEEN_CALLS: u64 = 0;

pub(crate) enum Record<'a> {
    /// The first record.
    Base(Digest),
    Begin(u64),
    Step(u64, &'a [Delta]),
    End(u64),
    /// A tree that a program may want to go back to.
    Mark(Digest),
}

/// A file of records that, whatever fails, ends with a whole one.
pub(crate) struct RecordFile {
    file: File,
    length: u64,
}

impl RecordFile {
    /// Whatever lies past `length` is cut off. While the file is open, it is locked.
    pub(crate) fn open(path: &Path, length: u64) -> io::Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        let _ = file.lock();
        if file.metadata()?.len() > length {
            file.set_len(length)?;
        }
        Ok(Self { file, length })
    }

    /// From now on its session counts as ended.
    pub(crate) fn unlock(&self) {
        let _ = self.file.unlock();
    }

    pub(crate) fn append(&mut self, body: &Encoder) -> io::Result<()> {
        let record = body.record();
        self.file.write_all(&record).inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += record.len() as u64;
        Ok(())
    }

    pub(crate) fn write(&mut self, record: &Record) -> io::Result<()> {
        let mut out = Encoder::default();
        self.append(match *record {
            Record::Base(tree) => out.number(1).raw(&tree),
            Record::Begin(call) => out.number(2).number(call),
            Record::Step(call, deltas) => {
                out.number(3).number(call).number(now().cast_unsigned()).deltas(deltas)
            }
            Record::End(call) => out.number(4).number(call),
            Record::Mark(tree) => out.number(5).raw(&tree),
        })
    }
}

/// What one scan found. A call has several if others ran beside it.
pub(crate) struct Step {
    pub call: u64,
    /// In nanoseconds since 1970.
    pub time: u64,
    pub deltas: Vec<Delta>,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub base: Option<Digest>,
    pub steps: Vec<Step>,
    /// Each with the number of steps before it.
    pub marks: Vec<(Digest, usize)>,
    /// The calls that have begun and not ended.
    pub running: BTreeSet<u64>,
    /// Its session has not ended.
    pub is_live: bool,
}

impl Journal {
    pub(crate) fn read(store: &Store, session: &str) -> io::Result<Self> {
        let (path, mut bytes) = (store.journal(session), Vec::new());
        let mut file = File::open(&path)?;
        let is_live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        file.read_to_end(&mut bytes)?;
        let journal = Self::parse(&bytes).map_err(|error| unusable(&path, &error))?;
        Ok(Self { is_live, ..journal })
    }

    pub(crate) fn parse(bytes: &[u8]) -> io::Result<Self> {
        let mut journal = Self::default();
        read_records(bytes, |it| {
            match it.number()? {
                1 => journal.base = Some(it.raw()?),
                2 => _ = journal.running.insert(it.number()?),
                3 => journal.steps.push(Step {
                    call: it.number()?,
                    time: it.number()?,
                    deltas: it.deltas()?,
                }),
                4 => _ = journal.running.remove(&it.number()?),
                5 => journal.marks.push((it.raw()?, journal.steps.len())),
                _ => return None,
            }
            Some(())
        })?;
        Ok(journal)
    }

    /// The workspace as the session last saw it.
    pub(crate) fn last_tree(&self, store: &Store) -> io::Result<Tree> {
        let mut tree = store.tree(self.base.ok_or_else(crate::store::damaged)?)?;
        self.steps.iter().flat_map(|step| &step.deltas).for_each(|it| it.apply_to(&mut tree));
        Ok(tree)
    }
}

pub(crate) fn unusable(path: &Path, error: &io::Error) -> io::Error {
    let remedy = "name another session with --session, or remove that file";
    io::Error::new(error.kind(), format!("{path:?} cannot be used: {error}; {remedy}"))
}
