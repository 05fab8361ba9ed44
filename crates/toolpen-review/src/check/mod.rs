//! `check`: finds the risky and the mistaken rules of a policy.

mod finding;
mod grants;
mod history;
mod host;
mod idle;
mod lifts;
mod nearby;
mod network;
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
    let listing = walk::Listing::for_globs(&rules);
    let mut found = grants::findings(policy, host);
    found.extend(lifts::findings(policy, &rules, &listing));
    found.extend(idle::findings(policy, &rules, &listing));
    found.extend(history::findings(policy));
    found.extend(settings::findings(policy, host));
    found.extend(network::findings(policy.network(), &found));
    accept(policy, &mut found);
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

fn accept(policy: &Policy, found: &mut Vec<Finding>) {
    let mut stale = Vec::new();
    for acceptance in &policy.provenance().accepted {
        let (id, rule) = (&acceptance.finding.text, acceptance.rule.as_ref());
        let mut is_used = false;
        for finding in found.iter_mut() {
            if finding.id == id && rule.is_none_or(|rule| *rule == finding.rule) {
                finding.accepted = Some(acceptance.reason.clone());
                is_used = true;
            }
        }
        let at = |kind: Kind, message, fix| kind.at(&acceptance.finding.origin, id, message, fix);
        if !Kind::ALL.iter().any(|kind| kind.id == id) {
            let ids = Kind::ALL.iter().map(|kind| kind.id);
            let nearest = ids.min_by_key(|known| strsim::levenshtein(known, id));
            stale.push(at(
                Kind::UNKNOWN_ACCEPTANCE,
                format!("no finding has the id {id:?}"),
                format!("correct it; the nearest id is {:?}", nearest.unwrap_or_default()),
            ));
        } else if !is_used {
            let about = rule.map(|rule| format!(" about {rule:?}")).unwrap_or_default();
            stale.push(at(
                Kind::UNUSED_ACCEPTANCE,
                format!("there is no {id} finding{about} to accept"),
                "remove the [[accept]], or give `rule` exactly as it is written".to_owned(),
            ));
        }
    }
    found.extend(stale);
}
