//! How a command fails.

/// A reason for which a command could not do its job.
pub(crate) type Fatal = Box<dyn std::error::Error>;

/// Bad usage or configuration.
pub(crate) const BAD_USAGE: u8 = 2;
/// toolpen's own failure under `run`, where the lower statuses are the program's.
pub(crate) const RUN_FAILED: u8 = 125;
