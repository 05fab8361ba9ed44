//! What the file tools share: checked access, text in its own encoding, and safe writes.

mod access;
mod attributes;
mod batch;
mod bytecode;
mod document;
mod edit;
mod encoding;
mod history;
mod ignores;
mod journal;
mod lines;
mod lint;
mod locks;
mod near_names;
mod replace;

use std::{fs::Metadata, path::Path};

use self::history::Knowledge::{self, Outdated, Part, Whole};
use crate::call::Call;

pub(crate) use self::{
    access::{
        AccessError, Located, WalkedFiles, list_walked, locate, open_for_read, open_walked,
        stat_walked,
    },
    batch::{Batch, ChangeKind, real_name},
    document::{Document, shared_ends},
    edit::{Edit, MAX_EDIT_BYTES},
    encoding::{Encoding, NOT_TEXT, decode_line, is_plain_utf8, sniff},
    ignores::{Ignores, VERSION_STORES},
    lines::{Line, line_changes, split_lines},
    lint::Lint,
    near_names::near_names,
};

/// What the file tools remember during one session.
#[derive(Default)]
pub(crate) struct FileState {
    editing: locks::PathLocks,
    history: history::ReadHistory,
}

impl FileState {
    /// Records a write, of the `whole` content or of a part, and warns of what it may have lost.
    fn note_write(
        &self,
        call: &Call,
        real_path: &Path,
        now: &Metadata,
        before: Option<Knowledge>,
        whole: bool,
    ) {
        let _ = bytecode::remove_stale(&call.session.policy, real_path, now);
        match before {
            Some(Outdated) => call.warn(format!(
                "{real_path:?} had changed since this session last read or wrote it; {}.",
                if whole {
                    "those changes are overwritten"
                } else {
                    "the edit was applied to the newer text"
                }
            )),
            Some(Part) if whole => call.warn(format!(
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
