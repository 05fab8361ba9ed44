//! Gives `@` references their files, folders and diffs, each judged as `read_file` would judge it.

mod changes;
mod folders;
mod git;

use std::{
    fs::File,
    io::{self, Read},
    mem,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use toolpen_context::{
    Files, OpenError, Opened,
    references::{self, Expansion, GitError, GitQuery, Name, Pages, Patch, Sources, Tree},
};
use toolpen_policy::Policy;

use crate::{
    PolicyFiles,
    call::Call,
    files::{decode_line, sniff, transcode},
    outcome::Outcome,
};

/// For all the references of one message together.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Expands the references in `text`, for a context of `window` tokens.
pub(crate) fn expand(text: &str, window: usize, pages: Pages, call: &Call) -> Outcome<Expansion> {
    let mut expansion = references::expand(text, window, &Request { pages, ..Request::new(call) });
    Outcome { touched: mem::take(&mut expansion.attached), result: Ok(expansion) }
}

/// Each way to finish the last reference in `text`, as the whole new text.
pub(crate) fn complete(text: &str, call: &Call) -> Vec<String> {
    references::complete(text, &Request::new(call))
}

/// The work on one message.
struct Request<'a> {
    call: &'a Call<'a>,
    policy: &'a Policy,
    deadline: Instant,
    pages: Pages,
}

impl<'a> Request<'a> {
    fn new(call: &'a Call<'a>) -> Self {
        Self {
            call,
            policy: &call.session.policy,
            deadline: Instant::now() + TIME_LIMIT,
            pages: Pages::new(),
        }
    }

    /// Fails once the time is up, or the caller has given up.
    fn time_left(&self) -> io::Result<Duration> {
        if self.call.cancel.is_requested() {
            return Err(io::Error::other("the request was cancelled"));
        }
        self.deadline.checked_duration_since(Instant::now()).ok_or_else(|| {
            let seconds = TIME_LIMIT.as_secs();
            io::Error::other(format!("the {seconds} seconds for one message's references are up"))
        })
    }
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
        let sniffed = sniff(CancellableFile { file, request: self })?;
        Ok(sniffed.map(|(encoding, bytes)| transcode(encoding, bytes)))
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

/// A file that stops being readable with the request, however far away the lines asked for are.
struct CancellableFile<'a> {
    file: File,
    request: &'a Request<'a>,
}

impl Read for CancellableFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.request.time_left()?;
        self.file.read(buffer)
    }
}
