//! Gathers the parts of a report.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;
use toolpen_policy::{Author, Guarantee, Policy, PolicyError};

use super::{
    origin::{Commit, now},
    verdicts::{AccessRow, NetworkRow, ToolRow},
};
use crate::{
    check::Finding,
    diff::Comparison,
    inspect::{self, Outcome, Setting, ShownFloor},
    verify::{Probe, Status, Verification},
};

/// What only a running sandbox can tell.
pub struct HostFacts {
    /// The backend's name.
    pub backend: String,
    /// A sandbox that does not start is itself what a reviewer needs to know.
    pub verification: Result<Verification, String>,
    /// What `toolpen doctor --json` prints.
    pub diagnosis: Value,
}

/// A policy with its findings, its tests, and its verification on this host.
#[derive(Serialize)]
pub struct Report {
    pub(super) policy: String,
    pub(super) hash: String,
    pub(super) toolpen: &'static str,
    pub(super) date: String,
    pub(super) commit: Option<Commit>,
    pub(super) floor: Option<ShownFloor>,
    /// The difference from the approved policy.
    pub(super) against: Option<Comparison>,
    /// The guarantees that the policy lets a host lack.
    pub(super) optional: Vec<Guarantee>,
    pub(super) workspace: String,
    #[serde(skip)]
    pub(super) home: String,
    /// The user's own rules, as a probe names them.
    #[serde(skip)]
    pub(super) own_rules: HashSet<String>,
    pub(super) backend: String,
    /// Whether the verification and every test passed, each finding is accepted, and nothing is widened.
    pub passed: bool,
    pub(super) access: Vec<AccessRow>,
    pub(super) settings: Vec<Setting>,
    pub(super) network: Vec<NetworkRow>,
    pub(super) tools: Vec<ToolRow>,
    pub(super) findings: Vec<Finding>,
    pub(super) tests: Tests,
    pub(super) host: Value,
    pub(super) verify: Verified,
    /// As `verify` prints them.
    pub(super) counts: Counts,
}

#[derive(Serialize)]
pub(super) struct Counts {
    pub enforced: usize,
    pub watched: usize,
    pub untested: usize,
    pub mismatched: usize,
}

#[derive(Serialize)]
pub(super) struct Tests {
    pub passed: usize,
    pub failed: usize,
    pub cases: Vec<Outcome>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Verified {
    Probed(Verification),
    NotStarted { passed: bool, probes: [Probe; 0], error: String },
}

impl Verified {
    pub(super) fn distinct(&self, status: Status) -> Vec<&Probe> {
        match self {
            Self::Probed(verification) => verification.distinct(status),
            Self::NotStarted { .. } => Vec::new(),
        }
    }

    pub(super) fn passed(&self) -> bool {
        matches!(self, Self::Probed(verification) if verification.passed)
    }
}

impl Report {
    /// Runs the policy's own tests, and adds what its rules mean.
    pub fn new(
        policy: &Policy,
        findings: Vec<Finding>,
        against: Option<Comparison>,
        host: HostFacts,
    ) -> Result<Self, PolicyError> {
        let (effective, cases) = (inspect::show(policy), inspect::test(policy)?);
        let failed = cases.iter().filter(|case| !case.passed).count();
        let verify = match host.verification {
            Ok(verification) => Verified::Probed(verification),
            Err(error) => Verified::NotStarted { passed: false, probes: [], error },
        };
        let is_accepted = findings.iter().all(|finding| finding.accepted.is_some());
        let is_no_wider = against.as_ref().is_none_or(|it| it.widened.is_empty());
        let count = |status| verify.distinct(status).len();
        let own_rules = inspect::rules(policy).filter(|rule| rule.author == Author::User);
        Ok(Self {
            date: now(),
            commit: Commit::of(policy),
            floor: effective.floor,
            against,
            optional: policy.optional_guarantees().to_vec(),
            home: policy.home().display().to_string(),
            own_rules: own_rules.map(ToString::to_string).collect(),
            counts: Counts {
                enforced: count(Status::Enforced),
                watched: count(Status::Watched),
                untested: count(Status::Untested),
                mismatched: count(Status::Mismatch),
            },
            policy: effective.name,
            hash: effective.hash,
            toolpen: env!("CARGO_PKG_VERSION"),
            workspace: effective.workspace,
            backend: host.backend,
            passed: verify.passed() && failed == 0 && is_accepted && is_no_wider,
            access: inspect::rules(policy).map(|rule| AccessRow::new(policy, rule)).collect(),
            network: effective
                .settings
                .iter()
                .filter_map(|it| NetworkRow::new(policy, it))
                .collect(),
            settings: effective.settings,
            tools: ToolRow::all(policy),
            findings,
            tests: Tests { passed: cases.len() - failed, failed, cases },
            host: host.diagnosis,
            verify,
        })
    }
}
