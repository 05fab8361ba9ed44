//! Chooses the files of a search by name.

use std::path::{Path, PathBuf};

use globset::GlobMatcher;
use ignore::overrides::{Override, OverrideBuilder};

use crate::outcome::Failure;

/// Where a search starts.
pub(super) struct Start<'a> {
    pub real_path: &'a Path,
    pub is_folder: bool,
    /// The same place by the caller's name for it, made absolute.
    pub typed: PathBuf,
    pub cwd: PathBuf,
}

pub(super) struct Glob {
    matcher: Override,
    /// The same glob read from the working directory, as ripgrep reads it, if that is elsewhere.
    from_cwd: Option<Override>,
    /// The start's real path, and the caller's.
    start: (PathBuf, PathBuf),
    is_negated: bool,
    /// Whether it asks for some files and not for all, as `*.log` and `src/*` do and `*` does not.
    names_files: bool,
    /// Its parts that say something about a folder's name.
    named_folders: Vec<GlobMatcher>,
}

impl Glob {
    /// A glob in gitignore syntax. It matches at any depth, unless it starts with `./` or `/`.
    pub(super) fn new(glob: &str, start: &Start) -> Result<Self, Failure> {
        let Start { real_path, is_folder, typed, cwd } = start;
        let (sign, body) = glob.strip_prefix('!').map_or(("", glob), |body| ("!", body));
        let build = |base: &Path| {
            let absolute = body.strip_prefix(&*base.to_string_lossy());
            let line = match absolute.or(body.strip_prefix('.')).filter(|it| it.starts_with('/')) {
                Some(anchored) => format!("{sign}{anchored}"),
                None if body.starts_with('/') || body.starts_with("**/") => glob.to_owned(),
                None => format!("{sign}**/{body}"),
            };
            OverrideBuilder::new(base).add(&line).and_then(|it| it.build()).map_err(|error| {
                let cause = error.to_string().replace('\n', " ");
                Failure::new(format!("the glob is not valid ({cause}); send one like `*.py`"))
            })
        };
        let outer = if typed.starts_with(cwd) { Some(cwd.as_path()) } else { typed.parent() };
        let folders = body.rsplit_once('/').map_or("", |(folders, _)| folders);
        let is_specific = |part: &str| part.contains(|it| !"*./".contains(it));
        let named_folders = folders.split('/').filter(|part| sign.is_empty() && is_specific(part));
        Ok(Self {
            matcher: build(real_path.parent().filter(|_| !is_folder).unwrap_or(real_path))?,
            from_cwd: outer
                .filter(|_| typed != cwd && body.contains('/'))
                .map(build)
                .transpose()?,
            start: (real_path.into(), typed.clone()),
            is_negated: !sign.is_empty(),
            names_files: sign.is_empty() && is_specific(body),
            named_folders: named_folders
                .filter_map(|part| Some(globset::Glob::new(part).ok()?.compile_matcher()))
                .collect(),
        })
    }

    /// As [`Glob::new`], but a bare name also matches as the end of a longer one.
    pub(super) fn for_names(glob: &str, start: &Start) -> Result<Self, Failure> {
        if glob.contains('/') || glob.starts_with(['*', '!']) {
            Self::new(glob, start)
        } else {
            Self::new(&format!("*{glob}"), start)
        }
    }

    /// A glob matches if it does in either reading.
    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let matches = |glob: &Override, path: &Path| {
            let verdict = glob.matched(path, is_folder);
            if self.is_negated { verdict.is_ignore() } else { verdict.is_whitelist() }
        };
        matches(&self.matcher, path)
            || self.from_cwd.as_ref().is_some_and(|from_cwd| {
                let mut typed = self.start.1.clone();
                typed.extend(path.strip_prefix(&self.start.0).unwrap_or(path));
                matches(from_cwd, &typed)
            })
    }

    pub(super) fn excludes(&self, path: &Path, is_folder: bool) -> bool {
        // A folder that does not match may hold files that do.
        (self.is_negated || !is_folder) && self.matches(path, is_folder) == self.is_negated
    }

    /// Whether it asks for the files that it matches by name, which outranks the ignore files.
    pub(super) fn names_files(&self) -> bool {
        self.names_files
    }

    /// The same for a folder that it matches, or that it names on the way to its files.
    pub(super) fn names_folder(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default();
        self.named_folders.iter().any(|part| part.is_match(name))
            || (self.names_files && self.matches(folder, true))
    }
}
