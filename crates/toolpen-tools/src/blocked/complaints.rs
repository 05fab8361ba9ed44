//! Finds the lines of output in which a program says that the system refused it something.

use std::collections::BTreeMap;

use memchr::memmem;

/// Of longer output, each end gets half.
const MAX_SCANNED_BYTES: usize = 256 * 1024;
const MAX_LINES_PER_PHRASE: usize = 32;
/// On each side of a phrase.
const MAX_LINE_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Symptom {
    Missing,
    /// A program's own words for a file that it could not use. They are said of other things too.
    Vague,
    Refused,
    ReadOnly,
    Busy,
    NoProgram,
    /// The shell's word for SIGSYS.
    ForeignProgram,
    NoSpace,
    NoRoute,
    NoConnection,
}

/// In lower case. Of several in one line, the first here counts.
const PHRASES: [(Symptom, &[&str]); 10] = [
    (Symptom::ForeignProgram, &["bad system call"]),
    (Symptom::ReadOnly, &["read-only file system"]),
    (Symptom::Busy, &["device or resource busy", "resource busy or locked"]),
    (Symptom::Refused, &["permission denied", "operation not permitted"]),
    (
        Symptom::Missing,
        &[
            "no such file or directory",
            "no such file",
            "directory nonexistent",
            ": not a directory",
        ],
    ),
    (Symptom::NoSpace, &["no space left on device"]),
    (
        Symptom::NoRoute,
        &[
            "could not resolve host",
            "couldn't resolve host",
            "unable to resolve host",
            "failure in name resolution",
            "temporary failure resolving",
            "name or service not known",
            "failed to lookup address",
            "network is unreachable",
            "connect enetunreach",
            "getaddrinfo eai_again",
            "getaddrinfo enotfound",
            "unknownhostexception",
        ],
    ),
    (Symptom::NoConnection, &["failed to connect to", "connect eperm", "connect eacces"]),
    (Symptom::NoProgram, &[": command not found", ": not found", ": required file not found"]),
    (
        Symptom::Vague,
        &["does not exist", "cannot find", "not found", "unable to open", "could not open"],
    ),
];

const WRITING: [&str; 12] = [
    "create", "touch", "write", "writing", "mkdir", "remove", "move", "rename", "unlink", "lock",
    "output", "changing",
];

pub(super) struct Complaint<'a> {
    pub symptom: Symptom,
    pub line: &'a str,
    /// The line on each side of the phrase.
    pub before: &'a str,
    pub after: &'a str,
    /// The output up to the line.
    pub above: &'a str,
}

impl Complaint<'_> {
    pub(super) fn is_about_writing(&self) -> bool {
        let mut words = self.line.split([' ', ':', ',']);
        words.any(|word| WRITING.contains(&word))
    }

    /// Whether a compiler or linker names only what it looked for, and not where.
    pub(super) fn follows_a_search(&self) -> bool {
        self.before.contains(": fatal error: ") || self.line.contains("cannot find -l")
    }
}

/// In the order of the output.
pub(super) fn find(output: &str) -> Vec<Complaint<'_>> {
    if output.len() <= MAX_SCANNED_BYTES {
        return find_in(output);
    }
    let head = &output[..output.floor_char_boundary(MAX_SCANNED_BYTES / 2)];
    let tail = &output[output.floor_char_boundary(output.len() - MAX_SCANNED_BYTES / 2)..];
    [head, tail].into_iter().flat_map(find_in).collect()
}

fn find_in(text: &str) -> Vec<Complaint<'_>> {
    let lower = text.to_ascii_lowercase();
    let mut by_line = BTreeMap::new();
    for (symptom, phrases) in PHRASES {
        for phrase in phrases.iter().filter(|phrase| phrase.len() <= text.len()) {
            for at in memmem::find_iter(lower.as_bytes(), phrase).take(MAX_LINES_PER_PHRASE) {
                let past = at + phrase.len();
                let before = &text[text.floor_char_boundary(at.saturating_sub(MAX_LINE_BYTES))..at];
                let before = before.rsplit('\n').next().unwrap_or_default();
                let after = &text[past..text.floor_char_boundary(past + MAX_LINE_BYTES)];
                let after = after.split('\n').next().unwrap_or_default();
                let start = at - before.len();
                let (line, above) = (&text[start..past + after.len()], &text[..start]);
                by_line.entry(start).or_insert(Complaint { symptom, line, before, after, above });
            }
        }
    }
    by_line.into_values().collect()
}
