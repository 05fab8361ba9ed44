//! Explains what the policy stopped inside a command or script.
//!
//! The broker says what it refused, but the kernel does not. So with mounts, the command and its
//! output give candidates, and the policy confirms each one.

mod attempt;
mod background;
mod complaints;
mod from_broker;
mod from_output;
mod hidden_keys;
mod judge;
mod names;
mod nested;
mod network;
mod program;
mod stores;
#[cfg(test)]
mod tests;

use toolpen_policy::Denial;

use self::from_output::explain_under;
pub use self::program::{explain_program, paths_of_program};
pub(crate) use self::{attempt::Attempt, background::JobExplainer, hidden_keys::offer_reveal};
use crate::session_state::SessionState;

/// The result's `blocked`.
pub(crate) fn explain(attempt: &Attempt, session: &SessionState) -> Vec<Denial> {
    if session.confined {
        explain_under(attempt, &session.policy, &session.missing)
    } else {
        Vec::new()
    }
}
