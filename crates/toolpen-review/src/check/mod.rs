//! `check`: finds the risky and the mistaken rules of a policy.

mod accept;
mod checkout;
mod finding;
mod git_credentials;
mod grants;
mod history;
mod host;
mod idle;
mod lifts;
mod network;
mod rules_by_path;
pub mod sarif;
mod settings;
mod walk;

use std::collections::HashSet;

pub use finding::{Finding, Kind, Severity};
pub use host::HostSettings;

use toolpen_policy::{Author, Policy, Rule};

/// Every finding, the gravest first. Accepted ones are kept, with their reasons.
pub fn findings(policy: &Policy, host: &HostSettings) -> Vec<Finding> {
    let rules = written_by_the_user(policy);
    let listing = walk::Listing::for_rules(&rules);
    let checkout = checkout::Checkout::new(policy, host.is_fresh_clone);
    let mut found = grants::findings(policy, host);
    found.extend(lifts::findings(policy, &rules, &listing, &checkout));
    found.extend(idle::findings(policy, &rules, &listing, &checkout));
    found.extend(history::findings(policy));
    found.extend(git_credentials::findings(policy));
    found.extend(settings::findings(policy, host));
    found.extend(network::findings(policy.network(), &found));
    accept::apply(policy, host.is_fresh_clone, &mut found);
    found.sort_by(|a, b| (a.severity, &a.file, a.line).cmp(&(b.severity, &b.file, b.line)));
    found
}

/// Without the copies that loading makes for a git directory outside the workspace.
fn written_by_the_user(policy: &Policy) -> Vec<&Rule> {
    let mut seen = HashSet::new();
    let rules = policy.grants().iter().chain(policy.restrictions()).chain(policy.lifts());
    rules
        .filter(|rule| rule.author == Author::User && rule.origin.line > 0)
        .filter(|rule| seen.insert((rule.layer, rule.origin.line, rule.origin.columns.start)))
        .collect()
}
