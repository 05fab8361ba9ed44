//! Applies a policy's `[[accept]]` entries to its findings.

use toolpen_policy::Policy;

use super::{Finding, Kind};

/// Whether these are found depends on what the machine or the checkout holds.
const BY_WHAT_IS_THERE: [Kind; 14] = [
    Kind::HOST_RUNS,
    Kind::GIT_UNPROTECTED,
    Kind::PROTECT_LIFTED,
    Kind::WIDE_EXCEPT,
    Kind::GIT_CREDENTIAL,
    Kind::SOCKET,
    Kind::DEVICE,
    Kind::NETWORK_WITH_SECRETS,
    Kind::ALLOWLIST_WITH_SECRETS,
    Kind::IN_HISTORY,
    Kind::HISTORY_UNREAD,
    Kind::MISSING_PATH,
    Kind::UNMATCHED_GLOB,
    Kind::SHADOWED,
];

/// Marks what is accepted, and adds a finding for each acceptance that does nothing.
pub(super) fn apply(policy: &Policy, is_fresh_clone: bool, found: &mut Vec<Finding>) {
    let mut stale = Vec::new();
    for acceptance in &policy.provenance().accepted {
        let (id, rule) = (&acceptance.finding.text, acceptance.rule.as_ref());
        let is_meant = |finding: &&mut Finding| {
            finding.id == id
                && rule.is_none_or(|rule| *rule == finding.rule)
                && (acceptance.hosts.is_none() || !finding.hosts.is_empty())
        };
        let mut is_used = false;
        for finding in found.iter_mut().filter(is_meant) {
            is_used = true;
            let added: Vec<_> =
                finding.hosts.iter().filter(|host| !acceptance.covers_host(host)).collect();
            if added.is_empty() {
                finding.accepted = Some(acceptance.reason.clone());
            } else {
                let place = &acceptance.finding.origin;
                finding.fix = format!("review {added:?}, which the `hosts` at {place} do not name");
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
            let with = if acceptance.hosts.is_some() { " with hosts" } else { "" };
            let unused = at(
                Kind::UNUSED_ACCEPTANCE,
                format!("there is no {id} finding{about}{with} to accept"),
                "remove the [[accept]], or give `rule` exactly as it is written".to_owned(),
            );
            let may_be_used = is_fresh_clone && BY_WHAT_IS_THERE.iter().any(|kind| kind.id == id);
            stale.push(unused.excused(may_be_used.then_some("a fresh clone may lack its cause")));
        }
    }
    found.extend(stale);
}
