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
    linger::Linger,
    output_reader::{OutputReader, readable},
    pty,
    transcript::Transcript,
};
use crate::cancel::Cancel;

/// The time between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(1);
/// Nobody types at a foreground terminal, so it gets a Ctrl-D whenever it is quiet for this long.
const QUIET: Duration = Duration::from_millis(200);

/// The warning for a stream that [is cut short](Stream::is_cut_short).
pub(crate) const CUT_SHORT: &str = "A process that the program left behind was still at work, and \
    what it prints from now on is dropped; send that to a file, or wait for it.";

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Exited(Exit),
    TimedOut,
    /// By the caller, or since a stream has had enough.
    Cancelled,
}

/// A standard input that is at its end.
pub(crate) fn empty_input() -> io::Result<std::fs::File> {
    std::fs::File::open("/dev/null")
}

/// What becomes of the bytes that a program prints.
pub(crate) trait Keep {
    fn keep(&mut self, bytes: &[u8]);

    /// Whether the program should be ended for printing so much.
    fn has_had_enough(&self) -> bool {
        false
    }
}

/// One output of a program.
pub(crate) struct Stream<K = Text> {
    reader: OutputReader,
    kept: K,
    /// Whether a child was still passing on output when the wait for it ran out.
    pub is_cut_short: bool,
}

/// Output as a model is shown it.
pub(crate) struct Text {
    cleaner: Cleaner,
    captured: Captured,
}

impl Text {
    fn new(cap: Cap) -> Self {
        Self { cleaner: Cleaner::new(), captured: Captured { ends: Lines::new(cap), whole: None } }
    }
}

impl Keep for Text {
    fn keep(&mut self, bytes: &[u8]) {
        self.cleaner.push(bytes, &mut self.captured);
    }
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

impl<K: Keep> Stream<K> {
    /// The caller hands the writer to the program, and then drops it.
    pub(crate) fn keeping(kept: K) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = OutputReader::pipe()?;
        Ok((Self { reader, kept, is_cut_short: false }, writer))
    }

    /// What has been written so far. Children that live on may keep writing, to no one.
    pub(crate) fn into_kept(mut self) -> K {
        self.kept.keep(&self.reader.read_waiting());
        self.reader.discard();
        self.kept
    }
}

impl Stream {
    pub(crate) fn new(cap: Cap) -> io::Result<(Self, PipeWriter)> {
        Self::keeping(Text::new(cap))
    }

    /// As [`Stream::new`], with a terminal for both the program's input and its output.
    pub(crate) fn on_pty(cap: Cap) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = pty::open()?;
        let reader = OutputReader::pty(ours);
        Ok((Self { reader, kept: Text::new(cap), is_cut_short: false }, theirs))
    }

    pub(crate) fn keep_whole(&mut self, transcript: Transcript) {
        self.kept.captured.whole = Some(transcript);
    }

    pub(crate) fn finish(self) -> Excerpt {
        self.finish_with_whole().0
    }

    /// Also tells where the whole is, if it was kept and the excerpt lacks some of it.
    pub(crate) fn finish_with_whole(self) -> (Excerpt, Option<FullOutput>) {
        let Text { mut cleaner, mut captured } = self.into_kept();
        cleaner.finish(&mut captured);
        let excerpt = captured.ends.take();
        let whole = captured.whole.as_mut().filter(|_| excerpt.omitted > 0);
        (excerpt, whole.map(Transcript::full_output))
    }
}

/// Returns once the program itself has exited, and its filters have passed on what it printed.
/// Otherwise its whole tree is ended first.
pub(crate) fn watch<K: Keep>(
    tree: &mut Tree,
    streams: &mut [&mut Stream<K>],
    timeout: Duration,
    cancel: &Cancel,
) -> io::Result<Ending> {
    let ending = collect(tree, streams, timeout, cancel);
    if matches!(ending, Ok(Ending::Exited(_))) {
        collect_the_rest(tree, streams)?;
    } else {
        tree.end(GRACE);
    }
    ending
}

fn collect<K: Keep>(
    tree: &mut Tree,
    streams: &mut [&mut Stream<K>],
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
            _ => read(streams, &ready[2..], OutputReader::type_end_of_file),
        }
        if streams.iter().any(|stream| stream.kept.has_had_enough()) {
            return Ok(Ending::Cancelled);
        }
    }
}

fn collect_the_rest<K: Keep>(tree: &Tree, streams: &mut [&mut Stream<K>]) -> io::Result<()> {
    let mut linger = Linger::begin();
    while let Some(pause) = linger.pause(tree, streams.iter().map(|stream| &stream.reader)) {
        let ready = readable(streams.iter().filter_map(|it| it.reader.fd()), Some(pause))?;
        read(streams, &ready, |_| {});
    }
    streams.iter_mut().for_each(|stream| stream.is_cut_short = linger.gave_up);
    Ok(())
}

/// `ready` has an entry for each stream that is still open.
fn read<K: Keep>(streams: &mut [&mut Stream<K>], ready: &[bool], if_quiet: fn(&OutputReader)) {
    let open = streams.iter_mut().filter(|stream| stream.reader.fd().is_some());
    for (stream, &is_ready) in open.zip(ready) {
        if is_ready {
            stream.kept.keep(&stream.reader.read_ready());
        } else {
            if_quiet(&stream.reader);
        }
    }
}
