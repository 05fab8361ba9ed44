//! Watches a program until it exits, runs out of time or is cancelled, and collects its output.

use std::{
    io::{self, PipeWriter},
    os::fd::{AsFd, OwnedFd},
    time::{Duration, Instant},
};

use toolpen_protocol::tools::FullOutput;
use toolpen_sandbox::process::{Exit, Tree};

use super::{
    capture::{Cleaner, Lines, TextSink},
    excerpt::{Cap, Excerpt},
    output_reader::{OutputReader, readable},
    pty,
    transcript::Transcript,
};
use crate::cancel::Cancel;

/// The time between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(1);
/// Nobody types at a foreground terminal, so it gets a Ctrl-D whenever it is quiet for this long.
const QUIET: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Exited(Exit),
    TimedOut,
    Cancelled,
}

/// A standard input that is at its end.
pub(crate) fn empty_input() -> io::Result<std::fs::File> {
    std::fs::File::open("/dev/null")
}

/// One output of a program.
pub(crate) struct Stream {
    reader: OutputReader,
    cleaner: Cleaner,
    kept: Captured,
}

struct Captured {
    ends: Lines,
    whole: Option<Transcript>,
}

impl TextSink for Captured {
    fn print(&mut self, text: &str) {
        self.ends.print(text);
        self.whole.iter_mut().for_each(|whole| whole.print(text));
    }

    fn erase_line(&mut self) {
        self.ends.erase_line();
        self.whole.iter_mut().for_each(TextSink::erase_line);
    }
}

impl Stream {
    /// The caller hands the writer to the program, and then drops it.
    pub(crate) fn new(cap: Cap) -> io::Result<(Self, PipeWriter)> {
        OutputReader::pipe().map(|(reader, writer)| (Self::of(reader, cap), writer))
    }

    /// As [`Stream::new`], with a terminal for both the program's input and its output.
    pub(crate) fn on_pty(cap: Cap) -> io::Result<(Self, OwnedFd)> {
        pty::open().map(|(ours, theirs)| (Self::of(OutputReader::pty(ours), cap), theirs))
    }

    fn of(reader: OutputReader, cap: Cap) -> Self {
        Self {
            reader,
            cleaner: Cleaner::new(),
            kept: Captured { ends: Lines::new(cap), whole: None },
        }
    }

    pub(crate) fn keep_whole(&mut self, transcript: Transcript) {
        self.kept.whole = Some(transcript);
    }

    /// What has been written so far. Children that live on may keep writing, to no one.
    pub(crate) fn finish(self) -> Excerpt {
        self.finish_with_whole().0
    }

    /// Also tells where the whole is, if it was kept and the excerpt lacks some of it.
    pub(crate) fn finish_with_whole(self) -> (Excerpt, Option<FullOutput>) {
        let Self { reader, mut cleaner, mut kept } = self;
        cleaner.push(&reader.read_waiting(), &mut kept);
        cleaner.finish(&mut kept);
        reader.discard();
        let excerpt = kept.ends.take();
        let whole = kept.whole.as_mut().filter(|_| excerpt.omitted > 0);
        (excerpt, whole.map(Transcript::full_output))
    }
}

/// Returns as soon as the program itself has exited. Otherwise its whole tree is ended first.
pub(crate) fn watch(
    tree: &mut Tree,
    streams: &mut [&mut Stream],
    timeout: Duration,
    cancel: &Cancel,
) -> io::Result<Ending> {
    let ending = collect(tree, streams, timeout, cancel);
    if !matches!(ending, Ok(Ending::Exited(_))) {
        tree.end(GRACE);
    }
    ending
}

fn collect(
    tree: &mut Tree,
    streams: &mut [&mut Stream],
    timeout: Duration,
    cancel: &Cancel,
) -> io::Result<Ending> {
    let started = Instant::now();
    loop {
        let left = timeout.saturating_sub(started.elapsed());
        let has_pty = streams.iter().any(|stream| stream.reader.is_pty);
        let pause = if has_pty { left.min(QUIET) } else { left };
        let readers = streams.iter().filter_map(|stream| stream.reader.fd());
        let fds = [tree.as_fd(), cancel.as_fd()].into_iter().chain(readers);
        let ready = readable(fds, Some(pause))?;
        match ready[..] {
            [true, ..] => return Ok(Ending::Exited(tree.wait())),
            [_, true, ..] => return Ok(Ending::Cancelled),
            _ if left.is_zero() => return Ok(Ending::TimedOut),
            _ => {}
        }
        let open = streams.iter_mut().filter(|stream| stream.reader.fd().is_some());
        for (stream, &is_ready) in open.zip(&ready[2..]) {
            if is_ready {
                stream.cleaner.push(&stream.reader.read_ready(), &mut stream.kept);
            } else {
                stream.reader.type_end_of_file();
            }
        }
    }
}
