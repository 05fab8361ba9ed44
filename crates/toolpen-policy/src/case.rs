//! File systems that fold letter case, on which `.git/CONFIG` is `.git/config`.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::{Policy, Rule};

/// Entries of one folder among which a name with a letter is sought.
const MAX_ENTRIES: usize = 64;

impl Policy {
    /// Finds the folders that fold case. It must follow the last rule that is added.
    pub(crate) fn account_for_case(&mut self) {
        let chosen = self.grants.iter().filter(|grant| !grant.is_system_grant());
        let mut folders: Vec<_> = chosen.map(Rule::path).chain([&*self.workspace]).collect();
        folders.sort_unstable();
        folders.dedup();
        let folding = folders.into_iter().filter(|folder| folds_case(folder));
        for folder in folding.map(Path::to_owned).collect::<Vec<_>>() {
            self.fold_case_in(&folder);
        }
    }

    /// Makes the rules that bear on `folder` match in any case.
    fn fold_case_in(&mut self, folder: &Path) {
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        let top = lower(folder);
        for rule in self.denies.iter_mut().chain(&mut self.protects) {
            let path = lower(rule.path());
            if path.starts_with(&top) || top.starts_with(&path) {
                rule.pattern.fold_case();
            }
        }
        // A lift that also reaches elsewhere would lift other files there.
        for lift in self.lifts.iter_mut().filter(|lift| lift.path().starts_with(folder)) {
            lift.pattern.fold_case();
        }
        self.restricted_names = OnceLock::new();
        if !self.case_folding.iter().any(|known| known == folder) {
            self.case_folding.push(folder.to_owned());
        }
    }
}

/// Asks without writing. A folder with no telling name is like the one above it on the same file
/// system, and where nothing tells, the answer is the one that refuses more.
fn folds_case(folder: &Path) -> bool {
    let device = |path: &Path| fs::metadata(path).ok().filter(|it| it.is_dir()).map(|it| it.dev());
    let Some(own) = device(folder) else { return false };
    let mut above = folder.ancestors().take_while(|it| device(it) == Some(own));
    above.find_map(answers_to_other_case).unwrap_or(true)
}

/// Whether an entry of `folder` is also found under a spelling that the folder does not list.
fn answers_to_other_case(folder: &Path) -> Option<bool> {
    let names = || fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    let exists = |name: &OsStr| folder.join(name).symlink_metadata().is_ok();
    names().take(MAX_ENTRIES).find_map(|name| {
        let has_lower = name.as_bytes().iter().any(u8::is_ascii_lowercase);
        let other = if has_lower { name.to_ascii_uppercase() } else { name.to_ascii_lowercase() };
        if other == name {
            None
        } else if exists(&other) {
            names().all(|listed| listed != other).then_some(true)
        } else {
            exists(&name).then_some(false)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Places, Target};

    #[test]
    fn rules_match_in_any_case_only_where_the_folder_folds_it() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let text = "version = 1\nextends = 'workspace'\n[filesystem]\n\
                    deny = ['données', '**/*.clé', 'keys']\nexcept = ['keys/Public']";
        // Two files that differ only in case are no sign of folding.
        for name in ["p.toml", "P.TOML"] {
            fs::write(root.join(name), text).unwrap();
        }
        let plain = Policy::load("./p.toml", &root, &Places::new(&root, "/opt/home")).unwrap();
        assert!(plain.case_folding.is_empty());
        let mut folding = plain.clone();
        folding.fold_case_in(&root);
        let writes = |policy: &Policy, name: &str| {
            policy.decide(Access::Write, Target::file(&root.join(name))).is_allowed()
        };
        for name in
            [".git/CONFIG", ".GIT/hooks/a", ".git/hookſ/a", "DONNÉES/a", "b/A.CLÉ", "\u{212a}eys"]
        {
            assert!(writes(&plain, name) && !writes(&folding, name), "{name}");
        }
        assert!(folding.may_restrict_name(OsStr::new("DONNÉES")));
        assert!(!writes(&folding, ".ENV") && !writes(&folding, "données"));
        assert!(writes(&folding, "KEYS/public") && writes(&folding, "Main.py"));
    }
}
