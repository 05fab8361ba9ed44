//! Looks through one folder, and later tells by `stat` alone whether that look still holds.

use std::{
    ffi::OsStr,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{
    Files,
    rule_file::{Family, Listing, Role, RuleText, Scope, entries, not_listed, not_read},
};

const MAX_CHARS: usize = 32_000;
/// Folders of other people's code. `build` and `dist` are not here: they often hold sources.
const DEPENDENCY_FOLDERS: &[&str] = &[
    ".cache",
    ".git",
    ".hg",
    ".nox",
    ".pnpm-store",
    ".svn",
    ".terraform",
    ".tox",
    ".venv",
    ".yarn",
    "Pods",
    "__pycache__",
    "__pypackages__",
    "bower_components",
    "dist-packages",
    "node_modules",
    "site-packages",
    "third-party",
    "third_party",
    "vendor",
    "venv",
];
/// What marks a cache or a virtual environment, whatever its name.
const DEPENDENCY_MARKS: &[&str] = &["CACHEDIR.TAG", "conda-meta", "pyvenv.cfg"];

/// Changes when a file is written, or a folder's entries change.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    /// The ctime, which no program can set back.
    changed: Duration,
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let changed = Duration::from_secs(metadata.ctime().unsigned_abs())
            + Duration::from_nanos(metadata.ctime_nsec().unsigned_abs());
        Self { inode: metadata.ino(), size: metadata.len(), changed }
    }

    fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    /// A second change within one tick of the file system's clock would leave the same stamp.
    fn is_settled(self, now: Duration) -> bool {
        let counts_whole_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if counts_whole_seconds { 2_020 } else { 20 });
        now.saturating_sub(self.changed) > tick
    }
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) holds_dependencies: bool,
    /// A warning for each file that was not read.
    pub(super) refusals: Vec<String>,
    /// `None` if the stamps were too fresh to be relied on.
    folder: Option<Stamp>,
    /// The files and folders below it on which the outcome depends.
    files: Vec<(PathBuf, Option<Stamp>)>,
}

impl Survey {
    /// Also returns the folder's rules: those of its first kind with text, and all that have globs.
    pub(super) fn take(
        folder: &Path,
        root: &Path,
        files: &impl Files,
    ) -> (Self, Vec<(PathBuf, RuleText)>) {
        // Each stamp is taken before what it vouches for is read.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut survey = Self { folder: Stamp::at(folder), ..Self::default() };
        let mut watch = |path: &Path| survey.files.push((path.to_owned(), Stamp::at(path)));
        let listing = listing(folder, root, &mut watch);
        survey.holds_dependencies = listing.is_none();
        let Listing { candidates, too_large } = listing.unwrap_or_default();
        let shown = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        survey.refusals.extend(too_large.iter().map(|path| not_listed(&shown(path))));

        let family = Family { folder, root, max_chars: MAX_CHARS, files };
        let (mut rules, mut has_lost) = (Vec::new(), false);
        for kind in candidates.chunk_by(|one, other| one.kind == other.kind) {
            let wanted = kind.iter().filter(|file| !has_lost || file.role == Role::Topic);
            let readings = family.read(wanted, &mut watch);
            let wins = readings.iter().any(|reading| reading.always_applies());
            for reading in readings {
                let path = reading.file.path;
                match reading.outcome {
                    Ok(Some(rule)) => match rule.scope {
                        Scope::Always if has_lost => {}
                        Scope::OnRequest => {}
                        Scope::Always | Scope::Paths(_) => rules.push((path, rule)),
                    },
                    Ok(None) => {}
                    Err(reason) => {
                        let importer = reading.imported_by.as_deref().map(shown);
                        survey.refusals.push(not_read(&shown(&path), importer.as_deref(), &reason));
                    }
                }
            }
            has_lost |= wins;
        }
        let stamps = survey.files.iter().map(|(_, stamp)| *stamp).chain([survey.folder]);
        if !stamps.flatten().all(|stamp| stamp.is_settled(now)) {
            survey.folder = None;
        }
        (survey, rules)
    }

    pub(super) fn is_current(&self, folder: Stamp) -> bool {
        self.folder == Some(folder)
            && self.files.iter().all(|(path, then)| Stamp::at(path) == *then)
    }
}

/// A folder's rule files by priority, or `None` if it holds dependencies. The root never does.
fn listing(folder: &Path, root: &Path, watch: &mut impl FnMut(&Path)) -> Option<Listing> {
    let is_among = |names: &[&str], name: &OsStr| names.iter().any(|listed| name == *listed);
    if folder != root && folder.file_name().is_some_and(|name| is_among(DEPENDENCY_FOLDERS, name)) {
        return None;
    }
    let mut marked = false;
    let names = entries(folder).inspect(|name| marked |= is_among(DEPENDENCY_MARKS, name));
    let found = Listing::of(folder, names, root, watch);
    (folder == root || !marked).then_some(found)
}
