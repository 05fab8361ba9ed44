//! The Python that runs one script: a fresh one, or a spare that is still as a fresh one would be.

use std::{
    ffi::OsStr,
    fs,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd, RawFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use toolpen_policy::stamp::Stamp;
use toolpen_protocol::{CodeMode, Settings};
use toolpen_sandbox::process::{Program, SpawnError, Tree};

use super::script_folder::ScriptFolder;
use crate::shell::{Cap, Context, LIFETIME, StartConditions, Stream, empty_input, readable};

const MAX_STDERR_BYTES: usize = 10_000;
/// `runner.py` names both by number.
const GO_FD: RawFd = 240;
const SOURCES_FD: RawFd = 241;
/// A spare that is still starting gets this long, which a fresh one would need too.
const PATIENCE: Duration = Duration::from_millis(500);
const MAX_SOURCES_BYTES: usize = 1 << 20;

const SETTINGS: [(&str, &str); 4] = [
    // No `__pycache__` appears in the workspace.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // What was printed survives a timeout or a crash.
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONIOENCODING", "utf-8"),
    ("PYTHONUTF8", "1"),
];

pub(super) struct Python {
    pub tree: Tree,
    pub stdout: Stream,
    pub stderr: Stream,
    /// Where it really started.
    pub context: Context,
}

impl Python {
    /// `line` is a spare's two pipes. Without it, the script must be in its folder already.
    pub(super) fn start(
        conditions: &StartConditions,
        folder: &ScriptFolder,
        settings: &Settings,
        line: Option<[BorrowedFd; 2]>,
    ) -> Result<Self, SpawnError> {
        let mut context = conditions.context.clone();
        if matches!(settings.code_mode, CodeMode::Strict) {
            context.cwd = folder.empty_directory()?;
        }
        context.env.extend(SETTINGS.map(|(name, value)| (name.into(), value.into())));
        folder.offer_modules(&mut context);
        let (stdout, stdout_writer) = Stream::new(Cap::Bytes(settings.max_output_chars))?;
        let (stderr, stderr_writer) = Stream::new(Cap::Bytes(MAX_STDERR_BYTES))?;
        let stdin = empty_input()?;
        let streams = [(0, stdin.as_fd()), (1, stdout_writer.as_fd()), (2, stderr_writer.as_fd())];
        let wait = if line.is_some() { LIFETIME.as_secs() } else { 0 };
        let line = [GO_FD, SOURCES_FD].into_iter().zip(line.into_iter().flatten());
        let tree = Tree::spawn(&Program {
            path: &conditions.program,
            args: std::iter::once((&conditions.program).into())
                .chain(folder.arguments(wait))
                .collect(),
            env: context.program_env(),
            cwd: &context.cwd,
            descriptors: streams.into_iter().chain(line).collect(),
        })?;
        Ok(Self { tree, stdout, stderr, context })
    }
}

/// A Python that has started up, and waits for its script.
pub(crate) struct SparePython {
    python: Python,
    folder: ScriptFolder,
    go: PipeWriter,
    /// On which it lists the files that its start rests on.
    sources: PipeReader,
    born: SystemTime,
}

impl SparePython {
    pub(super) fn start(
        conditions: &StartConditions,
        scratch: &Path,
        settings: &Settings,
    ) -> Option<Self> {
        let (folder, born) = (ScriptFolder::new(scratch).ok()?, SystemTime::now());
        let ((waiting, go), (sources, listing)) = (io::pipe().ok()?, io::pipe().ok()?);
        let python =
            Python::start(conditions, &folder, settings, Some([waiting.as_fd(), listing.as_fd()]));
        Some(Self { python: python.ok()?, folder, go, sources, born })
    }

    /// `None` if the script has not run, and needs a fresh Python.
    pub(super) fn run(mut self, program: &Path, code: &str) -> Option<(Python, ScriptFolder)> {
        let is_fit = self.python.tree.resume() && self.is_current(program).is_some();
        if is_fit && self.folder.put(code).and_then(|()| self.go.write_all(b".")).is_ok() {
            return Some((self.python, self.folder));
        }
        self.end();
        None
    }

    pub(crate) fn end(self) {
        self.python.tree.end(Duration::ZERO);
    }

    /// The list is the interpreter's path, then for each file its path and `inode changed`.
    fn is_current(&mut self, program: &Path) -> Option<()> {
        let listed = self.read_sources()?;
        let mut fields = listed.strip_suffix(b"\0\0")?.split(|byte| *byte == 0);
        // A version manager's shim chooses anew each time.
        (fields.next()? == program.as_os_str().as_bytes()).then_some(())?;
        while let Some(path) = fields.next() {
            let now = fs::metadata(OsStr::from_bytes(path)).ok();
            let stamp = now.as_ref().map_or("-".to_owned(), |found| {
                let changed = i128::from(found.ctime()) * 1_000_000_000;
                format!("{} {}", found.ino(), changed + i128::from(found.ctime_nsec()))
            });
            // It may have changed between being read and being listed.
            let is_settled = now.is_none_or(|found| Stamp::of(&found).was_settled_at(self.born));
            (is_settled && fields.next()? == stamp.as_bytes()).then_some(())?;
        }
        Some(())
    }

    fn read_sources(&mut self) -> Option<Vec<u8>> {
        let (deadline, mut listed, mut piece) = (Instant::now() + PATIENCE, Vec::new(), [0; 8192]);
        while !listed.ends_with(b"\0\0") && listed.len() < MAX_SOURCES_BYTES {
            let left = deadline.checked_duration_since(Instant::now())?;
            readable([self.sources.as_fd()], Some(left)).ok()?[0].then_some(())?;
            let count = self.sources.read(&mut piece).ok().filter(|count| *count > 0)?;
            listed.extend(&piece[..count]);
        }
        Some(listed)
    }
}
