//! The whole of a program's cleaned output: its end in memory, and its start in a file.

use std::{
    io::{BufRead, BufReader, Read, Seek},
    path::PathBuf,
    sync::Arc,
};

use toolpen_protocol::tools::FullOutput;

use super::{
    capture::TextSink,
    output_files::{MAX_FILE_BYTES, OutputFiles},
};

/// At least this much of the end stays in memory, and at most about twice as much.
const RECENT_BYTES: usize = 128 * 1024;

pub(crate) struct Transcript {
    files: Arc<OutputFiles>,
    folder: PathBuf,
    file: Option<u64>,
    recent: String,
    /// Where `recent` and the last line begin, as offsets in the whole.
    recent_start: usize,
    line_start: usize,
    newlines: usize,
}

impl Transcript {
    pub(crate) fn new(files: Arc<OutputFiles>, folder: PathBuf) -> Self {
        Self {
            files,
            folder,
            file: None,
            recent: String::new(),
            recent_start: 0,
            line_start: 0,
            newlines: 0,
        }
    }

    fn len(&self) -> usize {
        self.recent_start + self.recent.len()
    }

    pub(crate) fn total_lines(&self) -> usize {
        self.newlines + usize::from(self.len() > self.line_start)
    }

    pub(crate) fn last_chars(&self, count: usize) -> &str {
        let first = self.recent.char_indices().rev().take(count).last();
        first.map_or("", |(at, _)| &self.recent[at..])
    }

    pub(crate) fn is_whole(&self, tail: &str) -> bool {
        tail.len() == self.len()
    }

    /// Brings the file up to date, and names it.
    pub(crate) fn full_output(&mut self) -> FullOutput {
        self.save();
        let kept = self.file.and_then(|id| self.files.locate(id));
        let truncation_note = match &kept {
            Some((_, length)) if *length == self.len() => {
                "All of the output is in full_output_path; page it with read_file.".to_owned()
            }
            Some((_, length)) => format!(
                "The first {length} of {} bytes are in full_output_path; page it with read_file. \
                 To keep more, redirect the output to a file.",
                self.len()
            ),
            None => "There was no room to keep the rest; redirect the output to a file.".to_owned(),
        };
        let full_output_path = kept.map(|(path, _)| path.display().to_string());
        FullOutput { full_output_path, truncation_note }
    }

    /// Reads from the line that has `skip` lines before it, for as far as the text was kept.
    pub(crate) fn reader_after(&mut self, mut skip: usize) -> Option<Box<dyn BufRead + '_>> {
        let before_recent = self.newlines - count_newlines(&self.recent);
        let mut reader: Box<dyn BufRead> = if self.recent_start == 0 || skip > before_recent {
            skip -= before_recent;
            Box::new(self.recent.as_bytes())
        } else {
            self.save();
            let mut file = self.files.open(self.file?)?;
            file.rewind().ok()?;
            Box::new(BufReader::new(file.take(MAX_FILE_BYTES as u64)))
        };
        for _ in 0..skip {
            reader.skip_until(b'\n').ok().filter(|&count| count > 0)?;
        }
        Some(reader)
    }

    /// The first line that is whole in memory, counted from 0.
    pub(crate) fn first_recent_line(&self) -> usize {
        self.newlines - count_newlines(&self.recent) + usize::from(self.recent_start > 0)
    }

    fn save(&mut self) {
        if self.file.is_none() && self.recent_start == 0 {
            self.file = self.files.create(&self.folder);
        }
        if let Some(id) = self.file {
            self.files.extend(id, self.recent_start, &self.recent);
        }
    }
}

impl TextSink for Transcript {
    fn print(&mut self, text: &str) {
        if let Some(at) = memchr::memrchr(b'\n', text.as_bytes()) {
            self.line_start = self.len() + at + 1;
            self.newlines += count_newlines(text);
        }
        self.recent.push_str(text);
        if self.recent.len() > 2 * RECENT_BYTES {
            self.save();
            let old = self.recent.floor_char_boundary(self.recent.len() - RECENT_BYTES);
            self.recent.drain(..old);
            self.recent_start += old;
        }
    }

    fn erase_line(&mut self) {
        self.recent_start = self.recent_start.min(self.line_start);
        self.recent.truncate(self.line_start - self.recent_start);
        if let Some(id) = self.file {
            self.files.truncate(id, self.line_start);
        }
    }
}

fn count_newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
