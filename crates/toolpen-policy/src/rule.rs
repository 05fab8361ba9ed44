//! One filesystem rule.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    Author, Link, Origin, Target,
    pattern::{Fit, Pattern},
};

/// The list under `[filesystem]` that a rule stands in.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum RuleKind {
    /// Grants reading.
    Read,
    /// Grants reading and writing.
    Write,
    /// Grants reading, and writing to a copy that is kept aside from the host's.
    Cache,
    /// Keeps a path from being written.
    Protect,
    /// Keeps a path from being read or written.
    Deny,
    /// Lifts a deny.
    Except,
    /// Lifts a protect.
    Unprotect,
}

impl RuleKind {
    /// The key in a policy file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Cache => "cache",
            Self::Protect => "protect",
            Self::Deny => "deny",
            Self::Except => "except",
            Self::Unprotect => "unprotect",
        }
    }

    #[doc(hidden)]
    pub fn is_grant(self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Cache)
    }
}

/// One entry of a `[filesystem]` list, or of the blocklist.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Rule {
    /// The list that it stands in.
    pub kind: RuleKind,
    /// The entry as written.
    pub text: String,
    /// Where it was written.
    pub origin: Origin,
    /// Who wrote it.
    pub author: Author,
    /// The links between the path as written and [`Rule::path`].
    pub links: Vec<Link>,
    /// Its file's place in the `extends` chain: the blocklist is 0, and a child is above its parent.
    #[doc(hidden)]
    pub layer: usize,
    #[doc(hidden)]
    pub pattern: Pattern,
    /// A built-in rule that goes by a file's name alone.
    pub(crate) by_name: bool,
}

impl Rule {
    /// The real path that the rule names; for a glob, the folder before the first wildcard.
    pub fn path(&self) -> &Path {
        match self.pattern.bases.last().map(String::as_str) {
            None | Some("") => Path::new("/"),
            Some(base) => Path::new(base),
        }
    }

    /// Whether it is a deny or protect of the floor. Its author counts as [`Author::User`].
    #[doc(hidden)]
    pub fn is_from_floor(&self) -> bool {
        self.layer == crate::floor::LAYER
    }

    /// Whether it has wildcards.
    pub fn is_glob(&self) -> bool {
        !self.pattern.segments.is_empty()
    }

    /// Whether it matches at any depth, so that a match stays one when its folder is moved.
    pub fn is_floating(&self) -> bool {
        self.by_name || matches!(&self.pattern.segments[..], [first, _] if first.is_any_folders())
    }

    /// Whether it is a built-in rule that goes by a file's name alone, at any depth below its path.
    pub fn goes_by_name(&self) -> bool {
        self.by_name
    }

    /// Whether it is a shipped grant of the system or a toolchain, which holds nobody's projects.
    pub fn is_system_grant(&self) -> bool {
        self.author == Author::Shipped && self.kind.is_grant() && !self.text.starts_with('$')
    }

    /// Whether the rule applies to `target`, or to a folder above it.
    pub fn covers(&self, target: Target<'_>) -> bool {
        if self.by_name {
            return !target.is_folder
                && self.pattern.fits_by_name(target.path)
                && target.path.starts_with(self.path());
        }
        self.pattern.fit(target.path) >= Fit::Exact
    }

    /// Whether the rule could apply to something inside `folder`, yet not to all of it.
    pub fn reaches_into(&self, folder: &Path) -> bool {
        (self.by_name && folder.starts_with(self.path())) || self.pattern.fit(folder) == Fit::Above
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = if self.author == Author::Blocklist { "blocklist" } else { self.kind.key() };
        let owner = if self.is_from_floor() { "the floor's " } else { "" };
        write!(out, "{owner}{list} {:?} ({})", self.text, self.origin)
    }
}
