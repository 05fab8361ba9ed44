//! Sessions that run an AI agent's tool calls, on the host or in a Linux sandbox.
//!
//! [`Options`] say what a session should be, [`Options::resolve`] turns them into a [`Config`], and
//! [`Session::call`] runs a tool. Every tool runs in a worker process: see [`serve_if_worker`].
//!
//! ```no_run
//! use serde_json::json;
//! use toolpen_runtime::{Options, Session};
//!
//! # async fn example() -> Result<(), toolpen_runtime::Error> {
//! let mut options = Options::default();
//! options.workspace = Some("shop".into());
//! let session = Session::open(&options.resolve()?).await?;
//! let result = session.call("terminal", json!({"command": "pytest -q"})).await;
//! println!("{}", result["output"]);
//! session.close().await;
//! # Ok(())
//! # }
//! ```
#![forbid(unsafe_code)]

pub mod audit;
pub mod verify;

mod backend;
mod blocked;
mod caches;
mod channel;
mod checkpoints;
mod config;
mod descriptors;
mod doctor;
mod error;
mod exact;
mod grants;
mod network;
mod pipeline;
mod profile;
mod program;
mod session;
mod todo;
mod tool_spec;
mod warn;
mod worker;
mod workspace;

pub use backend::{Backend, serve_if_worker};
pub use caches::SavedCaches;
pub use config::{Config, Entry, Options, Sourced, Status};
pub use descriptors::raise_open_file_limit;
pub use doctor::{Diagnosis, GuaranteeReport, diagnose};
pub use error::Error;
pub use exact::{CallError, Exec, FileBytes, Finished, Notes};
pub use grants::{AccessRequest, GrantOutcome, Granted, RunningSession};
pub use profile::{Profile, Profiles};
pub use session::Session;
pub use todo::TodoList;
pub use tool_spec::ToolSpec;
pub use toolpen_checkpoint::{Change, ChangeKind, Changes, Omission, Restored};
pub use toolpen_context::{RuleFile, StartupContext};
pub use toolpen_policy::{Grant, GrantError};
pub use toolpen_protocol::Notice;
pub use toolpen_sandbox::Gap;
pub use warn::set_warning_handler;
