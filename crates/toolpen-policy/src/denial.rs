//! A refusal in words: what was refused, by which rule, and the line that would allow it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A refusal, as it stands under `denied` in a result.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Denial {
    /// What was tried, such as `read`, `write`, `connect`, or `call` for a tool.
    pub access: String,
    /// The path, or the tool's name.
    pub target: String,
    /// The rule, with its file and line.
    pub rule: String,
    /// The change to the policy that would allow it.
    pub remedy: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { access, target, rule, remedy } = self;
        write!(out, "cannot {access} {target:?}: denied by {rule}; {remedy}")
    }
}

impl std::error::Error for Denial {}
