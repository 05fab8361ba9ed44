//! A user's rules that have no effect: those that match nothing, and those that others shadow.

use std::{
    collections::HashMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    ptr,
};

use super::{
    Finding, Kind, checkout::Checkout, lifts::made_up_matches, rules_by_path::RulesByPath,
    walk::Listing,
};
use toolpen_policy::{Access, Policy, Reason, Rule, RuleKind, Target};

/// Each suggestion lists a folder, so only the first few missing paths get one.
const MAX_SUGGESTIONS: usize = 20;
const MAX_NEIGHBOURS: usize = 2000;

pub(super) fn findings(
    policy: &Policy,
    rules: &[&Rule],
    listing: &Listing,
    checkout: &Checkout,
) -> Vec<Finding> {
    let mut grants: HashMap<&Path, Vec<&Rule>> = HashMap::new();
    for grant in policy.grants() {
        grants.entry(grant.path()).or_default().push(grant);
    }
    let lifts = RulesByPath::new(policy.lifts().iter());
    let (mut found, mut missing, mut first_of) = (Vec::new(), 0, HashMap::new());
    for &rule in rules {
        let first: &Rule =
            first_of.entry((rule.layer, rule.kind.key(), &rule.text)).or_insert(rule);
        if !ptr::eq(first, rule) {
            found.push(Kind::SHADOWED.about(rule, &format!("repeats {first}"), "remove it"));
        } else if guards_git(rule) {
            continue;
        } else if is_absent(rule.path()) {
            missing += 1;
            let excuse = checkout.excuse(rule.path());
            let is_searched = missing <= MAX_SUGGESTIONS || excuse.is_some();
            let near = is_searched.then(|| nearest(rule.path())).flatten();
            // An ignored name beside one like it is a typo, unless git tracks the other.
            let is_typo = near.as_ref().is_some_and(|near| checkout.excuse(near).is_some());
            let fix = match near {
                Some(near) => format!("correct it; the nearest name is {near:?}"),
                None => "correct the path, create it, or remove the rule".to_owned(),
            };
            let does = format!("names {:?}, which does not exist", rule.path());
            found.push(
                Kind::MISSING_PATH.about(rule, &does, fix).excused(excuse.filter(|_| !is_typo)),
            );
        } else if rule.is_glob() && listing.rules_out(rule) {
            let fix = "correct or remove it; `*` stays within one name, and `**/` is any folders";
            let does = "matches nothing outside the folders that a sandbox's scan skips";
            let excuse = made_up_matches(rule).iter().find_map(|path| checkout.excuse(path));
            found.push(Kind::UNMATCHED_GLOB.about(rule, does, fix).excused(excuse));
        } else if rule.kind.is_grant() {
            found.extend(overruled(policy, rule).or_else(|| inside_wider(rule, &grants)));
        } else {
            found.extend(lifted_whole(policy, rule, &lifts));
        }
    }
    found
}

/// These are right even where there is no repository yet.
fn guards_git(rule: &Rule) -> bool {
    rule.kind == RuleKind::Protect
        && [".git/hooks", ".git/config"].iter().any(|end| rule.text.ends_with(end))
}

fn is_absent(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// What exists under a name like that of the first missing part of `path`.
fn nearest(path: &Path) -> Option<PathBuf> {
    let missing = path.ancestors().take_while(|it| is_absent(it)).last()?;
    let name = missing.file_name()?.to_str()?.to_lowercase();
    let neighbours = fs::read_dir(missing.parent()?).ok()?.flatten().take(MAX_NEIGHBOURS);
    let distances = neighbours.map(|entry| {
        let other = entry.file_name().to_string_lossy().to_lowercase();
        (strsim::osa_distance(&name, &other), entry.path())
    });
    distances.min().filter(|(distance, _)| *distance <= name.len().div_ceil(3)).map(|it| it.1)
}

fn overruled(policy: &Policy, grant: &Rule) -> Option<Finding> {
    let path = grant.path();
    let access = if grant.kind == RuleKind::Read { Access::Read } else { Access::Write };
    let target = Target::new(path, path.is_dir());
    let Reason::Restricted(rule) = policy.decide(access, target).reason else { return None };
    let does = format!("is overruled by {rule}");
    let fix = "remove one of the two: a deny or a protect beats every grant";
    (!policy.may_lift_beneath(rule, path)).then(|| Kind::SHADOWED.about(grant, &does, fix))
}

fn inside_wider(grant: &Rule, grants: &HashMap<&Path, Vec<&Rule>>) -> Option<Finding> {
    let path = grant.path();
    // A link, a socket or a device is there only if a grant names it.
    if !grant.links.is_empty() || !fs::metadata(path).is_ok_and(|it| it.is_dir() || it.is_file()) {
        return None;
    }
    // A grant of `/` leaves some folders out.
    let above = path.ancestors().filter(|folder| folder.parent().is_some());
    let wider = above.filter_map(|folder| grants.get(folder)).flatten().find(|wider| {
        let is_earlier = (wider.layer, wider.origin.line) < (grant.layer, grant.origin.line);
        match (wider.kind, grant.kind) {
            _ if wider.is_system_grant() && grant.text.starts_with(['~', '$']) => false,
            (RuleKind::Write, RuleKind::Read) => true,
            (outer, inner) => outer == inner && (wider.path() != path || is_earlier),
        }
    })?;
    let fix =
        if wider.kind == grant.kind { "remove it" } else { "to keep it read-only, `protect` it" };
    Some(Kind::SHADOWED.about(grant, &format!("adds nothing to {wider}"), fix))
}

/// A child may mean to undo its parent's rule, so only the same file counts.
fn lifted_whole(policy: &Policy, rule: &Rule, lifts: &RulesByPath) -> Option<Finding> {
    let kind = match rule.kind {
        RuleKind::Deny => RuleKind::Except,
        RuleKind::Protect => RuleKind::Unprotect,
        _ => return None,
    };
    let lifts = lifts.around(rule).into_iter().map(|place| &policy.lifts()[place]);
    let mut lifts = lifts.filter(|it| it.kind == kind && it.layer == rule.layer);
    let lift = lifts.find(|it| it.text == rule.text || it.covers(Target::folder(rule.path())))?;
    Some(Kind::SHADOWED.about(rule, &format!("is undone by {lift}"), "remove one of the two"))
}
