//! Gives `@` references their files, folders and diffs, each judged as `read_file` would judge it.

mod changes;
mod folders;
mod git;
mod request;

use std::{
    fs::File,
    io::{self, Read},
    mem,
    path::{Path, PathBuf},
};

use toolpen_context::{
    Files, OpenError, Opened,
    references::{self, Expansion, GitError, GitQuery, Name, Pages, Patch, Sources, Tree},
};

use self::request::Request;
use crate::{PolicyFiles, call::Call, files::decode_line, outcome::Outcome};

/// Expands the references in `text`, for a context of `window` tokens.
pub(crate) fn expand(text: &str, window: usize, pages: Pages, call: &Call) -> Outcome<Expansion> {
    let mut expansion = references::expand(text, window, &Request::new(call, pages));
    Outcome { touched: mem::take(&mut expansion.attached), result: Ok(expansion) }
}

/// Each way to finish the last reference in `text`, as the whole new text.
pub(crate) fn complete(text: &str, call: &Call) -> Vec<String> {
    references::complete(text, &Request::new(call, Pages::new()))
}

impl Files for Request<'_> {
    fn open(&self, path: &Path) -> Result<Opened, OpenError> {
        PolicyFiles(self.policy).open(path)
    }
}

impl Sources for Request<'_> {
    fn absolute(&self, path: &str) -> PathBuf {
        self.call.absolute(path)
    }

    fn text(&self, file: File) -> io::Result<Option<Box<dyn Read + '_>>> {
        self.text_of(file)
    }

    fn decode(&self, lines: &[u8]) -> String {
        decode_line(lines)
    }

    fn tree(&self, path: &Path) -> Result<Tree, String> {
        folders::tree(self, path)
    }

    fn names(&self, folder: &Path, prefix: &str) -> Vec<Name> {
        folders::names(self.policy, folder, prefix)
    }

    fn git(&self, query: GitQuery, max_bytes: usize) -> Result<Patch, GitError> {
        changes::patch(&git::Repository::around_cwd(self)?, self.policy, query, max_bytes)
    }

    fn pages(&self) -> &Pages {
        &self.pages
    }
}
