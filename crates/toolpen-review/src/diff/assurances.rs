//! Changes that permit nothing, yet weaken a review: to `[[accept]]` and `[[test]]`.

use std::collections::{HashMap, HashSet};

use toolpen_policy::{
    Author, Policy,
    internals::{Acceptance, TestCase},
};

use super::{Change, Side};
use crate::inspect::cases_of;

/// What `to` accepts and `from` does not.
pub(super) fn gains(from: &Policy, to: &Policy) -> Vec<Change> {
    let before = by_subject(from);
    let mut changes = Vec::new();
    for acceptance in &to.provenance().accepted {
        let id = acceptance.finding.text.as_str();
        let subjects = [(id, None), (id, acceptance.rule.as_deref())];
        let earlier = || subjects.iter().filter_map(|subject| before.get(subject)).flatten();
        let is_covered = |old: &&&Acceptance| match &acceptance.hosts {
            Some(hosts) => hosts.iter().all(|host| old.covers_host(host)),
            None => old.hosts.is_none(),
        };
        if earlier().any(|old| is_covered(&old)) {
            continue;
        }
        let hosts = match &acceptance.hosts {
            Some(hosts) => format!(" and the hosts {hosts:?}"),
            None if earlier().next().is_some() => " and every host".to_owned(),
            None => String::new(),
        };
        changes.push(about(acceptance, "accept", hosts));
    }
    changes
}

/// Acceptances whose reason has changed, and cases that are gone or reversed.
pub(super) fn rewritten(old: &Policy, new: &Policy) -> Vec<Change> {
    let before = by_subject(old);
    let reworded = new.provenance().accepted.iter().filter(|it| {
        let earlier = before.get(&(it.finding.text.as_str(), it.rule.as_deref()));
        earlier.is_some_and(|earlier| earlier.iter().all(|old| old.reason != it.reason))
    });
    let mut changes: Vec<_> =
        reworded.map(|it| about(it, "reword", ", with another reason".to_owned())).collect();

    let key =
        |case: &TestCase, expects_allow| (case.access, case.target.text.clone(), expects_allow);
    let now: HashMap<_, _> = cases_of(new).map(|it| (key(it, it.expects_allow), it)).collect();
    let mut seen = HashSet::new();
    for case in cases_of(old).filter(|case| case.target.author == Author::User) {
        let own = key(case, case.expects_allow);
        if now.contains_key(&own) || !seen.insert(own) {
            continue;
        }
        let (access, case, side) = match now.get(&key(case, !case.expects_allow)) {
            Some(reversed) => ("reverse", *reversed, Side::New),
            None => ("remove", case, Side::Old),
        };
        let (target, expect) = (&case.target, if case.expects_allow { "allow" } else { "deny" });
        changes.push(Change {
            area: "tests",
            access,
            example: Some(format!("{} {}", case.access, target.text)),
            rule: format!("test of {} {:?}, expecting {expect}", case.access, target.text),
            origin: target.origin.clone(),
            side,
        });
    }
    changes
}

/// By the finding's id, and the rule.
fn by_subject(policy: &Policy) -> HashMap<(&str, Option<&str>), Vec<&Acceptance>> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for it in &policy.provenance().accepted {
        found.entry((it.finding.text.as_str(), it.rule.as_deref())).or_default().push(it);
    }
    found
}

fn about(acceptance: &Acceptance, access: &'static str, more: String) -> Change {
    let id = &acceptance.finding.text;
    let about = acceptance.rule.as_ref().map_or("every rule".to_owned(), |it| format!("{it:?}"));
    Change {
        area: "findings",
        access,
        example: Some(id.clone()),
        rule: format!("accept {id:?} for {about}{more}"),
        origin: acceptance.finding.origin.clone(),
        side: Side::New,
    }
}
