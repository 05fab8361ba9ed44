//! The outcome of a verification.

use serde::Serialize;

/// How a real sandbox stands to its policy.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether a path was probed, and nothing is a mismatch.
    pub passed: bool,
    /// Every probe, rule by rule.
    pub probes: Vec<Probe>,
    /// The rule that was left out of the sandbox on purpose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<String>,
    /// What this host lacks, and where the search for matches stopped.
    pub warnings: Vec<String>,
}

/// One access, as the policy and as the kernel have it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Probe {
    /// The rule on one side of which the target lies.
    pub rule: String,
    /// `read`, `write`, `connect`, `publish` or `env`.
    pub access: &'static str,
    /// A path, a host and port, a listener, or a variable's name.
    pub target: String,
    /// `allow` or `deny`.
    pub expected: &'static str,
    /// `allow`, `deny` or `nothing`.
    pub observed: &'static str,
    /// What follows from the two.
    pub status: Status,
    /// Why, where that is not plain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// What a probe shows.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The kernel agrees with the policy.
    Enforced,
    /// They differ in a way that the manual names.
    Watched,
    /// Nothing is there, or the host's own permissions refuse.
    Untested,
    /// They differ, and should not.
    Mismatch,
}

impl Verification {
    /// The probes with `status`, with each access to a target once: one path can lie beside many rules.
    #[doc(hidden)]
    pub fn distinct(&self, status: Status) -> Vec<&Probe> {
        let mut found: Vec<_> = self.probes.iter().filter(|probe| probe.status == status).collect();
        found.sort_by_key(|probe| (&probe.target, probe.access));
        found.dedup_by_key(|probe| (&probe.target, probe.access));
        found
    }

    /// It passes only if a probe of `paths` was enforced, since all may be untested.
    #[doc(hidden)]
    pub fn new(
        mut paths: Vec<Probe>,
        others: Vec<Probe>,
        omitted: Option<String>,
        warnings: Vec<String>,
    ) -> Self {
        let is_probed = paths.iter().any(|probe| probe.status == Status::Enforced);
        paths.extend(others);
        let passed = is_probed && paths.iter().all(|probe| probe.status != Status::Mismatch);
        Self { passed, probes: paths, omitted, warnings }
    }
}

impl Probe {
    /// Enforced or a mismatch; untested if nothing was observed.
    #[doc(hidden)]
    pub fn new(
        rule: String,
        access: &'static str,
        target: String,
        expected: bool,
        observed: Option<bool>,
    ) -> Self {
        let word = |is_allowed| if is_allowed { "allow" } else { "deny" };
        let status = match observed {
            None => Status::Untested,
            Some(observed) if observed == expected => Status::Enforced,
            Some(_) => Status::Mismatch,
        };
        let (expected, observed) = (word(expected), observed.map_or("nothing", word));
        Self { rule, access, target, expected, observed, status, note: None }
    }

    #[doc(hidden)]
    pub fn because(self, status: Status, note: impl Into<String>) -> Self {
        Self { status, note: Some(note.into()), ..self }
    }
}
