//! Who wrote a rule, and where.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

/// Who wrote a rule.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Author {
    /// The built-in blocklist.
    Blocklist,
    /// A policy that ships with toolpen.
    Shipped,
    /// A policy file of the user's.
    User,
    /// toolpen, guarding its own policy, profile and binary. Nothing lifts these.
    Toolpen,
}

/// A line of a policy file.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The file's path, or the name of a built-in one.
    pub file: String,
    /// Counted from 1; 0 where no single line is meant.
    pub line: usize,
    /// The characters meant in that line, counted from 1. Empty where none are.
    #[serde(skip)]
    pub columns: Range<usize>,
}

impl Origin {
    /// A file, or some other source, as a whole.
    #[doc(hidden)]
    pub fn whole(file: impl Into<String>) -> Self {
        Self::at(file, 0)
    }

    #[doc(hidden)]
    pub fn at(file: impl Into<String>, line: usize) -> Self {
        Self { file: file.into(), line, columns: 0..0 }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(out, "{}", self.file),
            line => write!(out, "{}:{line}", self.file),
        }
    }
}
