//! `read_file`: one page of a text file or notebook, with line numbers, or an image.

mod image;
mod notebook;
mod page;

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use toolpen_policy::resolve;
use toolpen_protocol::tools::read_file::{self, Args, Failed, Output};

use self::page::{Page, Request};
use crate::{
    call::Call,
    files::{AccessError, Latin1, NOT_TEXT, near_names, open_for_read, text_of},
    outcome::{Failure, Outcome},
    tool::Tool,
};

pub(crate) struct ReadFile;

impl Tool for ReadFile {
    const NAME: &'static str = read_file::NAME;

    type Args = Args;
    type Output = Output;

    fn run(args: Args, call: &Call) -> Outcome<Output> {
        let path = call.absolute(&args.path);
        match open_for_read(&call.session.policy, &path) {
            Ok(file) => {
                let (real_path, metadata) = (file.real_path().to_owned(), file.metadata().clone());
                let result = read(&args, call, &path, &file.into_file(), metadata.len());
                if let Ok(output) = &result {
                    call.session.files.note_read(&real_path, &metadata, output.is_whole);
                }
                Outcome { result, touched: vec![real_path] }
            }
            Err(error) => {
                let similar_files = match error {
                    AccessError::NotFound => near_names(&call.session.policy, &path, &args.path),
                    _ => Vec::new(),
                };
                let failure = error
                    .into_failure("read", &path)
                    .with(Failed { similar_files, ..Failed::default() });
                Outcome { result: Err(failure), touched: vec![resolve(&path)] }
            }
        }
    }
}

fn read(
    args: &Args,
    call: &Call,
    path: &Path,
    file: &File,
    file_size: u64,
) -> Result<Output, Failure> {
    let failed = |cause: &dyn std::fmt::Display, is_binary| {
        let failure = Failure::new(format!("cannot read {path:?}: {cause}"));
        failure.with(Failed { file_size, is_binary, ..Failed::default() })
    };
    let broken = |error: io::Error| failed(&error, false);
    if notebook::is_named_as_one(path) {
        if let Some(json) = text_of(file, Latin1::Keep).map_err(broken)? {
            match notebook::to_text(json, file_size) {
                Ok(text) => {
                    let page = page_of(text.as_bytes(), args, call).map_err(broken)?;
                    return Ok(Output { file_size, extracted_document: true, is_whole: false, ..page });
                }
                Err(cause) => call.warn(format!(
                    "{path:?} is shown as plain text, since it cannot be read as a notebook: {cause}."
                )),
            }
        }
        (&mut &*file).rewind().map_err(broken)?;
    }
    if let Some(text) = text_of(file, Latin1::Keep).map_err(broken)? {
        return Ok(Output { file_size, ..page_of(text, args, call).map_err(broken)? });
    }
    let image = image::read(file, file_size).map_err(|error| failed(&error, true))?;
    let image = Some(image.ok_or_else(|| failed(&NOT_TEXT, true))?);
    Ok(Output {
        file_size,
        is_binary: true,
        is_image: true,
        image,
        is_whole: true,
        ..Output::default()
    })
}

fn page_of(text: impl Read, args: &Args, call: &Call) -> io::Result<Output> {
    let settings = &call.session.settings;
    let at_least_one = |number: i64| usize::try_from(number).unwrap_or(1).max(1);
    let request = Request {
        first: at_least_one(args.offset),
        max_lines: at_least_one(args.limit).min(settings.max_read_lines),
        max_line_chars: settings.max_line_chars,
        max_chars: settings.max_read_chars,
    };
    let Page { content, shown, total_lines, is_full, first_cut_line } =
        page::read(text, &request, || call.cancel.is_requested())?;

    let (first, next) = (request.first, request.first + shown);
    let truncated = next <= total_lines;
    let hint = if truncated {
        Some(format!("lines {first}-{} of {total_lines}; use offset={next} to go on", next - 1))
    } else {
        (shown == 0 && first > 1)
            .then(|| format!("offset {first} is past the end: the file has {total_lines} lines"))
    };
    let cut = first_cut_line.map(|line| {
        format!(
            "lines over {} characters are cut, first line {line}; see the rest in the terminal, as \
             with `sed -n {line}p`",
            request.max_line_chars
        )
    });
    let hint = hint.into_iter().chain(cut).reduce(|one, other| format!("{one}; {other}"));
    Ok(Output {
        truncated_lines: first_cut_line.is_some(),
        content,
        total_lines,
        truncated,
        truncated_by: is_full.then_some("bytes"),
        next_offset: truncated.then_some(next),
        hint,
        is_whole: first == 1 && !truncated && first_cut_line.is_none(),
        ..Output::default()
    })
}
