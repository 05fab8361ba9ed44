//! The work of each tool, and the worker process that runs them.
//!
//! The host starts a process that calls [`worker::main`], and sends it a [`Setup`]. The worker is the
//! same code on both backends. The tools' arguments and results are in `toolpen_protocol`.
#![forbid(unsafe_code)]

#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod worker;

mod blocked;
mod call;
mod cancel;
mod catalog;
mod files;
mod host;
mod leftovers;
mod outcome;
mod policy_files;
mod probe;
mod programs;
mod references;
mod session_state;
mod setup;
mod shell;
mod tool;
mod tools;
mod uploads;

pub use blocked::{explain_program, paths_of_program};
pub use policy_files::PolicyFiles;
pub use setup::{Setup, Started, Widening};
