//! Reports changes to what the host would later run, where no mount can prevent them.

use std::{
    collections::BTreeMap,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use toolpen_git::{Stamp, sensitive_settings};
use toolpen_policy::{Rule, git::read_small, text::short_list};

use super::{git_settings::is_git_settings, listing};

/// Entries of one watched folder that are compared.
const MAX_ENTRIES: usize = 500;

#[derive(Default)]
pub(super) struct ChangeReporter(BTreeMap<PathBuf, Watched>);

struct Watched {
    rule: String,
    /// As it was when the model was last told.
    known: Option<u64>,
    /// No rule names it, so the scan would not tell of its coming.
    is_awaited: bool,
}

impl ChangeReporter {
    /// From now on `path` is reported whenever it changes, and at once if it `is_new`.
    pub(super) fn watch(&mut self, path: &Path, rule: &Rule, is_new: bool) {
        self.0.entry(path.to_owned()).or_insert_with(|| Watched {
            rule: rule.to_string(),
            known: if is_new { None } else { fingerprint(path) },
            is_awaited: false,
        });
    }

    /// The same for a path that may not exist yet.
    pub(super) fn await_path(&mut self, path: &Path, rule: &Rule, is_new: bool) {
        self.watch(path, rule, is_new);
        self.0.entry(path.to_owned()).and_modify(|watched| watched.is_awaited = true);
    }

    pub(super) fn is_watching(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// What has changed since the last report, together with what the caller knows to have `changed`.
    pub(super) fn report(&mut self, mut changed: Vec<String>) -> Option<String> {
        self.0.retain(|path, Watched { rule, known, is_awaited }| {
            let now = fingerprint(path);
            if now.is_some() && now != *known {
                changed.push(format!("{path:?} ({rule})"));
            }
            *known = now;
            *is_awaited || now.is_some() || path.exists()
        });
        let advice =
            "the host's git, editor or agents act on these, so the user should review the change";
        short_list(&changed).map(|names| format!("changed or new: {names}; {advice}"))
    }
}

/// Of a file, or of the files under a folder. `None` if there is nothing. Of git's settings, only
/// those count that are not harmless.
pub(super) fn fingerprint(top: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    let metadata = fs::symlink_metadata(top).ok()?;
    if metadata.is_file()
        && is_git_settings(top)
        && let Some(settings) = read_small(top).ok().and_then(|text| sensitive_settings(&text))
    {
        settings.hash(&mut hasher);
        return (!settings.is_empty() || top.ends_with("config")).then(|| hasher.finish());
    }
    if !metadata.is_dir() {
        (Stamp::of(&metadata), fs::metadata(top).ok().map(|target| Stamp::of(&target)))
            .hash(&mut hasher);
        return Some(hasher.finish());
    }
    let (mut pending, mut budget) = (vec![top.to_owned()], MAX_ENTRIES);
    while let Some(folder) = pending.pop() {
        let Ok(listed) = listing::list(&folder) else { continue };
        Stamp::of(&listed.metadata).hash(&mut hasher);
        for (name, kind) in listed.entries.into_iter().take(budget) {
            budget -= 1;
            match folder.join(name) {
                path if kind == FileType::Directory => pending.push(path),
                path => Stamp::at(&path).hash(&mut hasher),
            }
        }
    }
    Some(hasher.finish())
}
