//! The work on one message's references, which has a deadline and can be cancelled.

use std::{
    fs::File,
    io::{self, Read},
    time::{Duration, Instant},
};

use toolpen_context::references::Pages;
use toolpen_policy::Policy;

use crate::{
    call::Call,
    files::{Latin1, text_of},
};

/// For all the references of one message together.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The work on one message.
pub(super) struct Request<'a> {
    pub call: &'a Call<'a>,
    pub policy: &'a Policy,
    deadline: Instant,
    pub pages: Pages,
}

impl<'a> Request<'a> {
    pub(super) fn new(call: &'a Call<'a>, pages: Pages) -> Self {
        Self { call, policy: &call.session.policy, deadline: Instant::now() + TIME_LIMIT, pages }
    }

    /// Fails once the time is up, or the caller has given up.
    pub(super) fn time_left(&self) -> io::Result<Duration> {
        if self.call.cancel.is_requested() {
            return Err(io::Error::other("the request was cancelled"));
        }
        self.deadline.checked_duration_since(Instant::now()).ok_or_else(|| {
            let seconds = TIME_LIMIT.as_secs();
            io::Error::other(format!("the {seconds} seconds for one message's references are up"))
        })
    }

    pub(super) fn text_of(&self, file: File) -> io::Result<Option<Box<dyn Read + '_>>> {
        text_of(CancellableFile { file, request: self }, Latin1::Decode)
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
