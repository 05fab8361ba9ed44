//! Reads configuration files together with all that they include.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use globset::GlobBuilder;

use super::{
    config::{Setting, parse},
    read_small,
};
use crate::resolve;

/// Git's own bound.
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 256;

/// Settings in the order in which git reads them. Every include is followed, whatever its condition.
#[derive(Clone)]
pub(super) struct Settings<'h> {
    home: &'h Path,
    /// Each comes after the file that includes it.
    pub files: Vec<SettingsFile>,
    /// Each with the number of its file. The includes themselves are left out.
    pub entries: Vec<(usize, Setting)>,
}

#[derive(Clone)]
pub(super) struct SettingsFile {
    pub path: PathBuf,
    pub exists: bool,
    pub included_by: Option<usize>,
    condition: Option<String>,
}

impl<'h> Settings<'h> {
    pub(super) fn new(home: &'h Path) -> Self {
        Self { home, files: Vec::new(), entries: Vec::new() }
    }

    /// These settings, followed by those in `files`.
    pub(super) fn and(mut self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        for path in files {
            self.read(SettingsFile { path, exists: false, included_by: None, condition: None }, 0);
        }
        self
    }

    fn read(&mut self, file: SettingsFile, depth: usize) {
        let (number, path, text) = (self.files.len(), file.path.clone(), read_small(&file.path));
        self.files.push(SettingsFile { exists: text.is_ok(), ..file });
        for setting in parse(&text.unwrap_or_default()).unwrap_or_else(|before| before) {
            let condition = match setting.parts() {
                (b"include", None, b"path") => None,
                (b"includeif", Some(it), b"path") => Some(String::from_utf8_lossy(it).into_owned()),
                _ => {
                    self.entries.push((number, setting));
                    continue;
                }
            };
            if let Some(named) = self.path_in(&setting)
                && depth < MAX_DEPTH
                && self.files.len() < MAX_FILES
            {
                let (path, included_by) = (path.with_file_name(named), Some(number));
                self.read(SettingsFile { path, exists: false, included_by, condition }, depth + 1);
            }
        }
    }

    /// The paths that `key` is set to, each with the number of its file. The last one counts.
    pub(super) fn paths<'s>(&'s self, key: &'s str) -> impl Iterator<Item = (usize, PathBuf)> + 's {
        let of_key = self.entries.iter().filter(move |(_, it)| it.key == key.as_bytes());
        of_key.filter_map(|(file, setting)| Some((*file, self.path_in(setting)?)))
    }

    fn path_in(&self, setting: &Setting) -> Option<PathBuf> {
        let value = setting.value.as_deref().filter(|it| !it.is_empty())?;
        Some(self.expand(value.strip_prefix(b":(optional)").unwrap_or(value)))
    }

    /// A relative path is left relative.
    pub(super) fn expand(&self, path: &[u8]) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(path));
        path.strip_prefix("~").map_or(path.to_owned(), |rest| self.home.join(rest))
    }

    /// For each file, whether git reads it in the repository at `git_directory`.
    pub(super) fn in_effect(&self, git_directory: &Path) -> Vec<bool> {
        let mut verdicts: Vec<bool> = Vec::new();
        for file in &self.files {
            verdicts.push(file.included_by.is_none_or(|by| {
                let holds = |it: &String| self.holds(it, &self.files[by].path, git_directory);
                verdicts[by] && file.condition.as_ref().is_none_or(holds)
            }));
        }
        verdicts
    }

    fn holds(&self, condition: &str, file: &Path, git_directory: &Path) -> bool {
        let below = |text: &str| format!("{text}{}", if text.ends_with('/') { "**" } else { "" });
        match condition.split_once(':') {
            Some((kind @ ("gitdir" | "gitdir/i"), pattern)) => {
                let pattern = below(pattern);
                let pattern = match pattern.split_once('/') {
                    Some(("~", rest)) => self.home.join(rest),
                    Some((".", rest)) => resolve(file).with_file_name(rest),
                    _ => Path::new("**").join(pattern),
                };
                let path = git_directory.as_os_str().as_bytes();
                matches(&pattern.to_string_lossy(), path, kind != "gitdir")
            }
            Some(("onbranch", pattern)) => {
                let head = read_small(&git_directory.join("HEAD")).unwrap_or_default();
                let branch = head.trim_ascii().strip_prefix(b"ref: refs/heads/");
                branch.is_some_and(|branch| matches(&below(pattern), branch, false))
            }
            Some(("hasconfig", rest)) => {
                rest.strip_prefix("remote.*.url:").is_some_and(|pattern| {
                    self.entries.iter().any(|(_, it)| {
                        matches!(it.parts(), (b"remote", Some(_), b"url"))
                            && it.value.as_ref().is_some_and(|url| matches(pattern, url, false))
                    })
                })
            }
            _ => false,
        }
    }
}

/// The files that `file` includes, at any depth and under any condition.
pub fn includes_of(file: &Path, home: &Path) -> Vec<PathBuf> {
    let files = Settings::new(home).and([file.to_owned()]).files;
    files.into_iter().skip(1).map(|included| resolve(&included.path)).collect()
}

fn matches(pattern: &str, text: &[u8], any_case: bool) -> bool {
    let glob = GlobBuilder::new(pattern).literal_separator(true).case_insensitive(any_case).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(OsStr::from_bytes(text)))
}
