//! What is done, and to which path.

use std::{fmt, path::Path};

/// What is done to a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Access {
    /// Reading a file, or listing a folder.
    Read,
    /// Creating, changing or removing.
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Read { "read" } else { "write" })
    }
}

/// An absolute path without `..`. The caller resolves links: see [`crate::resolve`].
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub(crate) path: &'a Path,
    pub(crate) is_folder: bool,
}

impl<'a> Target<'a> {
    #[doc(hidden)]
    pub fn new(path: &'a Path, is_folder: bool) -> Self {
        Self { path, is_folder }
    }

    #[doc(hidden)]
    pub fn path(&self) -> &'a Path {
        self.path
    }

    /// Anything but a folder, or a path that does not exist.
    pub fn file(path: &'a Path) -> Self {
        Self { path, is_folder: false }
    }

    /// A folder, to which the blocklist's file names do not apply.
    pub fn folder(path: &'a Path) -> Self {
        Self { path, is_folder: true }
    }
}
