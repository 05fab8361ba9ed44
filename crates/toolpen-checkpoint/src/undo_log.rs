//! What has been undone of one session, kept so that it can be redone.
//!
//! An undo is recorded before it writes anything, and again when it is done.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    path::PathBuf,
};

use crate::{
    codec::{Decoder, Encoder, read_records},
    entry::{Delta, RelPath},
    journal::{RecordFile, unusable},
    root::now,
    store::{SESSIONS, Store},
};

pub(crate) const SUFFIX: &str = ".undo";

/// A change in the journal: its step's place, and its path.
pub(crate) type ChangeId = (usize, RelPath);

#[derive(Default)]
pub(crate) struct Undo {
    pub time: u64,
    /// What it wrote, by path.
    pub deltas: BTreeMap<RelPath, Delta>,
    /// The changes that it took back.
    pub taken: Vec<ChangeId>,
    /// The calls that were running, and so will take what it wrote for their own work.
    pub during: Vec<u64>,
    is_done: bool,
}

pub(crate) struct UndoLog {
    /// Those that have not been redone, the last on top.
    pub stack: Vec<Undo>,
    path: PathBuf,
    length: u64,
}

/// Held by whoever undoes anything in the workspace.
pub(crate) fn lock(store: &Store) -> io::Result<File> {
    let folder = File::open(store.folder.join(SESSIONS))?;
    let _ = folder.lock();
    Ok(folder)
}

impl UndoLog {
    pub(crate) fn read(store: &Store, session: &str) -> io::Result<Self> {
        let path = store.journal(&format!("{session}{SUFFIX}"));
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let mut stack = Vec::new();
        let length = read_records(&bytes, |it| replay(it, &mut stack))
            .map_err(|error| unusable(&path, &error))?;
        Ok(Self { stack, path, length })
    }

    pub(crate) fn begin(&mut self, deltas: &[Delta], during: &[u64]) -> io::Result<()> {
        let mut out = Encoder::default();
        out.number(1).number(now().cast_unsigned()).deltas(deltas);
        self.append(out.list(during, |out, call| out.number(*call)))
    }

    pub(crate) fn finish(&mut self, taken: &[ChangeId]) -> io::Result<()> {
        let mut out = Encoder::default();
        self.append(out.number(2).list(taken, |out, (at, path)| out.number(*at as u64).bytes(path)))
    }

    /// Keeps what a forced redo overwrites, beneath the undo that it takes back.
    pub(crate) fn set_aside(&mut self, deltas: &[Delta]) -> io::Result<()> {
        self.append(Encoder::default().number(4).number(now().cast_unsigned()).deltas(deltas))
    }

    /// The top undo has been taken back, except at `left`.
    pub(crate) fn redone(&mut self, left: &[RelPath]) -> io::Result<()> {
        self.append(Encoder::default().number(3).list(left, |out, path| out.bytes(path)))
    }

    fn append(&mut self, body: &Encoder) -> io::Result<()> {
        RecordFile::open(&self.path, self.length)?.append(body)?;
        self.length += body.record().len() as u64;
        replay(&mut Decoder(&body.0), &mut self.stack).ok_or_else(crate::store::damaged)
    }
}

pub(crate) fn replay(record: &mut Decoder, stack: &mut Vec<Undo>) -> Option<()> {
    match record.number()? {
        1 => {
            // An undo that was killed and the one that completes it are redone as one.
            let mut undo = stack.pop_if(|undo| !undo.is_done).unwrap_or_default();
            undo.time = record.number()?;
            undo.deltas.extend(record.deltas()?.into_iter().map(|it| (it.path.clone(), it)));
            undo.during = record.list(Decoder::number)?;
            stack.push(undo);
        }
        2 => {
            let undo = stack.last_mut()?;
            undo.taken = record.list(|it| Some((it.size()?, it.path()?)))?;
            undo.is_done = true;
        }
        3 => {
            let (left, mut undo): (BTreeSet<_>, _) = (record.list(Decoder::path)?, stack.pop()?);
            undo.deltas.retain(|path, _| left.contains(path));
            undo.taken.retain(|(_, path)| left.contains(path));
            stack.extend((!left.is_empty()).then_some(undo));
        }
        4 => {
            let time = record.number()?;
            let deltas = record.deltas()?.into_iter().map(|it| (it.path.clone(), it)).collect();
            let aside = Undo { time, deltas, is_done: true, ..Undo::default() };
            stack.insert(stack.len().checked_sub(1)?, aside);
        }
        _ => return None,
    }
    Some(())
}
