//! When a report was made, and from which commit.

use std::path::Path;

use serde::Serialize;
use toolpen_policy::Policy;

use crate::repository::Revision;

/// `HEAD` of the repository that holds the policy's file, or else of the workspace's.
#[derive(Serialize)]
pub(super) struct Commit {
    pub id: String,
    /// The policy's files that the commit does not hold as they are now.
    pub differing: Vec<String>,
}

impl Commit {
    pub(super) fn of(policy: &Policy) -> Option<Self> {
        let files = &policy.provenance().files;
        let beside = files.last().and_then(|file| file.path.as_deref()).and_then(Path::parent);
        let mut folders = beside.into_iter().chain([policy.workspace()]);
        let head = folders.find_map(|folder| Revision::find(folder, "HEAD").ok())?;
        let differing = files.iter().filter(|file| {
            file.path.as_deref().is_some_and(|path| {
                let committed = head.name_of(path).and_then(|name| head.read(&name).ok());
                committed.as_ref() != Some(&file.text)
            })
        });
        let differing = differing.map(|file| file.name.clone()).collect();
        Some(Self { id: head.commit, differing })
    }
}

/// The time now, in UTC and to the second.
pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
