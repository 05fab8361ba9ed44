//! Warns of work left in the sandbox's private folders, which end with the session.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use toolpen_policy::{Access, Guarantee, Policy, Target, text::short_list};
use toolpen_sandbox::broker::mirrored_path;

use crate::call::Call;

/// Entries read in one folder.
const MAX_ENTRIES: usize = 512;
const MAX_REMEMBERED: usize = 4096;

/// The entries that have been judged already.
#[derive(Default)]
pub(crate) struct Leftovers(Mutex<BTreeSet<PathBuf>>);

impl Leftovers {
    pub(crate) fn warn(&self, call: &Call) {
        let policy = &call.session.policy;
        if !call.session.confined || call.session.missing.contains(&Guarantee::PrivateStorage) {
            return;
        }
        let mut seen = self.0.lock();
        let mut new: Vec<_> = private_folders(policy)
            .flat_map(visible_entries)
            .filter(|path| seen.len() < MAX_REMEMBERED && seen.insert(path.clone()))
            .filter(|path| !leads_to_a_grant(path, policy))
            .collect();
        new.sort();
        let names: Vec<_> = new.iter().map(|path| format!("{path:?}")).collect();
        let Some(list) = short_list(&names) else { return };
        call.warn(format!(
            "{list} will be lost when the session ends: outside the grants, home and the folders \
             around the workspace are the sandbox's own. Keep work under {:?}.",
            policy.workspace()
        ));
    }
}

fn visible_entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let real = mirrored_path(folder).unwrap_or_else(|| folder.to_owned());
    let names = fs::read_dir(real).into_iter().flatten().take(MAX_ENTRIES).flatten();
    let names = names.map(|entry| entry.file_name());
    names.filter(|name| !name.as_encoded_bytes().starts_with(b".")).map(|name| folder.join(name))
}

/// Home, and the folders above the workspace in which a command can write to no effect.
fn private_folders(policy: &Policy) -> impl Iterator<Item = &Path> {
    let (home, tmp) = (policy.home(), Path::new("/tmp"));
    let above = policy.workspace().ancestors().skip(1).filter(move |folder| {
        (folder.starts_with(home) || folder.starts_with(tmp)) && *folder != home && *folder != tmp
    });
    let is_real = |folder: &&Path| policy.decide(Access::Read, Target::folder(folder)).is_allowed();
    above.chain([home]).filter(move |folder| !is_real(folder))
}

fn leads_to_a_grant(path: &Path, policy: &Policy) -> bool {
    policy.home().starts_with(path)
        || policy.grants().iter().any(|grant| {
            grant.path().starts_with(path)
                || grant.links.iter().any(|link| link.path.starts_with(path))
        })
}
