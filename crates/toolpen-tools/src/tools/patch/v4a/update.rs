//! Turns a file's hunks into splices. Only removed and added lines are part of one.

use super::{
    parse::{Hunk, Mark},
    place::place_all,
};
use crate::{
    files::split_lines,
    tools::patch::{
        matching::Strategy,
        replacement::{Indents, Splice, typeset},
    },
};

/// The splices, in order, and the most forgiving strategy that a hunk needed.
pub(super) fn splices(
    text: &str,
    hunks: &[Hunk],
    warn: impl Fn(String),
) -> Result<(Strategy, Vec<Splice>), String> {
    let mut lines: Vec<_> = split_lines(text).collect();
    let is_open = lines.pop_if(|last| last.body.is_empty()).is_none();
    let mut offsets = vec![0];
    offsets.extend(lines.iter().scan(0, |at, line| {
        *at += line.body.len() + line.ending.len();
        Some(*at)
    }));
    let ending_near = |at: usize| {
        let mut endings = lines.iter().take(at + 1).rev().map(|line| line.ending);
        endings.find(|it| !it.is_empty()).unwrap_or("\n")
    };
    let (mut splices, mut loosest) = (Vec::new(), Strategy::Exact);
    for (hunk, place) in hunks.iter().zip(place_all(text, &lines, hunks)?) {
        if place.lacks_hint {
            let line = place.start + 1;
            warn(format!(
                "a hunk's `@@` hint is not in the file; it went to line {line}, so check the diff"
            ));
        }
        let found = &lines[place.start..][..hunk.old().count()];
        let spells_endings = hunk.lines.iter().any(|(_, line)| line.ends_with('\r'));
        if !spells_endings && found.iter().any(|line| line.ending == "\r\n") {
            loosest = loosest.max(Strategy::LineEndings);
        }
        loosest = loosest.max(place.strategy);
        let mut indents = Indents::default();
        hunk.old().zip(found).for_each(|(old, own)| indents.learn(old, own.body));
        // `removed..at` are the lines just removed that no added line has yet stood in for.
        let (mut at, mut removed) = (place.start, place.start);
        for &(mark, line) in &hunk.lines {
            let body = line.strip_suffix('\r').unwrap_or(line);
            if mark == Mark::Added {
                let own = lines[removed..at].first().copied();
                let ending = match own {
                    _ if spells_endings => {
                        if body == line {
                            "\n"
                        } else {
                            "\r\n"
                        }
                    }
                    Some(_) => ending_near(removed),
                    None => ending_near(at.saturating_sub(1)),
                };
                removed += usize::from(own.is_some());
                let fitted = typeset(place.strategy, &indents.apply(body), own) + ending;
                push(&mut splices, (offsets[at]..offsets[at], fitted));
                continue;
            }
            indents.learn(body, lines[at].body);
            if mark == Mark::Removed {
                push(&mut splices, (offsets[at]..offsets[at + 1], String::new()));
            } else {
                removed = at + 1;
            }
            at += 1;
        }
    }
    let final_break = hunks.iter().rev().find_map(|hunk| hunk.final_break).unwrap_or(!is_open);
    push(&mut splices, (text.len()..text.len(), String::new()));
    if let Some(last) = splices.last_mut() {
        end_file(text, last, final_break, ending_near(lines.len()));
    }
    Ok((loosest, splices))
}

fn push(splices: &mut Vec<Splice>, (range, new): Splice) {
    match splices.last_mut() {
        Some((last, text)) if last.end == range.start => {
            last.end = range.end;
            text.push_str(&new);
        }
        _ => splices.push((range, new)),
    }
}

/// Makes the splice at the end of `text` leave a final line break, or none.
fn end_file(text: &str, (range, new): &mut Splice, final_break: bool, ending: &str) {
    let before = &text[..range.start];
    if !before.is_empty() && !before.ends_with('\n') {
        new.insert_str(0, ending);
    }
    let open_length =
        |text: &str| text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).len();
    match (final_break, new.is_empty()) {
        (true, _) => {}
        (false, true) => range.start = open_length(before),
        (false, false) => new.truncate(open_length(new)),
    }
}
