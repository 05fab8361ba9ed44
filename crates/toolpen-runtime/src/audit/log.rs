//! Writes one session's log.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use toolpen_net::{Route, Traffic};
use toolpen_policy::{Denial, network::Endpoint};

use super::{
    Folder,
    chain::Hash,
    mask::{MaskedWords, Masker},
    records::{Call, Finish, Opening, Outcome, Record},
};

/// A buffer that one huge command has grown is not kept.
const BUFFER_BYTES: usize = 16 << 10;

pub(crate) struct Log {
    path: PathBuf,
    masker: Masker,
    writer: Mutex<Writer>,
}

struct Writer {
    /// `None` once the log is closed.
    file: Option<File>,
    length: u64,
    records: u64,
    head: Hash,
    /// The calls that have no outcome yet.
    running: BTreeSet<u64>,
    buffer: Vec<u8>,
}

/// A call that is in the log, and may now run. Dropping it logs the call as cancelled.
pub(crate) struct LoggedCall<'a> {
    log: &'a Log,
    /// The `seq` of its record.
    pub id: u64,
    /// The paths in the workspace that it has changed.
    pub changed: Vec<String>,
    started: Instant,
    hidden: MaskedWords,
}

impl Log {
    pub(crate) fn create(folder: &Folder, opening: &Opening) -> io::Result<Self> {
        let start = Record::Start(opening.describe());
        let (writer, path) = folder.create(|file| {
            let mut writer = Writer {
                file: Some(file),
                length: 0,
                records: 0,
                head: Hash::START,
                running: BTreeSet::new(),
                buffer: Vec::new(),
            };
            writer.append(&start).map(|_| writer)
        })?;
        Ok(Self { path, masker: Masker::new(&opening.setup.env), writer: writer.into() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The hash of the last record.
    pub(crate) fn head(&self) -> String {
        self.writer.lock().head.as_str().to_owned()
    }

    /// Records a call. If that fails, the call must not run, and the error says so.
    pub(crate) fn begin(
        &self,
        tool: &str,
        arguments: &Value,
        parent: Option<u64>,
    ) -> Result<LoggedCall<'_>, String> {
        let mut hidden = MaskedWords::default();
        let call = Call::new(tool, arguments, parent, &self.masker, &mut hidden);
        let mut writer = self.writer.lock();
        let id = self.announce(&mut writer, &Record::Call(call), "the call did not run")?;
        writer.running.insert(id);
        Ok(LoggedCall { log: self, id, changed: Vec::new(), started: Instant::now(), hidden })
    }

    /// Records a connection. If that fails, it must not be made.
    pub(crate) fn connecting(&self, route: Route, to: &Endpoint) -> Result<u64, String> {
        let record = Record::connect(route, &to.to_string(), None);
        self.announce(&mut self.writer.lock(), &record, "no connection was made")
    }

    /// Records a grant. If that fails, it must not be added.
    pub(crate) fn grant(&self, record: Value) -> Result<(), String> {
        self.announce(&mut self.writer.lock(), &Record::Grant(record), "it was not added").map(drop)
    }

    pub(crate) fn refused_connection(&self, route: Route, denial: &Denial) {
        let _ = self.writer.lock().append(&Record::connect(route, &denial.target, Some(denial)));
    }

    pub(crate) fn disconnected(&self, connection: u64, traffic: &Traffic) {
        let _ = self.writer.lock().append(&Record::disconnect(connection, traffic));
    }

    /// Appends the record of something that has yet to happen.
    fn announce(&self, writer: &mut Writer, record: &Record, or_else: &str) -> Result<u64, String> {
        let Some(file) = &writer.file else { return Err("the session is closed".to_owned()) };
        let written = match file.metadata() {
            Ok(about) if about.nlink() == 0 => Err(io::Error::other("it has been removed")),
            _ => writer.append(record),
        };
        written.map_err(|error| {
            format!(
                "{or_else}, since the audit log {:?} cannot be written: {error}; the user can free \
                 space there, or start a new session",
                self.path
            )
        })
    }

    /// Writes the last record. Calls that are still running count as cancelled.
    pub(crate) fn close(&self) {
        let mut writer = self.writer.lock();
        for call in std::mem::take(&mut writer.running) {
            let _ = writer.append(&Record::Outcome(Finish::cancelled(call)));
        }
        // A log without this record reads as cut short, which it then is.
        let _ = writer.append(&Record::End);
        writer.file = None;
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.close();
    }
}

impl LoggedCall<'_> {
    /// An error is a warning for the caller: the call has run.
    pub(crate) fn finish(self, outcome: &Outcome) -> Result<(), String> {
        let time = self.started.elapsed();
        let finish = Finish::new(self.id, time, outcome, &self.log.masker, &self.hidden);
        self.write(finish.with_changes(&self.changed, &self.hidden)).map_err(|error| {
            format!("The call ran, but its outcome is missing from the audit log: {error}.")
        })
    }

    fn write(&self, finish: Finish) -> io::Result<()> {
        let mut writer = self.log.writer.lock();
        if writer.running.remove(&self.id) {
            writer.append(&Record::Outcome(finish))?;
        }
        Ok(())
    }
}

impl Drop for LoggedCall<'_> {
    fn drop(&mut self) {
        let _ = self.write(Finish::cancelled(self.id));
    }
}

impl Writer {
    /// Returns the record's `seq`. After a failure the file still ends with a whole record.
    fn append(&mut self, record: &Record) -> io::Result<u64> {
        #[derive(Serialize)]
        struct Line<'a> {
            seq: u64,
            time: std::fmt::Arguments<'a>,
            #[serde(flatten)]
            record: &'a Record<'a>,
        }
        let file = self.file.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let (seq, now) = (self.records + 1, Timestamp::now());
        self.buffer.clear();
        let line = Line { seq, time: format_args!("{now:.3}"), record };
        serde_json::to_writer(&mut self.buffer, &line)?;
        let head = self.head.seal(&mut self.buffer);
        if let Err(error) = file.write_all(&self.buffer) {
            if file.set_len(self.length).is_err() {
                self.file = None;
            }
            return Err(error);
        }
        (self.records, self.head) = (seq, head);
        self.length += self.buffer.len() as u64;
        if self.buffer.capacity() > BUFFER_BYTES {
            self.buffer = Vec::new();
        }
        Ok(seq)
    }
}
