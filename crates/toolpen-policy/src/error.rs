//! Why a policy did not load.

use crate::Origin;

/// A policy that cannot be read, or cannot be enforced as written.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}; {remedy}")]
pub struct PolicyError {
    /// The file and line at fault.
    pub origin: Origin,
    /// What is wrong there.
    pub problem: String,
    /// What to write instead.
    pub remedy: String,
}

impl Origin {
    #[doc(hidden)]
    pub fn error(&self, problem: impl Into<String>, remedy: impl Into<String>) -> PolicyError {
        PolicyError { origin: self.clone(), problem: problem.into(), remedy: remedy.into() }
    }
}
