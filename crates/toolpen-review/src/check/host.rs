//! What a check needs to know of the host.

use std::ffi::OsString;

/// What a check needs to know beyond the policy.
pub struct HostSettings {
    /// The host's environment. No value but `PATH`'s is looked at.
    pub variables: Vec<(OsString, OsString)>,
    /// The file and line that chose the `local` backend, or the flag and 0.
    pub local: Option<(String, usize)>,
    /// Whether the workspace is a checkout with nothing around it, as in CI.
    pub is_fresh_clone: bool,
}
