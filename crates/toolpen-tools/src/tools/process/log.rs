//! A page of a job's output.

use std::io::{BufRead, Read};

use toolpen_protocol::tools::process::Page;

use crate::shell::Transcript;

/// Up to `limit` lines and `max_chars` characters: those after `offset`, or else the last.
pub(super) fn page(
    transcript: &mut Transcript,
    offset: Option<usize>,
    limit: usize,
    max_chars: usize,
) -> Page {
    let total_lines = transcript.total_lines();
    let wanted = limit.min(total_lines.saturating_sub(offset.unwrap_or(0)));
    let (text, is_cut) = match offset {
        Some(offset) => lines_after(transcript, offset, wanted, max_chars),
        None => last_lines(transcript, wanted, max_chars),
    };
    let shown = text.split_inclusive('\n').count();
    let next_offset = offset.map(|offset| match shown {
        // These lines were not kept.
        0 if wanted > 0 => transcript.first_recent_line().max(offset + 1),
        _ => offset + shown,
    });
    Page {
        output: text.strip_suffix('\n').unwrap_or(&text).to_owned(),
        total_lines,
        showing: format!("{shown} lines"),
        next_offset: next_offset.filter(|&next| next < total_lines),
        full_output: (is_cut || shown < wanted).then(|| transcript.full_output()),
    }
}

fn last_lines(transcript: &Transcript, count: usize, max_chars: usize) -> (String, bool) {
    let tail = transcript.last_chars(max_chars);
    let length: usize = tail.split_inclusive('\n').rev().take(count).map(str::len).sum();
    let is_cut = length == tail.len() && !transcript.is_whole(tail);
    (tail[tail.len() - length..].to_owned(), is_cut)
}

/// Only a line that alone is over the cap is cut.
fn lines_after(
    transcript: &mut Transcript,
    offset: usize,
    count: usize,
    max_chars: usize,
) -> (String, bool) {
    let (mut text, mut room) = (String::new(), max_chars);
    let Some(reader) = transcript.reader_after(offset) else { return (text, false) };
    let mut reader = reader.take((max_chars as u64 + 1).saturating_mul(4));
    for _ in 0..count {
        let mut bytes = Vec::new();
        if reader.read_until(b'\n', &mut bytes).unwrap_or(0) == 0 {
            break;
        }
        let line = String::from_utf8_lossy(&bytes);
        match room.checked_sub(line.chars().count()) {
            Some(left) => room = left,
            None if text.is_empty() => return (line.chars().take(room).collect(), true),
            None => break,
        }
        text.push_str(&line);
    }
    (text, false)
}
