//! A refusal as an audit log has it.

use toolpen_policy::Denial;

/// One refusal, and when it was made.
#[derive(Clone, Debug)]
pub struct LoggedRefusal {
    /// What was refused.
    pub denial: Denial,
    /// When.
    pub stage: Stage,
}

/// When a refusal was made.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Stage {
    /// As soon as the path, tool or host was asked for.
    AsAsked,
    /// After the name had been allowed, because of the address that it has.
    AfterLookup,
}
