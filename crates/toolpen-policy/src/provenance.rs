//! What a review needs of a policy's files, and enforcement does not.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::{Author, Origin, text::hex};

#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The blocklist first, then each parent before its child.
    pub files: Vec<PolicyFile>,
    pub passed: Vec<Written>,
    /// The names in `[env] set`.
    pub set: Vec<Written>,
    pub revealed: Vec<Written>,
    pub optional: Option<Origin>,
    pub tests: Vec<TestCase>,
    pub accepted: Vec<Acceptance>,
}

#[derive(Clone, Debug)]
pub struct PolicyFile {
    pub name: String,
    /// `None` for one that is built in.
    pub path: Option<PathBuf>,
    pub text: String,
}

/// A word in a policy file.
#[derive(Clone, Debug)]
pub struct Written {
    pub text: String,
    pub origin: Origin,
    pub author: Author,
}

/// A `[[test]]`.
#[derive(Clone, Debug)]
pub struct TestCase {
    /// `read`, `write` or `connect`.
    pub access: &'static str,
    pub target: Written,
    pub expects_allow: bool,
}

/// An `[[accept]]`: a finding that a reviewer has agreed to live with.
#[derive(Clone, Debug)]
pub struct Acceptance {
    /// The finding's id.
    pub finding: Written,
    /// The rule as written, if only the finding about that rule is accepted.
    pub rule: Option<String>,
    /// The entries of `allow` that were reviewed, if it names them.
    pub hosts: Option<Vec<String>>,
    pub reason: String,
}

impl Acceptance {
    /// Whether it extends to the entry of `allow` that is written as `host`.
    pub fn covers_host(&self, host: &str) -> bool {
        let is_same = |named: &String| named.trim().eq_ignore_ascii_case(host.trim());
        self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(is_same))
    }
}

impl Provenance {
    pub(crate) fn hash(&self) -> String {
        hash_of(&self.files)
    }
}

pub(crate) fn hash_of(files: &[PolicyFile]) -> String {
    let mut hasher = Sha256::new();
    for file in files {
        hasher.update((file.text.len() as u64).to_le_bytes());
        hasher.update(&file.text);
    }
    hex(&hasher.finalize())
}
