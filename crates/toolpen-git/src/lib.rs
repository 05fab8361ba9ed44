//! What git knows of a file, read from git's own files, and diffs in git's form.
//!
//! Git itself is never run, since a repository's settings can make it run anything. Commands can
//! write most of what is read here, so a damaged file is an error and never an empty answer.
#![forbid(unsafe_code)]

mod diff;
mod ignore;
mod index;
mod inputs;
mod objects;
mod settings;

pub use diff::{compare_lines, hunks};
pub use ignore::is_unignored;
pub use index::{IndexEntry, Indexes, TrackedPaths, read_index, work_trees};
pub use inputs::{Input, Inputs};
pub use settings::{RefusedChange, judge_settings, sensitive_settings};
pub use toolpen_policy::stamp::Stamp;
