//! What the file tools share: checked access, text in its own encoding, and safe writes.

mod access;
mod attributes;
mod batch;
mod bytecode;
mod content;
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
mod npmrc;
mod replace;
mod state;

pub(crate) use toolpen_policy::text::{HEAD_BYTES, decode_line};

pub(crate) use self::{
    access::{
        AccessError, Located, ReadableFile, WalkedFiles, list_walked, locate, open_for_read,
        open_walked, stat_walked,
    },
    batch::{Batch, ChangeKind, real_name},
    content::Content,
    document::{Document, shared_ends},
    edit::{Edit, MAX_EDIT_BYTES},
    encoding::{Latin1, NOT_TEXT, Treatment, text_of, treatment},
    ignores::{Ignores, VERSION_STORES},
    lines::{Line, line_changes, split_lines},
    lint::lint,
    near_names::{lookalike, near_names},
    state::FileState,
};
