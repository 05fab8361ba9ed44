//! Bounds on what a caller may send.

/// The largest request, over MCP or to `toolpen call`.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 20;
