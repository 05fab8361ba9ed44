//! Each tool's arguments, result and work, and the worker process that runs them.
//!
//! The host side uses [`catalog`] to describe and validate a call, and [`protocol`] to send it.
//! The other end is [`worker::main`], which is the same code on both backends.
#![forbid(unsafe_code)]

pub mod catalog;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod probe;
pub mod protocol;
pub mod worker;

mod arguments;
mod blocked;
mod call;
mod files;
mod host;
mod outcome;
mod policy_files;
mod references;
mod session_state;
mod settings;
mod shell;
mod tools;

pub use blocked::{explain_program, paths_of_program};
pub use policy_files::PolicyFiles;
pub use settings::{CodeMode, Settings};
