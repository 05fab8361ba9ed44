//! `write_file`: makes a file, or replaces its text and keeps how that is stored.

use std::path::Path;

use toolpen_policy::resolve;
use toolpen_protocol::tools::write_file::{self, Args, Failed, Output};

use crate::{
    call::Call,
    files::{AccessError, Content, Document, Edit, MAX_EDIT_BYTES, lint, lookalike},
    outcome::{Failure, Outcome},
    tool::Tool,
};

pub(crate) struct WriteFile;

impl Tool for WriteFile {
    const NAME: &'static str = write_file::NAME;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        let path = call.absolute(&args.path);
        let edit = Edit::begin(call, &path);
        let real_path = edit.as_ref().map_or_else(|_| resolve(&path), |it| it.real_path().into());
        let result = edit
            .and_then(|edit| if args.create_only { edit.only_new() } else { Ok(edit) })
            .and_then(|edit| write(call, edit, &real_path, &args.content))
            .map_err(|error| error.into_failure("write", &path))
            .map_err(|failure: Failure| {
                let resolved_path = real_path.to_string_lossy().into_owned();
                failure.with(Failed { resolved_path, ..Failed::default() })
            });
        Outcome { result, touched: vec![real_path] }
    }
}

fn write(call: &Call, edit: Edit, real_path: &Path, content: &str) -> Result<Output, AccessError> {
    let old = match edit.read(MAX_EDIT_BYTES) {
        Err(AccessError::NotFound) => {
            if let Some(twin) = lookalike(&call.session.policy, real_path) {
                call.warn(format!(
                    "This is a new file. {twin:?} looks the same, but is spelled otherwise."
                ));
            }
            None
        }
        stored => Document::decode(stored?),
    };
    let bytes = match &old {
        None => content.as_bytes().to_vec(),
        Some(old) => old.rewritten(content).unwrap_or_else(|lacking| {
            call.warn(format!("The file was Latin-1, which lacks {lacking:?}; it is now UTF-8."));
            old.with_own_endings(content).into_bytes()
        }),
    };
    let dirs_created = edit.save(Content::Bytes(&bytes), true)?;
    if looks_like_a_page(content) {
        call.warn("The lines start with read_file's `NUMBER|` prefixes, which were written too.");
    }
    let resolved_path = real_path.to_string_lossy().into_owned();
    Ok(Output {
        bytes_written: bytes.len(),
        dirs_created,
        lint: lint(call, real_path, old.as_ref().map(Document::text), &bytes),
        files_modified: [resolved_path.clone()],
        resolved_path,
    })
}

/// Only worth a warning: a table with `|` between its columns can look the same.
fn looks_like_a_page(content: &str) -> bool {
    let number = |line: &str| line.split_once('|')?.0.parse::<u32>().ok().map(u64::from);
    let mut numbers = content.lines().map(number);
    let Some(Some(first)) = numbers.next() else { return false };
    content.lines().nth(1).is_some() && numbers.zip(first + 1..).all(|(it, due)| it == Some(due))
}
