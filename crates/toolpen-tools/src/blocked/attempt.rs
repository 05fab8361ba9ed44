//! What there is to explain.

use toolpen_sandbox::broker::Refusals;

use crate::shell::{Context, Touches};

/// What a command or script tried, and how that went.
pub(crate) struct Attempt<'a> {
    /// The command, or the script's source.
    pub source: &'a str,
    /// Where it ended, if that is known.
    pub context: &'a Context,
    pub touches: &'a Touches,
    pub output: &'a str,
    /// Whether it exited by itself, with a code other than 0.
    pub failed: bool,
    /// `None` if it was not under the broker.
    pub refusals: Option<Refusals>,
}
