//! `read_file`: one page of a text file or notebook, with line numbers, or an image.

mod image;
mod notebook;
mod page;

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolpen_policy::resolve;

use self::{
    image::Image,
    page::{Page, Request},
};
use super::Tool;
use crate::{
    call::Call,
    files::{AccessError, NOT_TEXT, near_names, open_for_read, sniff},
    outcome::{Failure, Outcome},
};

pub(crate) struct ReadFile;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// Absolute, `~/…`, or relative to the terminal's directory.
    path: String,
    /// First line, from 1.
    #[serde(default = "first_line")]
    offset: i64,
    /// Most lines to return.
    #[serde(default = "default_limit")]
    limit: i64,
}

fn first_line() -> i64 {
    1
}

fn default_limit() -> i64 {
    500
}

#[derive(Default, Serialize)]
pub(crate) struct Output {
    content: String,
    total_lines: usize,
    file_size: u64,
    truncated: bool,
    is_binary: bool,
    is_image: bool,
    #[serde(flatten)]
    image: Option<Image>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    extracted_document: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    /// Whether it shows all that the file holds.
    #[serde(skip)]
    is_whole: bool,
}

impl Tool for ReadFile {
    const NAME: &'static str = "read_file";
    const DESCRIPTION: &'static str = "Read a page of a text file or notebook, or see an image. \
        Each line comes as `NUMBER|text`; the prefix is not in the file. If `truncated`, go on \
        from `next_offset`.";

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
                let similar = match error {
                    AccessError::NotFound => near_names(&call.session.policy, &path, &args.path),
                    _ => Vec::new(),
                };
                let mut failure = with_empty_page(error.into_failure("read", &path), 0, false);
                if !similar.is_empty() {
                    failure = failure.with("similar_files", similar);
                }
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
        with_empty_page(failure, file_size, is_binary)
    };
    let broken = |error: io::Error| failed(&error, false);
    if notebook::is_named_as_one(path) {
        if let Some(json) = text_of(file).map_err(broken)? {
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
    if let Some(text) = text_of(file).map_err(broken)? {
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

/// The file's text with no BOM and no UTF-16, unless it is binary.
fn text_of(file: &File) -> io::Result<Option<Box<dyn Read + '_>>> {
    Ok(sniff(file)?.map(|(encoding, stored)| {
        if encoding.is_utf16() { encoding.transcode(stored) } else { Box::new(stored) }
    }))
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
    let Page { content, shown, total_lines, is_full, has_cut_line } =
        page::read(text, &request, || call.cancel.is_requested())?;

    let (first, next) = (request.first, request.first + shown);
    let truncated = next <= total_lines;
    let hint = if truncated {
        Some(format!("lines {first}-{} of {total_lines}; use offset={next} to go on", next - 1))
    } else {
        (shown == 0 && first > 1)
            .then(|| format!("offset {first} is past the end: the file has {total_lines} lines"))
    };
    Ok(Output {
        content,
        total_lines,
        truncated,
        truncated_by: is_full.then_some("bytes"),
        next_offset: truncated.then_some(next),
        hint,
        is_whole: first == 1 && !truncated && !has_cut_line,
        ..Output::default()
    })
}

fn with_empty_page(failure: Failure, file_size: u64, is_binary: bool) -> Failure {
    failure
        .with("content", "")
        .with("total_lines", 0)
        .with("file_size", file_size)
        .with("truncated", false)
        .with("is_binary", is_binary)
        .with("is_image", false)
}
