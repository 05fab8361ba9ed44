//! Saves the states of a workspace, lists what each call changed, and undoes it.
//!
//! A session holds a [`Tracker`], and tells it when a call begins and ends. The tracker keeps the
//! content of files in a store in the profile, and writes each change to the session's journal.
//! A [`History`] reads those journals, in any process, to list, undo and redo the changes.
//!
//! All of this runs on the host, in a tree that an agent has shaped. So every path is opened
//! beneath a descriptor of the workspace, and no link is followed.
#![forbid(unsafe_code)]

mod apply;
mod capture;
mod codec;
mod coverage;
mod entry;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod git;
mod history;
mod journal;
mod listing;
mod loss;
mod parallel;
mod patch;
mod plan;
mod prune;
mod root;
mod store;
mod tracked;
mod tracker;
mod undo_log;
mod walk;
mod watch;
mod workspace;

pub use history::{History, Selection, SessionChanges};
pub use listing::{Change, ChangeKind, Changes, Omission, Restored};
pub use store::Location;
pub use tracker::{CallChanges, Tracker, TrackerOptions, Writer};
pub use workspace::Progress;
