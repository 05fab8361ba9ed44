//! One background job, and the thread that follows its output and its end.

use std::{
    fs::File,
    hash::{BuildHasher, RandomState},
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use toolpen_policy::Denial;
use toolpen_protocol::{
    Notice,
    tools::{FullOutput, process::End},
};
use toolpen_sandbox::broker::Refusals;
use toolpen_sandbox::process::{Exit, SpawnError, Tree, local_time};

use super::{
    input::{Input, Unfinished},
    patterns::{Match, Watcher},
};
use crate::{
    cancel::Cancel,
    host::Notices,
    shell::{
        Bash, Cap, Context, Transcript,
        capture::{Cleaner, Lines, TextSink},
        linger::Linger,
        output_reader::{OutputReader, readable},
        pty,
    },
};

/// The time between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
const SHOWN_COMMAND_BYTES: usize = 1000;
const NOTICE_CHARS: usize = 2000;
/// How much of the end of the output is searched for what the policy stopped.
const EXPLAINED_CHARS: usize = 32_000;

/// Says what the policy stopped, from a job's output and whether it failed.
pub(crate) type Explainer = Box<dyn Fn(&str, bool, Option<Refusals>) -> Vec<Denial> + Send + Sync>;

pub(crate) struct Launch<'a> {
    pub bash: &'a Path,
    pub command: &'a str,
    pub context: &'a Context,
    pub pty: bool,
    pub notify_on_complete: bool,
    pub watch_patterns: &'a [String],
    pub transcript: Transcript,
    /// For the output that one call takes.
    pub cap: Cap,
    pub notices: Notices,
    pub explainer: Option<Explainer>,
}

const KILLED: End =
    End { exit_code: -15, completion_reason: "killed", termination_source: "process.kill" };

fn exited(exit: Exit) -> End {
    let exit_code = match exit {
        Exit::Code(code) => code,
        Exit::Signal(signal) => -signal,
    };
    End { exit_code, completion_reason: "exited", termination_source: "" }
}

pub(crate) struct Job {
    pub id: String,
    /// Cut short, since every result repeats it.
    pub command: String,
    pub cwd: PathBuf,
    pub pid: i32,
    pub started_at: String,
    pub notify_on_complete: bool,
    pub watch_patterns: Vec<String>,
    started: Instant,
    tree: Mutex<Tree>,
    refusals: Option<Refusals>,
    input: Mutex<Input>,
    progress: Mutex<Progress>,
    /// Set once `progress` has the end.
    ended: Cancel,
    notices: Notices,
    explainer: Option<Explainer>,
}

/// What changes while a job runs.
pub(crate) struct Progress {
    pub transcript: Transcript,
    pub end: Option<End>,
    ran_for: Option<Duration>,
    unread: Lines,
    watcher: Watcher,
    killed: bool,
    /// Calls that will themselves report the end.
    waiters: usize,
    /// Whether the agent has learnt of the end, from a call that waited or from a notice.
    told: bool,
}

impl Progress {
    /// The output since this was last asked, and where the whole is if that had to be cut.
    pub(crate) fn take_unread(&mut self) -> (String, Option<FullOutput>) {
        let excerpt = self.unread.take();
        (excerpt.text, (excerpt.omitted > 0).then(|| self.transcript.full_output()))
    }

    pub(crate) fn watch_hit(&self) -> bool {
        self.watcher.has_matched()
    }
}

impl TextSink for Progress {
    fn print(&mut self, text: &str) {
        self.transcript.print(text);
        self.unread.print(text);
        self.watcher.print(text);
    }

    fn erase_line(&mut self) {
        self.transcript.erase_line();
        self.unread.erase_line();
        self.watcher.erase_line();
    }
}

impl Job {
    pub(super) fn start(launch: Launch) -> Result<Arc<Self>, SpawnError> {
        let (input, reader, [stdin, stdout]) = connect(launch.pty)?;
        let ended = Cancel::new().map_err(io::Error::from)?;
        let Launch { bash, command, context, .. } = launch;
        let tree = Bash::start(bash, command, context, stdin.as_fd(), stdout.as_fd())?.tree;
        let reports = tree.as_fd().try_clone_to_owned();
        let shown = &command[..command.floor_char_boundary(SHOWN_COMMAND_BYTES)];
        let job = Arc::new(Self {
            id: format!("proc_{:012x}", RandomState::new().hash_one(tree.pid()) >> 16),
            command: [shown, if shown.len() < command.len() { "…" } else { "" }].concat(),
            cwd: context.cwd.clone(),
            pid: tree.pid(),
            started_at: local_time().unwrap_or_default(),
            notify_on_complete: launch.notify_on_complete,
            watch_patterns: launch.watch_patterns.to_vec(),
            started: Instant::now(),
            refusals: tree.refusals(),
            tree: Mutex::new(tree),
            input: Mutex::new(Input::new(input, launch.pty)),
            progress: Mutex::new(Progress {
                transcript: launch.transcript,
                end: None,
                ran_for: None,
                unread: Lines::new(launch.cap),
                watcher: Watcher::new(launch.watch_patterns.to_vec()),
                killed: false,
                waiters: 0,
                told: false,
            }),
            ended,
            notices: launch.notices,
            explainer: launch.explainer,
        });
        let (followed, builder) = (Arc::clone(&job), thread::Builder::new().name("job".into()));
        reports
            .and_then(|reports| builder.spawn(move || followed.follow(reader, &reports)))
            .inspect_err(|_| job.tree.lock().end(Duration::ZERO))?;
        Ok(job)
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.ended.is_requested()
    }

    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }

    pub(crate) fn uptime_seconds(&self, progress: &Progress) -> u64 {
        progress.ran_for.unwrap_or_else(|| self.started.elapsed()).as_secs()
    }

    /// What the policy has stopped, going by the end of the output.
    pub(crate) fn blocked(&self, progress: &Progress) -> Vec<Denial> {
        let Some(explainer) = &self.explainer else { return Vec::new() };
        let failed = progress.end.is_some_and(|end| end.exit_code > 0);
        explainer(progress.transcript.last_chars(EXPLAINED_CHARS), failed, self.refusals.clone())
    }

    /// Returns at the job's end, after `time`, or on `cancel`.
    pub(crate) fn wait(&self, time: Duration, cancel: &Cancel) -> MutexGuard<'_, Progress> {
        self.progress().waiters += 1;
        let _ = readable([self.ended.as_fd(), cancel.as_fd()], Some(time));
        let mut progress = self.progress();
        progress.waiters -= 1;
        // Nobody reads the result of a cancelled call.
        progress.told |= progress.end.is_some() && !cancel.is_requested();
        self.announce_end(&mut progress);
        progress
    }

    /// Ends the whole tree, also what outlived the command. Tells whether the command still ran.
    pub(crate) fn kill(&self) -> bool {
        let mut progress = self.progress();
        let was_running = progress.end.is_none();
        progress.killed |= was_running;
        drop(progress);
        self.tree.lock().end(GRACE);
        let _ = readable([self.ended.as_fd()], Some(GRACE));
        was_running
    }

    pub(crate) fn write(&self, data: &[u8], cancel: &Cancel) -> Result<(), Unfinished> {
        self.input.lock().write(data, cancel)
    }

    pub(crate) fn close_input(&self, cancel: &Cancel) -> Result<(), Unfinished> {
        self.input.lock().close(cancel)
    }

    /// Sleeps until there is news. It goes on past the end while children still print.
    fn follow(&self, mut reader: OutputReader, reports: &OwnedFd) {
        let mut cleaner = Cleaner::new();
        while self.is_running() || reader.fd().is_some() {
            let exit = self.is_running().then(|| reports.as_fd());
            let delay = self.progress().watcher.delay();
            let Ok(ready) = readable(exit.into_iter().chain(reader.fd()), delay) else {
                // Only a shortage of memory fails a poll, and that may pass.
                thread::sleep(GRACE);
                continue;
            };
            if exit.is_some() && ready[0] {
                let exit = self.tree.lock().wait();
                self.read_the_rest(&mut reader, &mut cleaner);
                let mut progress = self.progress();
                cleaner.push(&reader.read_waiting(), &mut *progress);
                cleaner.finish(&mut *progress);
                self.record_end(exit, progress);
                continue;
            }
            let bytes = if ready.last() == Some(&true) { reader.read_ready() } else { Vec::new() };
            let mut progress = self.progress();
            cleaner.push(&bytes, &mut *progress);
            if progress.watcher.delay() == Some(Duration::ZERO) {
                self.announce_match(&mut progress);
            }
        }
    }

    fn read_the_rest(&self, reader: &mut OutputReader, cleaner: &mut Cleaner) {
        let mut linger = Linger::begin();
        loop {
            let Some(pause) = linger.pause(&self.tree.lock(), [&*reader]) else { return };
            if readable(reader.fd(), Some(pause)).is_ok_and(|ready| ready == [true]) {
                cleaner.push(&reader.read_ready(), &mut *self.progress());
            }
        }
    }

    fn record_end(&self, exit: Exit, mut progress: MutexGuard<Progress>) {
        progress.end = Some(if progress.killed { KILLED } else { exited(exit) });
        progress.ran_for = Some(self.started.elapsed());
        self.announce_match(&mut progress);
        self.announce_end(&mut progress);
        self.ended.request();
        drop(progress);
        self.input.lock().release();
    }

    fn announce_match(&self, progress: &mut Progress) {
        if let Some(Match { pattern, line }) = progress.watcher.take() {
            let event = format!("matched watch pattern \"{pattern}\"");
            self.post(&event, "Matched output", &line, progress);
        }
    }

    fn announce_end(&self, progress: &mut Progress) {
        let is_news = !progress.told && !progress.killed && progress.waiters == 0;
        if let Some(end) = progress.end.filter(|_| self.notify_on_complete && is_news) {
            progress.told = true;
            let event = format!("completed (exit code {})", end.exit_code);
            let tail = progress.transcript.last_chars(NOTICE_CHARS);
            let heading =
                if progress.transcript.is_whole(tail) { "Output" } else { "End of output" };
            self.post(&event, heading, tail, progress);
        }
    }

    fn post(&self, event: &str, heading: &str, output: &str, progress: &Progress) {
        let Self { id, command, .. } = self;
        let blocked: String =
            self.blocked(progress).iter().map(|denial| format!("\nBlocked: {denial}")).collect();
        let text = format!(
            "[IMPORTANT: Background process {id} {event}.\nCommand: {command}\n{heading}:\n{output}{blocked}]"
        );
        self.notices.post(Notice::new(id.clone(), text));
    }
}

/// Our ends of a job's input and output, and then its own.
fn connect(on_pty: bool) -> io::Result<(File, OutputReader, [OwnedFd; 2])> {
    if on_pty {
        let (ours, theirs) = pty::open()?;
        return Ok((ours.try_clone()?, OutputReader::pty(ours), [theirs.try_clone()?, theirs]));
    }
    let ((stdin, input), (reader, stdout)) = (io::pipe()?, OutputReader::pipe()?);
    rustix::io::ioctl_fionbio(&input, true)?;
    Ok((OwnedFd::from(input).into(), reader, [stdin.into(), stdout.into()]))
}
