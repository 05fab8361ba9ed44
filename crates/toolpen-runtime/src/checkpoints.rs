//! Checkpoints around a session's calls, and the calls with which a program resets a workspace.

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{runtime::Handle, task::spawn_blocking};
use toolpen_checkpoint::{
    CallChanges, Changes, Location, Progress, Restored, Tracker, TrackerOptions, Writer,
};
use toolpen_protocol::programs;
use toolpen_sandbox::folder_name_for;

use crate::{Config, Error, Session, audit::Folder, pipeline::TOOLS_THAT_RUN_PROGRAMS};

const FILE_TOOLS: [&str; 3] = ["write_file", "patch", programs::WRITE_BYTES];
/// How long a cancelled command gets to end, while what it writes still counts as its own.
const WIND_DOWN: Duration = Duration::from_secs(1);
const PROGRESS_AFTER: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

impl Config {
    /// Where the profile keeps the checkpoints of `workspace`.
    #[doc(hidden)]
    pub fn checkpoint_location(&self, workspace: &Path) -> Location {
        Location::new(&self.profile, &folder_name_for(workspace))
    }

    /// The audit log of the session with this id.
    #[doc(hidden)]
    pub fn audit_log_of(&self, session: &str) -> PathBuf {
        Folder::of(&self.profile).path().join(format!("{session}.jsonl"))
    }

    /// The tracker for the session whose audit log is `log`, unless checkpoints are off.
    pub(crate) fn tracker(&self, log: &Path) -> Option<Tracker> {
        let keep_bytes = u64::from(self.tuning.checkpoint_keep_mb) * 1_000_000;
        let (workspace, home) = (self.policy.workspace(), self.policy.home());
        let is_too_wide = workspace.parent().is_none()
            || (self.workspace_is_implied() && home.starts_with(workspace));
        let refusal = is_too_wide.then(|| {
            format!(
                "the workspace is {workspace:?}, which holds your whole home directory; start in a \
                 project's folder, or pass --no-checkpoints"
            )
        });
        self.tuning.checkpoints.value.then(|| {
            let options = TrackerOptions {
                session: log.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
                keep_bytes: (keep_bytes > 0).then_some(keep_bytes),
                progress: Some(progress_on_terminal()),
                command: self.command_for_profile(),
                refusal,
            };
            Tracker::new(self.checkpoint_location(workspace), self.policy.clone(), options)
        })
    }
}

fn progress_on_terminal() -> Progress {
    // When to speak next, and whether the line is on the screen.
    let state = Mutex::new((None, false));
    Box::new(move |done, total| {
        let ((due, is_shown), now) = (&mut *state.lock(), Instant::now());
        let line = if total == 0 && *is_shown {
            String::new()
        } else if total > 0 && now >= *due.get_or_insert(now + PROGRESS_AFTER) {
            *due = Some(now + PROGRESS_EVERY);
            format!("toolpen: saving a checkpoint: {done} of {total} files")
        } else {
            return;
        };
        *is_shown = io::stderr().is_terminal() && write!(io::stderr(), "\r{line}\x1b[K").is_ok();
    })
}

/// A session's tracker. Its slow work is done off the runtime's threads, so reading tools go on.
#[derive(Clone)]
pub(crate) struct Checkpoints(Arc<Shared>);

struct Shared {
    tracker: Mutex<Tracker>,
    /// Calls that were cancelled, and have not been ended yet.
    cancelled: Mutex<Vec<u64>>,
}

/// A call whose changes are being followed. Dropping it counts as a cancellation.
pub(crate) struct TrackedCall<'a> {
    checkpoints: &'a Checkpoints,
    call: Option<u64>,
}

impl Checkpoints {
    pub(crate) fn new(tracker: Tracker) -> Self {
        Self(Arc::new(Shared { tracker: tracker.into(), cancelled: Mutex::default() }))
    }

    /// `None` if the tool only reads.
    pub(crate) async fn begin(&self, tool: &str, call: u64) -> Option<TrackedCall<'_>> {
        let writer = match tool {
            _ if TOOLS_THAT_RUN_PROGRAMS.contains(&tool) => Writer::Program,
            _ if FILE_TOOLS.contains(&tool) => Writer::Tool,
            _ => return None,
        };
        let tracked = TrackedCall { checkpoints: self, call: Some(call) };
        self.at_once_if_quiet(move |tracker| tracker.begin(call, writer)).await;
        Some(tracked)
    }

    pub(crate) async fn close(&self) {
        self.in_background(Tracker::close).await;
    }

    async fn at_once_if_quiet<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> T + Send + 'static,
    ) -> Option<T> {
        if self.0.cancelled.lock().is_empty()
            && let Some(mut tracker) = self.0.tracker.try_lock().filter(|it| it.is_quiet())
        {
            return Some(work(&mut tracker));
        }
        self.in_background(work).await
    }

    /// `None` if the runtime is shutting down.
    async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> T + Send + 'static,
    ) -> Option<T> {
        let shared = Arc::clone(&self.0);
        let task = spawn_blocking(move || {
            let mut tracker = shared.tracker.lock();
            let cancelled = std::mem::take(&mut *shared.cancelled.lock());
            cancelled.into_iter().for_each(|call| tracker.end_cancelled(call));
            work(&mut tracker)
        });
        task.await.ok()
    }
}

impl TrackedCall<'_> {
    pub(crate) async fn end(mut self) -> CallChanges {
        let Some(call) = self.call else { return CallChanges::default() };
        let changes = self.checkpoints.at_once_if_quiet(move |tracker| tracker.end(call)).await;
        self.call = None;
        changes.unwrap_or_default()
    }
}

impl Drop for TrackedCall<'_> {
    fn drop(&mut self) {
        let Some(call) = self.call else { return };
        self.checkpoints.0.cancelled.lock().push(call);
        // Not a strong one, which would keep a dropped session's store open.
        let shared = Arc::downgrade(&self.checkpoints.0);
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async move {
                tokio::time::sleep(WIND_DOWN).await;
                let checkpoints = Checkpoints(shared.upgrade()?);
                checkpoints.in_background(move |tracker| tracker.end_cancelled(call)).await
            });
        }
    }
}

impl Session {
    /// Saves the workspace as it is, and returns a mark for that state. A later session in the same
    /// workspace and profile can use the mark too, until this session is pruned.
    pub async fn checkpoint(&self) -> Result<String, Error> {
        self.with_tracker(Tracker::checkpoint).await
    }

    /// How the workspace differs from the mark `since`, whoever changed it. With `None`, what this
    /// session's calls have changed in all.
    pub async fn changes(&self, since: Option<&str>) -> Result<Changes, Error> {
        let since = since.map(str::to_owned);
        self.with_tracker(move |tracker| tracker.changes(since.as_deref())).await
    }

    /// Puts the workspace back as it was at `mark`, whoever has changed it since. What is
    /// overwritten is saved first, and `toolpen redo` brings it back.
    pub async fn restore(&self, mark: &str) -> Result<Restored, Error> {
        let mark = mark.to_owned();
        self.with_tracker(move |tracker| tracker.restore(&mark)).await
    }

    async fn with_tracker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let checkpoints = self.checkpoints().ok_or_else(|| {
            let remedy = "drop --no-checkpoints, and `checkpoints: false` in config.yaml";
            Error::Checkpoint(format!("checkpoints are off in this session; {remedy}"))
        })?;
        let done = checkpoints.in_background(work).await;
        done.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()))
            .map_err(|error| Error::Checkpoint(error.to_string()))
    }
}
