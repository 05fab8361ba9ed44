//! Gathers the parts of a report.

use serde::Serialize;
use serde_json::Value;
use toolpen_policy::{Policy, PolicyError};

use super::verdicts::{AccessRow, NetworkRow, ToolRow};
use crate::{
    check::Finding,
    inspect::{self, Outcome, Setting},
    verify::{Probe, Verification},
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
    pub(super) workspace: String,
    pub(super) backend: String,
    /// Whether the verification and every test passed, and each finding is accepted.
    pub passed: bool,
    pub(super) access: Vec<AccessRow>,
    pub(super) settings: Vec<Setting>,
    pub(super) network: Vec<NetworkRow>,
    pub(super) tools: Vec<ToolRow>,
    pub(super) findings: Vec<Finding>,
    pub(super) tests: Tests,
    pub(super) host: Value,
    pub(super) verify: Verified,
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
    pub(super) fn passed(&self) -> bool {
        matches!(self, Self::Probed(verification) if verification.passed)
    }
}

impl Report {
    /// Runs the policy's own tests, and adds what its rules mean.
    pub fn new(
        policy: &Policy,
        findings: Vec<Finding>,
        host: HostFacts,
    ) -> Result<Self, PolicyError> {
        let (effective, cases) = (inspect::show(policy), inspect::test(policy)?);
        let failed = cases.iter().filter(|case| !case.passed).count();
        let verify = match host.verification {
            Ok(verification) => Verified::Probed(verification),
            Err(error) => Verified::NotStarted { passed: false, probes: [], error },
        };
        let is_accepted = findings.iter().all(|finding| finding.accepted.is_some());
        Ok(Self {
            policy: effective.name,
            hash: effective.hash,
            toolpen: env!("CARGO_PKG_VERSION"),
            workspace: effective.workspace,
            backend: host.backend,
            passed: verify.passed() && failed == 0 && is_accepted,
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
