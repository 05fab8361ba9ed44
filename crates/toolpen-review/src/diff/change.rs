//! One difference between two policies.

use serde::Serialize;
use toolpen_policy::Origin;

/// One thing that one policy permits and the other does not.
#[derive(Debug, Serialize)]
pub struct Change {
    /// Such as `files`, `network`, `credentials`, `environment`, `findings` or `tests`.
    pub area: &'static str,
    /// What is permitted, such as `read`, `write`, `cache`, `connect` or `pass`.
    pub access: &'static str,
    /// A path, host or name that the two treat differently. `None` if the change is only possible.
    pub example: Option<String>,
    /// The rule that makes the difference. It never holds a variable's value.
    pub rule: String,
    /// Where that rule is written.
    pub origin: Origin,
    /// Which policy holds that rule.
    pub side: Side,
}

/// One of the two policies.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The policy before the change.
    Old,
    /// The policy after it.
    New,
}
