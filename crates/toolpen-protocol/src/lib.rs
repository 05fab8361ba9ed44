//! What toolpen's processes say to each other, and the tools' argument and result types.
//!
//! The host sends the worker [`Request`]s and reads [`Message`]s, each in a [`frame`]. A tool call
//! in a request has been checked against its [`Signature`]. This crate only parses and describes:
//! it opens no file and starts no program.
//!
//! Both ends are one build of toolpen, so only the JSON of [`tools`] and [`programs`] is a public format.
#![forbid(unsafe_code)]

pub mod frame;
pub mod probe;
pub mod programs;
pub mod tools;

mod arguments;
mod dialects;
mod messages;
mod results;
mod settings;
mod signature;

pub use messages::{Job, Message, Notice, Reply, Request, Subcall, WORKER_ARGUMENT};
pub use results::{add_blocked, to_object};
pub use settings::{CodeMode, Settings};
pub use signature::Signature;

/// A JSON object: a call's arguments, or its result.
pub type Object = serde_json::Map<String, serde_json::Value>;
