//! `patch`: replaces text in a file, and changes no byte outside the match.

mod diff;
mod folding;
mod matching;
mod nearest;
mod occurrences;
mod replacement;
pub(crate) mod v4a;

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use toolpen_policy::resolve;
use toolpen_protocol::tools::patch::{self, Args, Failed, Output, Replaced};

use self::{
    matching::{Choice, Strategy},
    replacement::{Replacement, Splice},
};
use crate::{
    call::Call,
    files::{AccessError, Content, Document, Edit, MAX_EDIT_BYTES, NOT_TEXT, lint, near_names},
    outcome::{Failure, Outcome},
    tool::Tool,
};

const MAX_MATCHES: usize = 1_000_000;
const MAX_LINES_NAMED: usize = 10;

pub(crate) struct Patch;

impl Tool for Patch {
    const NAME: &'static str = patch::NAME;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        let mut touched = Vec::new();
        let result = match (args.mode.as_deref(), args.patch.as_deref(), &args.old_string) {
            (Some("patch"), Some(patch), _) | (None, Some(patch), None) => {
                v4a::run(call, patch, &mut touched).map(Output::Patched)
            }
            (Some("patch"), None, _) => Err(Failure::new("`patch` is missing; send the V4A text")),
            (None, Some(_), Some(_)) => {
                Err(Failure::new("both patch and old_string are given; send one of them"))
            }
            (None | Some("replace"), ..) => {
                replace(call, &args, &mut touched).map(Output::Replaced)
            }
            (Some(mode), ..) => {
                Err(Failure::new(format!("mode {mode:?} is unknown; send `replace` or `patch`")))
            }
        };
        Outcome { result: result.map_err(|failure| failure.with(Failed::default())), touched }
    }
}

fn replace(call: &Call, args: &Args, touched: &mut Vec<PathBuf>) -> Result<Replaced, Failure> {
    let request = Request::new(args)?;
    let path = call.absolute(request.path);
    let edit = Edit::begin(call, &path);
    touched.push(edit.as_ref().map_or_else(|_| resolve(&path), |it| it.real_path().into()));
    request.apply(call, edit.map_err(|error| error.into_failure("patch", &path))?, &path)
}

/// The arguments of replace mode, all present and fit for use.
struct Request<'a> {
    path: &'a str,
    old: &'a str,
    new: &'a str,
    replace_all: bool,
}

impl<'a> Request<'a> {
    fn new(args: &'a Args) -> Result<Self, Failure> {
        let required = |name: &str, value: &'a Option<String>| {
            value.as_deref().ok_or_else(|| {
                Failure::new(format!("`{name}` is missing; send path, old_string and new_string"))
            })
        };
        let path = required("path", &args.path)?;
        let old = args.old_string.as_deref().ok_or_else(|| {
            Failure::new(
                "`old_string` is missing or empty; send the text to replace, or use write_file",
            )
        })?;
        let new = required("new_string", &args.new_string)?;
        if old == new {
            Err(Failure::new("old_string equals new_string; send the changed text as new_string"))
        } else {
            Ok(Self { path, old, new, replace_all: args.replace_all })
        }
    }

    fn apply(&self, call: &Call, edit: Edit, path: &Path) -> Result<Replaced, Failure> {
        let failed = |cause: &str| Failure::new(format!("cannot patch {path:?}: {cause}"));
        let stored =
            edit.read(MAX_EDIT_BYTES + 1).map_err(|it| unreadable(call, it, path, self.path))?;
        if stored.len() > MAX_EDIT_BYTES {
            return Err(failed(&too_large("it is")));
        }
        let document = Document::decode(stored).ok_or_else(|| failed(NOT_TEXT))?;
        let (old, new) = (document.as_shown(self.old), document.as_shown(self.new));
        let request = Request { old: &old, new: &new, ..*self };
        let (strategy, splices) =
            request.splices(document.text()).map_err(|cause| failed(&cause))?;
        let bytes = document.spliced(&splices).map_err(|it| failed(&lacks(it)))?;
        let real_path = edit.real_path().to_owned();
        let resolved_path = real_path.to_string_lossy().into_owned();
        edit.save(Content::Bytes(&bytes), false)
            .map_err(|error| error.into_failure("patch", path))?;
        let max_chars = call.session.settings.max_output_chars;
        Ok(Replaced {
            success: true,
            diff: diff::capped(diff::unified(&resolved_path, document.text(), &splices), max_chars),
            files_modified: [resolved_path.clone()],
            lint: lint(call, &real_path, Some(document.text()), &bytes),
            resolved_path,
            strategy,
            replacements: splices.len(),
        })
    }

    /// What to put where in `text`, or why nothing can be.
    fn splices(&self, text: &str) -> Result<(Strategy, Vec<Splice>), String> {
        let choice = Choice { limit: MAX_MATCHES + 1, apart: self.replace_all };
        let Some((strategy, ranges)) = matching::find(text, self.old, choice) else {
            return Err(nearest::explain_miss("old_string", text, self.old));
        };
        if ranges.len() > MAX_MATCHES {
            return Err(format!("old_string occurs over {MAX_MATCHES} times; use `sed` instead"));
        }
        if ranges.len() > 1 && !self.replace_all {
            return Err(ambiguous(text, &ranges));
        }
        if ranges.len().saturating_mul(self.new.len()) > MAX_EDIT_BYTES {
            return Err(too_large("the new text would be"));
        }
        let splices = Replacement::new(self.old, self.new, strategy).fit_all(text, ranges);
        if splices.iter().all(|(range, new)| text[range.clone()] == *new) {
            return Err("the text that old_string matches already reads as new_string".into());
        }
        Ok((strategy, splices))
    }
}

fn unreadable(call: &Call, error: AccessError, path: &Path, asked: &str) -> Failure {
    let is_missing = matches!(error, AccessError::NotFound);
    let failure = error.into_failure("patch", path);
    let similar_files =
        if is_missing { near_names(&call.session.policy, path, asked) } else { Vec::new() };
    failure.with(Failed { similar_files, ..Failed::default() })
}

fn lacks(char: char) -> String {
    format!(
        "it is Latin-1, which lacks {char:?}; write that character as an escape, or convert the \
         file with `iconv` first"
    )
}

fn too_large(subject: &str) -> String {
    format!("{subject} over the limit of {} MiB; use `sed` in the terminal", MAX_EDIT_BYTES >> 20)
}

fn ambiguous(text: &str, ranges: &[Range<usize>]) -> String {
    let line_of = |range: &Range<usize>| text[..range.start].matches('\n').count() + 1;
    let lines: Vec<_> =
        ranges.iter().take(MAX_LINES_NAMED).map(|it| line_of(it).to_string()).collect();
    let more = if ranges.len() > lines.len() { ", …" } else { "" };
    format!(
        "old_string has {} matches (lines {}{more}); add neighbouring lines to single one out, or \
         set replace_all",
        ranges.len(),
        lines.join(", ")
    )
}
