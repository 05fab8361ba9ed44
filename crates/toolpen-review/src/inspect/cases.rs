//! Runs a policy's `[[test]]` cases.

use std::collections::HashMap;

use serde::Serialize;

use super::{explain::answer, question::Question};
use toolpen_policy::{
    Author, Policy, PolicyError,
    internals::{Roots, TestCase},
};

/// How one case came out.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// `read`, `write` or `connect`.
    pub access: &'static str,
    /// As written.
    pub target: String,
    /// `allow` or `deny`.
    pub expect: &'static str,
    /// Whether the verdict was that.
    pub passed: bool,
    /// What decided.
    pub rule: String,
    /// Where the case was written.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
}

/// Runs the policy's own cases, and those of the user's files that it extends.
pub fn test(policy: &Policy) -> Result<Vec<Outcome>, PolicyError> {
    cases_of(policy).map(|case| run(policy, case)).collect()
}

/// A child's case replaces a parent's with the same access and target.
pub(crate) fn cases_of(policy: &Policy) -> impl Iterator<Item = &TestCase> {
    let record = policy.provenance();
    let is_own = move |file: &str| record.files.last().is_some_and(|own| own.name == file);
    let last_file: HashMap<_, _> = record
        .tests
        .iter()
        .map(|case| ((case.access, &case.target.text), &case.target.origin.file))
        .collect();
    let applies = move |TestCase { access, target, .. }: &&TestCase| {
        (target.author == Author::User || (policy.is_shipped() && is_own(&target.origin.file)))
            && last_file.get(&(*access, &target.text)) == Some(&&target.origin.file)
    };
    record.tests.iter().filter(applies)
}

fn run(policy: &Policy, case: &TestCase) -> Result<Outcome, PolicyError> {
    let (workspace, target) = (policy.workspace(), &case.target);
    let roots = Roots { workspace, home: policy.home(), relative: workspace };
    let question = Question::parse(case.access, &target.text, &roots, &target.origin)?;
    // Tracking never changes the verdict.
    let verdict = answer(policy, &question);
    Ok(Outcome {
        access: case.access,
        target: target.text.clone(),
        expect: if case.expects_allow { "allow" } else { "deny" },
        passed: verdict.allowed == case.expects_allow,
        rule: verdict.rule,
        file: target.origin.file.clone(),
        line: target.origin.line,
    })
}
