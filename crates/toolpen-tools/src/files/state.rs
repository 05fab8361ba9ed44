//! What the file tools remember during one session.

use std::{fs::Metadata, path::Path};

use toolpen_policy::Policy;

use super::{
    bytecode,
    history::{
        Knowledge::{self, Outdated, Part, Whole},
        ReadHistory,
    },
    locks::PathLocks,
};

#[derive(Default)]
pub(crate) struct FileState {
    pub(super) editing: PathLocks,
    pub(super) history: ReadHistory,
}

impl FileState {
    /// Records a write, of the `whole` content or of a part, and warns of what it may have lost.
    pub(super) fn note_write(
        &self,
        policy: &Policy,
        real_path: &Path,
        now: &Metadata,
        before: Option<Knowledge>,
        whole: bool,
        warn: impl FnOnce(String),
    ) {
        let _ = bytecode::remove_stale(policy, real_path, now);
        match before {
            Some(Outdated) => warn(format!(
                "{real_path:?} had changed since this session last read or wrote it; {}.",
                if whole {
                    "those changes are overwritten"
                } else {
                    "the edit was applied to the newer text"
                }
            )),
            Some(Part) if whole => warn(format!(
                "Only part of {real_path:?} had been read, and all of it is overwritten."
            )),
            _ => {}
        }
        self.history.note(
            real_path,
            now,
            if whole || before == Some(Whole) { Whole } else { Part },
        );
    }

    /// Records a read, of the `whole` file or of a part, for the warnings of a later edit.
    pub(crate) fn note_read(&self, real_path: &Path, metadata: &Metadata, whole: bool) {
        let was_whole = self.history.knowledge(real_path, metadata) == Some(Whole);
        self.history.note(real_path, metadata, if whole || was_whole { Whole } else { Part });
    }
}
