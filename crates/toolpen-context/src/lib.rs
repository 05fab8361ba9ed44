//! What a model is told about a project: its start-up context, nested rules, and `@` references.
//!
//! [`StartupContext`] is loaded once, [`NestedRules`] delivers a folder's rules when a tool first
//! touches it, and [`references`] attaches what a user's message names. All of them read through
//! [`Files`], so the caller decides what may be opened.
#![forbid(unsafe_code)]

pub mod references;

mod files;
mod nested;
mod prose;
mod rule_file;
mod startup;

pub use files::{Files, OpenError, Opened};
pub use nested::{Discovery, Known, NestedRules, RuleFile};
pub use rule_file::{Cut, Flag};
pub use startup::{ContextFile, ContextRequest, FileStatus, StartupContext};
