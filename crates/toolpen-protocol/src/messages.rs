//! What the host and the worker say to each other once the worker is set up, in any order.

use serde::{Deserialize, Serialize};
use toolpen_context::RuleFile;

use crate::{Object, probe::Question};

/// The argument that makes a program act as the worker. It holds the version, so that a program of
/// another version refuses it.
pub const WORKER_ARGUMENT: &str = concat!("__toolpen-worker-", env!("CARGO_PKG_VERSION"));

/// From the host.
#[derive(Deserialize, Serialize)]
pub enum Request {
    /// Do this, and reply once.
    Start {
        /// Repeated in the reply.
        id: u64,
        /// What to do.
        job: Job,
    },
    /// Nobody waits for this one any more. It is still answered.
    Cancel(u64),
    /// The result of a [`Subcall`].
    Answer {
        /// The subcall's.
        ticket: u64,
        /// The result object.
        result: Object,
    },
}

/// Work for the worker.
#[derive(Deserialize, Serialize)]
pub enum Job {
    /// A tool call that the host has validated and let through.
    Tool {
        /// The tool's name.
        name: String,
        /// Its arguments.
        arguments: Object,
    },
    /// Attach what a user's message refers to.
    Expand {
        /// The message.
        text: String,
        /// The model's window, in tokens.
        window: usize,
        /// What the host has fetched for its `@url` references.
        pages: toolpen_context::references::Pages,
    },
    /// Complete the half-typed reference at the end of this text, under the key `completions`.
    Complete(String),
    /// Deliver the rule files of these folders, in which the host has seen changes.
    FindRules(Vec<String>),
    /// Deliver nested rules afresh.
    ForgetRules,
    /// Take on the terms of a session that has had a grant.
    Widen(serde_json::Value),
    /// Describe the shell's state under the key `shell`, and the running jobs under `jobs`.
    HandOver,
    /// Go on from the `shell` of an earlier worker.
    TakeOver(serde_json::Value),
    /// Try raw system calls, past every policy check. The answer is under the key `answer`.
    Probe(Question),
}

/// From the worker, which the host does not trust.
#[derive(Deserialize, Serialize)]
pub enum Message {
    /// A job is done.
    Reply(Reply),
    /// A running script calls a tool.
    Subcall(Subcall),
    /// Something happened outside any call.
    Notice(Notice),
}

/// A script's tool call, for the host's pipeline.
#[derive(Deserialize, Serialize)]
pub struct Subcall {
    /// The request that runs the script.
    pub parent: u64,
    /// Repeated in the answer.
    pub ticket: u64,
    /// The tool's name.
    pub tool: String,
    /// Its arguments, not yet validated.
    pub arguments: serde_json::Value,
}

/// News of a background job.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Notice {
    /// The job's id.
    pub session_id: String,
    /// What to tell the model.
    pub text: String,
}

impl Notice {
    #[doc(hidden)]
    pub fn new(session_id: String, text: String) -> Self {
        Self { session_id, text }
    }
}

/// The end of a job.
#[derive(Default, Deserialize, Serialize)]
pub struct Reply {
    /// The id of the request.
    pub id: u64,
    /// The tool's own keys.
    pub result: Object,
    /// The paths that the call used or tried to.
    pub touched: Vec<String>,
    /// The rule files of those paths that are new to the session.
    pub rules: Vec<RuleFile>,
    /// What the caller should know of this call, whether or not it succeeded.
    pub warnings: Vec<String>,
    /// What the model should know of the session. It is said once, so it must not end in a script.
    pub reports: Vec<String>,
}
