//! A profile's `audit` folder: how logs are named, and when they are removed.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use tempfile::TempPath;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Pruning reads the whole folder, which each start cannot afford.
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);
/// Its time is that of the last pruning.
const STAMP: &str = ".pruned";
/// A log's name, up to the process id.
const NAME_SHAPE: &str = "00000000T000000.000000Z-";
const LOG: &str = "jsonl";
const DRAFT: &str = "draft";

/// How much is kept. Zero is no limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retention {
    pub days: u32,
    pub megabytes: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { days: 90, megabytes: 1000 }
    }
}

pub(crate) struct Folder(PathBuf);

impl Folder {
    /// The extension of a session's control socket.
    pub(crate) const SOCKET: &str = "sock";

    pub(crate) fn of(profile: &Path) -> Self {
        Self(profile.join("audit"))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// It must exist before a sandbox does, since only what exists can be masked.
    pub(crate) fn prepare(&self, retention: Retention) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let stamp = self.0.join(STAMP);
        let since = fs::metadata(&stamp).ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        if since.is_none_or(|since| since >= PRUNE_EVERY) {
            private_file().create(true).open(stamp)?.set_modified(SystemTime::now())?;
            self.prune(retention);
        }
        Ok(())
    }

    /// A new log, which gets its name once `begin` has written to it, so that neither a kill nor a
    /// full disk leaves an empty one. While open it is locked, which tells others that it is live.
    pub(super) fn create<T>(
        &self,
        begin: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<(T, PathBuf)> {
        let (file, draft) = loop {
            let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
            let draft = self.0.join(format!("{time}-{}.{DRAFT}", std::process::id()));
            match private_file().create_new(true).open(&draft) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                opened => break (opened?, TempPath::try_from_path(draft)?),
            }
        };
        // Some network file systems have no locks.
        let _ = file.lock();
        let (begun, path) = (begin(file)?, draft.with_extension(LOG));
        draft.persist_noclobber(&path)?;
        Ok((begun, path))
    }

    /// Oldest first.
    pub(super) fn logs(&self) -> Vec<PathBuf> {
        self.files(&[LOG])
    }

    /// A file that someone else put here is not among them.
    pub(crate) fn files(&self, extensions: &[&str]) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names: Vec<_> = (entries.filter_map(|entry| entry.file_name().into_string().ok()))
            .filter(|name| is_named_by_us(name, extensions))
            .collect();
        names.sort_unstable();
        names.iter().map(|name| self.0.join(name)).collect()
    }

    /// Whether the session that `file` is named after is still running.
    pub(crate) fn is_in_use(file: &Path) -> bool {
        File::open(file.with_extension(LOG)).is_ok_and(|log| is_live(&log))
    }

    fn prune(&self, Retention { days, megabytes }: Retention) {
        for socket in self.files(&[Self::SOCKET]).iter().filter(|it| !Self::is_in_use(it)) {
            let _ = fs::remove_file(socket);
        }
        let mut total = 0;
        for path in self.files(&[LOG, DRAFT]).iter().rev() {
            let Ok(about) = fs::symlink_metadata(path) else { continue };
            total += about.len();
            let age = about.modified().ok().and_then(|time| time.elapsed().ok());
            let is_old = days > 0 && age.is_some_and(|age| age > DAY * days);
            let is_excess = megabytes > 0 && total > u64::from(megabytes) * 1_000_000;
            let is_over = || about.is_file() && File::open(path).is_ok_and(|it| !is_live(&it));
            if (is_old || is_excess) && is_over() {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// Whether a session still writes this log.
pub(super) fn is_live(log: &File) -> bool {
    matches!(log.try_lock_shared(), Err(fs::TryLockError::WouldBlock))
}

fn is_named_by_us(name: &str, extensions: &[&str]) -> bool {
    let fits = |(have, shape): (u8, u8)| have == shape || (shape == b'0' && have.is_ascii_digit());
    name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
        && name.bytes().zip(NAME_SHAPE.bytes()).all(fits)
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.append(true).mode(0o600);
    options
}
