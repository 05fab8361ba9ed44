//! Gains outside the filesystem and the network: environment, tools, limits and guarantees.

use super::{
    Change, Side,
    name::{Term, VARIANTS},
};
use toolpen_policy::{
    Author, Guarantee, Origin, Policy, Rule,
    internals::{Segment, Written},
};

/// What `to` permits and `from` does not.
pub(super) fn gains(from: &Policy, to: &Policy) -> Vec<Change> {
    let mut changes = variables(from, to);
    changes.extend(revealed_keys(from, to));
    let mut add = |area, access, example: &str, rule, origin: Option<&Origin>, side| {
        let origin = origin.cloned().unwrap_or_else(|| Origin::whole(to.name()));
        changes.push(Change {
            area,
            access,
            example: Some(example.to_owned()),
            rule,
            origin,
            side,
        });
    };
    let mut seen: Vec<_> = to.denied_tools().iter().map(|(tool, _)| tool).collect();
    for (tool, origin) in from.denied_tools() {
        if !seen.contains(&tool) {
            seen.push(tool);
            add("tools", "call", tool, format!("deny {tool:?}"), Some(origin), Side::Old);
        }
    }
    let limits = |policy: &Policy| {
        let limits = policy.limits().clone();
        let storage = limits.storage.or(limits.memory.clone());
        [("memory", limits.memory), ("processes", limits.processes), ("storage", storage)]
    };
    for ((key, before), (_, after)) in limits(from).into_iter().zip(limits(to)) {
        let Some(before) = before else { continue };
        let unit = if key == "processes" { "" } else { " bytes" };
        let example = format!("{key} over {}{unit}", before.value);
        let (limit, side) = match &after {
            Some(after) if after.value <= before.value => continue,
            Some(after) => (after, Side::New),
            None => (&before, Side::Old),
        };
        let rule = format!("{key} limit of {}{unit}", limit.value);
        add("limits", "use", &example, rule, Some(&limit.origin), side);
    }
    if let Some(origin) = from.fixed().filter(|_| to.fixed().is_none()) {
        let rule = "fixed = true".to_owned();
        add("sandbox", "grant", "more to a running session", rule, Some(origin), Side::Old);
    }
    for name in
        Guarantee::ALL.into_iter().filter(|it| to.is_optional(*it) && !from.is_optional(*it))
    {
        let (rule, origin) =
            (format!("optional {:?}", name.name()), to.provenance().optional.as_ref());
        add("guarantees", "lack", name.name(), rule, origin, Side::New);
    }
    changes
}

/// Variables that both set, to different values. Neither value can be called the narrower.
pub(super) fn changed_values(old: &Policy, new: &Policy) -> Vec<Change> {
    let differs = |(name, value): &(&String, &String)| {
        old.fixed_variables().get(*name).is_some_and(|before| before != *value)
    };
    let names = new.fixed_variables().iter().filter(differs);
    names.filter_map(|(name, _)| set_by(new, name, "set", Side::New)).collect()
}

fn variables(from: &Policy, to: &Policy) -> Vec<Change> {
    let globs = |policy: &Policy| -> Vec<_> {
        policy.provenance().passed.iter().map(|it| Segment::new(&it.text)).collect()
    };
    let (before, after) = (globs(from), globs(to));
    let before: Vec<_> = before.iter().map(|glob| Term::of(glob, false)).collect();
    let is_fixed = |name: &str| name == "HOME" || to.fixed_variables().contains_key(name);
    let mut changes = Vec::new();
    for (glob, written) in after.iter().zip(&to.provenance().passed) {
        let term = Term::of(glob, false);
        if before.iter().any(|it| it.holds(term)) || (term.is_one_name() && is_fixed(glob.text())) {
            continue;
        }
        let guesses = (0..VARIANTS).map(|variant| term.guess(variant));
        let example = guesses.flat_map(|name| [name.to_ascii_uppercase(), name]).find(|name| {
            !name.is_empty()
                && term.matches(name)
                && !is_fixed(name)
                && !before.iter().any(|it| it.matches(name))
        });
        changes.push(variable("pass", example, "pass", written, Side::New));
    }
    for name in from.fixed_variables().keys().filter(|name| !is_fixed(name)) {
        if after.iter().any(|glob| glob.matches(name.as_bytes(), false)) {
            changes.extend(set_by(from, name, "pass", Side::Old));
        }
    }
    for name in
        to.fixed_variables().keys().filter(|name| !from.fixed_variables().contains_key(*name))
    {
        changes.extend(set_by(to, name, "set", Side::New));
    }
    changes
}

fn revealed_keys(from: &Policy, to: &Policy) -> Vec<Change> {
    let before: Vec<_> =
        from.provenance().revealed.iter().map(|it| Segment::new(&it.text)).collect();
    let before: Vec<_> = before.iter().map(|glob| Term::of(glob, false)).collect();
    let change = |example, rule, origin: &Origin, side| {
        let origin = origin.clone();
        Change { area: "secrets", access: "reveal", example, rule, origin, side }
    };
    let mut changes = Vec::new();
    for written in &to.provenance().revealed {
        let glob = Segment::new(&written.text);
        let term = Term::of(&glob, false);
        if !before.iter().any(|it| it.holds(term)) {
            let guesses = (0..VARIANTS).map(|variant| term.guess(variant));
            let example = guesses.flat_map(|name| [name.to_ascii_uppercase(), name]).find(|name| {
                !name.is_empty() && term.matches(name) && !before.iter().any(|it| it.matches(name))
            });
            let rule = format!("reveal {:?}", written.text);
            changes.push(change(example, rule, &written.origin, Side::New));
        }
    }
    // A dotenv file is denied with or without a policy's own rule, but only that one stops `reveal`.
    if let Some(key) = to.provenance().revealed.first() {
        let is_gone = |deny: &&Rule| to.denies().iter().all(|it| it.text != deny.text);
        for deny in from.denies().iter().filter(|it| it.author == Author::User).filter(is_gone) {
            let rule = format!("deny {:?}", deny.text);
            changes.push(change(Some(key.text.clone()), rule, &deny.origin, Side::Old));
        }
    }
    changes
}

fn set_by(policy: &Policy, name: &str, access: &'static str, side: Side) -> Option<Change> {
    let written = policy.provenance().set.iter().rfind(|it| it.text == name)?;
    Some(variable(access, Some(name.to_owned()), "set", written, side))
}

fn variable(
    access: &'static str,
    example: Option<String>,
    key: &str,
    written: &Written,
    side: Side,
) -> Change {
    let (rule, origin) = (format!("{key} {:?}", written.text), written.origin.clone());
    Change { area: "environment", access, example, rule, origin, side }
}
