//! How a command fails.

/// A reason for which a command could not do its job.
pub(crate) type Fatal = Box<dyn std::error::Error>;
