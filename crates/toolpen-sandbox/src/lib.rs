//! Namespaces, mounts, Landlock and seccomp: the kernel's side of a policy.
//!
//! [`launch()`] turns the calling process into a *keeper*, which owns the mounts, and returns in a
//! confined child. [`Running`] does that for one foreground program, and [`process`] starts commands
//! whose whole tree can be ended. If any step fails, nothing is returned to run in. [`Findings`] say
//! which guarantees a host gives, and when a fresh launch can do without namespaces.
//!
//! This is the only crate of toolpen with `unsafe` code.
#![allow(unsafe_code)]

pub mod broker;
pub mod process;

mod cache_folder;
mod confine;
mod error;
mod foreign;
mod gate;
mod guarantees;
mod injected;
mod keeper;
mod latest;
mod launch;
mod limits;
mod mechanism;
mod orders;
mod root;
mod run;
mod scratch;
mod secret_view;
mod spec;
mod sys;

use std::sync::{Mutex, MutexGuard, PoisonError};

use toolpen_protocol::frame;

pub use cache_folder::{CacheFolder, folder_name_for};
pub use error::{SetupError, Step};
pub use foreign::foreign_program;
pub use gate::{Gate, SocketKind};
pub use guarantees::{Findings, ForeignFolder, Gap};
pub use injected::{InjectedFile, InjectedFiles};
pub use keeper::{Keeper, SECRETS_FILE};
pub use latest::Latest;
pub use launch::{Inside, launch};
pub use limits::{Watchdog, has_process_ceiling};
pub use mechanism::Mechanism;
pub use root::resolver_files;
pub use run::{Ending, Program, Running};
pub use secret_view::KEEPER_FOLDER;
pub use spec::Spec;

/// Ignores poison: a thread that panics ends its own work, and no other's.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
