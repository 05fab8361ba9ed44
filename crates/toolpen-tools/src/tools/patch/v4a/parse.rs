//! Reads a V4A patch, in Hermes' dialect or Codex's.

use toolpen_policy::text::without_bom;

const MAX_HUNKS: usize = 1000;
const MAX_HINTS: usize = 8;
pub(super) const FORM: &str = "start each file with `*** Update File: PATH`, `*** Add File: PATH`, \
    `*** Delete File: PATH` or `*** Move File: FROM -> TO`";

pub(super) struct Operation<'a> {
    pub path: &'a str,
    pub action: Action<'a>,
    pub move_to: Option<&'a str>,
}

pub(super) enum Action<'a> {
    Add(String),
    Delete,
    /// With no hunks, it is only a move.
    Update(Vec<Hunk<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Kept,
    Removed,
    Added,
}

#[derive(Default)]
pub(super) struct Hunk<'a> {
    pub hints: Vec<&'a str>,
    /// A line ends in CR if the patch spells its ending out.
    pub lines: Vec<(Mark, &'a str)>,
    pub is_at_end: bool,
    /// Whether the file is to end in a line break, if the hunk says.
    pub final_break: Option<bool>,
}

impl<'a> Hunk<'a> {
    /// The lines that the file must have.
    pub(super) fn old(&self) -> impl Iterator<Item = &'a str> {
        let old = self.lines.iter().filter(|(mark, _)| *mark != Mark::Added);
        old.map(|(_, line)| line.strip_suffix('\r').unwrap_or(line))
    }
}

/// The name and the value of a `*** Name: value` line.
fn directive(line: &str) -> Option<(&str, &str)> {
    let rest = line.strip_prefix("***")?;
    let (name, value) = rest.split_once(':').unwrap_or((rest, ""));
    let name = name.trim_matches([' ', '\t', '\r', '*']);
    let is_known = matches!(name, "Begin Patch" | "End Patch" | "End of File" | "Move to");
    (is_known || name.ends_with(" File") && rest.contains(':')).then(|| (name, value.trim()))
}

fn directives(patch: &str) -> impl Iterator<Item = (&str, &str)> {
    without_bom(patch).lines().filter_map(directive)
}

/// Every path that the patch names, even if it is malformed.
pub(super) fn paths(patch: &str) -> impl Iterator<Item = &str> {
    let values = directives(patch).flat_map(|(name, value)| {
        let ends = split_move(value).filter(|_| name == "Move File");
        <[_; 2]>::from(ends.unwrap_or((value, "")))
    });
    values.filter(|path| !path.is_empty())
}

/// Both markers are optional, but a beginning without an end suggests that the text was cut off.
pub(super) fn is_unfinished(patch: &str) -> bool {
    let has = |marker| directives(patch).any(|(name, _)| name == marker);
    has("Begin Patch") && !has("End Patch")
}

fn split_move(value: &str) -> Option<(&str, &str)> {
    let (from, to) = value.split_once(" -> ").or_else(|| value.split_once("->"))?;
    Some((from.trim(), to.trim()))
}

pub(super) fn parse(patch: &str) -> Result<Vec<Operation<'_>>, String> {
    let patch = without_bom(patch);
    // A CR on a directive belongs to the patch. Otherwise it belongs to the file's line.
    let is_crlf = patch.split('\n').any(|line| directive(line).is_some() && line.ends_with('\r'));
    let lines = patch.split('\n').map(|it| it.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(it));
    let mut lines = lines.zip(1usize..).peekable();
    let mut operations = Vec::new();
    while let Some((line, number)) = lines.next() {
        let Some((name, value)) = directive(line) else { continue };
        let mut body = Vec::new();
        let is_body = |line| matches!(directive(line), None | Some(("End of File" | "Move to", _)));
        while let Some((line, _)) = lines.next_if(|&(line, _)| is_body(line)) {
            body.push(line);
        }
        while body.pop_if(|line| line.is_empty()).is_some() {}
        let parsed = match name {
            "Begin Patch" if body.iter().any(|line| line.starts_with(['+', '-', '@', '*'])) => {
                Err(format!("changes follow, but no file is named; {FORM}"))
            }
            "Begin Patch" | "End Patch" => continue,
            _ => operation(name, value, &body),
        };
        operations.push(parsed.map_err(|cause| format!("line {number}, {line:.200}: {cause}"))?);
    }
    if operations.is_empty() { Err(format!("it names no file; {FORM}")) } else { Ok(operations) }
}

fn operation<'a>(name: &str, value: &'a str, body: &[&'a str]) -> Result<Operation<'a>, String> {
    let (mut path, mut move_to) = (value, None);
    let action = match name {
        "Add File" => Action::Add(added(body)?),
        "Delete File" if body.iter().all(|it| it.starts_with(['-', '@', '\\'])) => Action::Delete,
        "Delete File" => return Err("a deletion takes no lines; use `*** Update File:`".into()),
        "Move File" => {
            let (from, to) = split_move(value).ok_or("write `*** Move File: FROM -> TO`")?;
            (path, move_to) = (from, Some(to));
            Action::Update(hunks(body, &mut move_to)?)
        }
        "Update File" => match hunks(body, &mut move_to)? {
            none if none.is_empty() && move_to.is_none() => {
                return Err("it has no hunk; send lines that start with ` `, `-` or `+`".into());
            }
            hunks => Action::Update(hunks),
        },
        _ => return Err(format!("this is no operation; {FORM}")),
    };
    if path.is_empty() || move_to == Some("") {
        return Err("a path is missing; write it after the colon".into());
    }
    Ok(Operation { path, action, move_to })
}

fn added(body: &[&str]) -> Result<String, String> {
    let mut content = String::new();
    for (at, line) in body.iter().enumerate() {
        match line.strip_prefix('+') {
            Some(text) => content.extend([text, "\n"]),
            None if line.is_empty() => content.push('\n'),
            None if line.starts_with("\\ ") && at + 1 == body.len() => drop(content.pop()),
            None if line.starts_with("@@") && at == 0 => {}
            None if matches!(directive(line), Some(("End of File", _))) => {}
            None => return Err(format!("start each line of a new file with `+`: {line:.200}")),
        }
    }
    Ok(content)
}

fn hunks<'a>(body: &[&'a str], move_to: &mut Option<&'a str>) -> Result<Vec<Hunk<'a>>, String> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    // Empty lines are context within a hunk, and mere spacing around it.
    let mut blanks = 0;
    for &line in body {
        if line.is_empty() {
            blanks += usize::from(!hunk.lines.is_empty());
            continue;
        }
        let blanks = std::iter::repeat_n((Mark::Kept, ""), std::mem::take(&mut blanks));
        if let Some(header) = line.strip_prefix("@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }
            hunk.hints.extend(hint(header));
        } else if let Some(("Move to", to)) = directive(line) {
            if move_to.replace(to).is_some() {
                return Err("it is moved twice; name one destination".into());
            }
        } else if directive(line).is_some() {
            hunk.lines.extend(blanks);
            hunk.is_at_end = true;
        } else if line.starts_with("\\ ") {
            let is_old_only = matches!(hunk.lines.last(), Some((Mark::Removed, _)));
            hunk.final_break = Some(is_old_only && hunk.final_break != Some(false));
            hunk.is_at_end = true;
        } else {
            hunk.lines.extend(blanks);
            hunk.lines.push(match line.split_at_checked(1) {
                Some(("+", text)) => (Mark::Added, text),
                Some(("-", text)) => (Mark::Removed, text),
                Some((" ", text)) => (Mark::Kept, text),
                _ => (Mark::Kept, line),
            });
        }
        if hunks.len() >= MAX_HUNKS || hunk.hints.len() > MAX_HINTS {
            return Err(format!(
                "the limits are {MAX_HUNKS} hunks a file and {MAX_HINTS} hints a hunk; send fewer"
            ));
        }
    }
    hunks.extend(Some(hunk).filter(|hunk| !hunk.lines.is_empty()));
    Ok(hunks)
}

/// The text of an `@@` line, without the line numbers of a unified diff.
fn hint(header: &str) -> Option<&str> {
    let is_numbers = |text: &str| text.bytes().all(|byte| b"0123456789+-, ".contains(&byte));
    let text = match header.split_once("@@") {
        Some((numbers, rest)) if numbers.starts_with(" -") && is_numbers(numbers) => rest,
        _ => header.trim_end().strip_suffix("@@").unwrap_or(header),
    };
    Some(text.trim()).filter(|text| !text.is_empty())
}
