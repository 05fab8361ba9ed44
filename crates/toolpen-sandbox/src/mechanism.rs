//! How a sandbox holds its policy on this host.

use serde::Serialize;

/// The strongest means of confinement that a host offers.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mechanism {
    /// Namespaces: a root that holds only the grants, with Landlock and seccomp behind it.
    Mounts,
    /// The host's own paths: the broker judges each call, with Landlock and seccomp behind it.
    Broker,
    /// Landlock and seccomp alone, on the host's own paths.
    Landlock,
}
