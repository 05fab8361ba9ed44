//! Reads a log back, and checks its chain.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use serde::Serialize;
use serde_json::{Map, Value};

use super::{VERSION, chain::Hash, folder::is_live};
use crate::Error;

/// Twice the largest message that a record can be made from.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// How a log ends.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ending {
    /// With the session's last record.
    Closed,
    /// Its session is still running.
    Open,
    /// Early: the session was killed, or the end was removed.
    CutShort,
    /// At a record that does not belong to the chain.
    Broken,
}

/// What the chain shows.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// How the log ends.
    pub status: Ending,
    /// How many records verify.
    pub records: u64,
    /// The hash of the last of them.
    pub head: String,
    /// The record whose hash is the head that was asked for.
    pub head_at: Option<u64>,
    /// Where and how the chain is broken.
    pub problem: Option<String>,
}

/// Hands `each` the records of a log, for as long as they verify. If `head` is a hash that was kept
/// elsewhere, the chain counts as broken unless one of its records has it.
pub fn read(
    log: &Path,
    head: Option<&str>,
    mut each: impl FnMut(Map<String, Value>),
) -> Result<Verdict, Error> {
    let unusable = |why: String| Error::Config(format!("{log:?} cannot be read as a log: {why}"));
    let file = open(log).map_err(|error| unusable(error.to_string()))?;
    let mut status = if is_live(&file) { Ending::Open } else { Ending::CutShort };
    let (mut last, mut records, mut head_at, mut problem) = (Hash::START, 0, None, None);
    let (mut lines, mut line) = (BufReader::with_capacity(64 << 10, file), Vec::new());
    for number in 1_u64.. {
        line.clear();
        let read = (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        let length = read.map_err(|error| unusable(error.to_string()))?;
        let text = toolpen_policy::text::bytes_without_bom(&line).trim_ascii();
        if length == 0 {
            break;
        } else if text.is_empty() {
            continue;
        }
        let parsed = serde_json::from_slice::<Map<String, Value>>(text);
        let next = last.follow(text).filter(|_| status != Ending::Closed);
        if records == 0 {
            check_format(text, parsed.as_ref().ok(), next.is_some()).map_err(unusable)?;
        }
        match (parsed, next) {
            (Ok(record), Some(next)) => {
                (last, records) = (next, records + 1);
                if head.is_some_and(|head| head.eq_ignore_ascii_case(last.as_str())) {
                    head_at = Some(records);
                }
                if record.get("type").is_some_and(|kind| kind == "end") {
                    status = Ending::Closed;
                }
                each(record);
            }
            (Err(error), _) if error.is_eof() && status != Ending::Closed && is_last(&line) => {}
            (parsed, _) => {
                let why = diagnose(parsed.ok(), records + 1, status);
                problem = Some(format!("line {number} {why}"));
                break;
            }
        }
    }
    if records == 0 && status != Ending::Open {
        problem.get_or_insert_with(|| "it holds no record".to_owned());
    }
    if head.is_some() && head_at.is_none() {
        let why = "no record has the given head, so the log was cut or written anew, or is another";
        problem.get_or_insert_with(|| why.to_owned());
    }
    let status = if problem.is_some() { Ending::Broken } else { status };
    Ok(Verdict { status, records, head: last.as_str().to_owned(), head_at, problem })
}

fn open(log: &Path) -> io::Result<File> {
    // Opening a FIFO would wait for a writer.
    if !fs::metadata(log)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(log)
}

/// Only a kill in mid-write leaves a line without its end.
fn is_last(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES
}

fn check_format(
    line: &[u8],
    record: Option<&Map<String, Value>>,
    is_sealed: bool,
) -> Result<(), String> {
    if line.iter().take(8).filter(|byte| **byte == 0).count() >= 3 {
        return Err("it seems to be UTF-16; save it as UTF-8, as it was written".to_owned());
    } else if line.starts_with(b"[") || line.contains(&b'\r') {
        return Err(
            "it was saved as a JSON array, or with CR line ends; use the original".to_owned()
        );
    }
    match record.and_then(|record| record.get("version")?.as_u64()) {
        Some(version) if version > VERSION && is_sealed => Err(format!(
            "its format is version {version}, and this toolpen reads {VERSION}; upgrade toolpen"
        )),
        _ => Ok(()),
    }
}

fn diagnose(record: Option<Map<String, Value>>, expected: u64, status: Ending) -> String {
    match record.and_then(|record| record.get("seq")?.as_u64()) {
        _ if status == Ending::Closed => "was added after the closing record".to_owned(),
        None => "is not a record".to_owned(),
        Some(seq) if seq == expected => "was edited: it does not match its hash".to_owned(),
        Some(seq) => format!(
            "holds record {seq} where {expected} belongs: records were removed, added or reordered"
        ),
    }
}
