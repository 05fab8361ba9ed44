//! Looks through one folder, and later tells by `stat` alone whether that look still holds.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::SystemTime,
};

use toolpen_policy::stamp::Stamp;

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
        let now = SystemTime::now();
        let mut survey = Self { folder: Stamp::behind(folder), ..Self::default() };
        let mut watch = |path: &Path| survey.files.push((path.to_owned(), Stamp::behind(path)));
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
        if !stamps.flatten().all(|stamp| stamp.was_settled_at(now)) {
            survey.folder = None;
        }
        (survey, rules)
    }

    pub(super) fn is_current(&self, folder: Stamp) -> bool {
        self.folder == Some(folder)
            && self.files.iter().all(|(path, then)| Stamp::behind(path) == *then)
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
