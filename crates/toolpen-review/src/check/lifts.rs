//! What each `except` and `unprotect` lifts: a built-in rule, a parent's, too much, or nothing.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    Finding, Kind,
    checkout::Checkout,
    rules_by_path::RulesByPath,
    walk::{Listing, ends},
};
use crate::glob_index::{Ends, GlobIndex};
use toolpen_policy::{
    Author, Policy, Rule, RuleKind, Target,
    internals::{Fit, Segment},
};

const MAX_MADE_UP: usize = 16;
const MAX_REAL: usize = 64;

/// A rule, with paths that it covers.
struct SampledRule<'a> {
    rule: &'a Rule,
    paths: Vec<PathBuf>,
    /// How the last name of a match starts and ends, for a glob that spells out either.
    ending: Option<Ends<'a>>,
}

pub(super) fn findings(
    policy: &Policy,
    rules: &[&Rule],
    listing: &Listing,
    checkout: &Checkout,
) -> Vec<Finding> {
    if policy.lifts().is_empty() {
        return Vec::new();
    }
    let restrictions: Vec<_> = policy.restrictions().map(SampledRule::new).collect();
    let nearby = RulesByPath::new(policy.restrictions());
    let is_lift = |rule: &&&Rule| matches!(rule.kind, RuleKind::Except | RuleKind::Unprotect);
    let mut lifts: Vec<_> =
        rules.iter().filter(is_lift).map(|rule| SampledRule::new(rule)).collect();
    for lift in &mut lifts {
        lift.paths.extend(listing.matches(lift.rule).take(MAX_REAL).map(Path::to_owned));
    }
    let (by_lift, by_restriction) =
        (named_in(&lifts, &restrictions), named_in(&restrictions, &lifts));
    let mut found = Vec::new();
    for (own, lift) in lifts.iter().enumerate() {
        let rule = lift.rule;
        let (lifted, built_in) = match rule.kind {
            RuleKind::Except => (RuleKind::Deny, Kind::BLOCKLIST_LIFTED),
            RuleKind::Unprotect => (RuleKind::Protect, Kind::PROTECT_LIFTED),
            _ => continue,
        };
        // Two globs meet only if the last part of one matches a name in the other's paths.
        let may_meet = |place: &usize| {
            lift.ending.is_none()
                || restrictions[*place].ending.is_none()
                || by_lift[own].binary_search(place).is_ok()
                || by_restriction[*place].binary_search(&own).is_ok()
        };
        let is_folder = !rule.is_glob() && checkout.is_folder(rule.path());
        let around = nearby.around(rule).into_iter().filter(may_meet).map(|at| &restrictions[at]);
        let around: Vec<_> =
            around.filter(|it| it.rule.kind == lifted && it.rule.layer <= rule.layer).collect();
        // A rule that the lift meets outright is named before one that only reaches into its folder.
        let first = |is_wanted: &dyn Fn(&Rule) -> bool| {
            let wanted = || around.iter().filter(|it| is_wanted(it.rule));
            let inside =
                || wanted().find(|it| is_folder && holds_in(it.rule, rule.path(), listing));
            wanted().find(|it| lift.meets(it, policy)).or_else(inside).map(|it| it.rule)
        };
        let shipped = first(&|it| it.author != Author::User);
        let parents = first(&|it| it.author == Author::User && it.layer < rule.layer);
        let is_wide = rule.kind == RuleKind::Except
            && (is_folder || rule.pattern.segments.last().is_some_and(|it| it.text() == "*"));
        if is_wide {
            found.push(Kind::WIDE_EXCEPT.about(
                rule,
                "lifts every deny in a whole folder, the blocklist's too, for files to come as well",
                "name the files that are needed",
            ));
        }
        let fix = "remove or narrow it, or accept the finding with a reason";
        for (kind, other) in [(built_in, shipped), (Kind::PARENT_LIFTED, parents)] {
            found.extend(other.map(|other| kind.about(rule, &format!("lifts {other}"), fix)));
        }
        if !is_wide && shipped.or(parents).or_else(|| first(&|it| it.layer == rule.layer)).is_none()
        {
            found.push(Kind::LIFTS_NOTHING.about(
                rule,
                &format!("meets no {} of its own file or of one that it extends", lifted.key()),
                "remove it; to allow a path, grant it with `read` or `write`",
            ));
        }
    }
    found
}

/// Whether lifting all of `folder` takes something from `rule`. A shipped rule for any depth
/// reaches into every folder, so it counts only where it has a match, or the start of one.
fn holds_in(rule: &Rule, folder: &Path, listing: &Listing) -> bool {
    if rule.goes_by_name() || !rule.reaches_into(folder) {
        return false;
    }
    let start = match &rule.pattern.segments[..] {
        [first, next, ..] if first.is_any_folders() && rule.author != Author::User => next,
        _ => return true,
    };
    let below = folder.strip_prefix(rule.path()).unwrap_or(Path::new(""));
    below.as_os_str().is_empty()
        || below.iter().any(|name| start.matches(name.as_bytes(), rule.pattern.any_case))
        || listing.may_match_in(rule, folder)
}

/// Paths in the shape of a rule.
pub(super) fn made_up_matches(rule: &Rule) -> Vec<PathBuf> {
    let mut paths = vec![rule.path().to_owned()];
    for segment in rule.pattern.segments.iter().filter(|it| !it.is_any_folders()) {
        let names = names_like(segment);
        let longer = paths.iter().flat_map(|path| names.iter().map(|name| path.join(name)));
        paths = longer.take(MAX_MADE_UP).collect();
    }
    paths
}

/// For each of `sampled`, the places of those `globs` whose endings fit a name in its paths.
fn named_in(sampled: &[SampledRule], globs: &[SampledRule]) -> Vec<Vec<usize>> {
    let endings = globs.iter().enumerate().filter_map(|(at, it)| Some((at, vec![it.ending?])));
    let (places, endings): (Vec<_>, Vec<_>) = endings.unzip();
    let index = GlobIndex::new(endings.into_iter());
    let fitting = |it: &SampledRule| {
        let names = it.paths.iter().flatten().map(|name| name.to_string_lossy());
        let names: Vec<_> = names.filter(|_| it.ending.is_some()).collect();
        index
            .candidates(names.iter().map(|name| (&**name, &**name)))
            .iter()
            .map(|at| places[*at])
            .collect()
    };
    sampled.iter().map(fitting).collect()
}

impl<'a> SampledRule<'a> {
    fn new(rule: &'a Rule) -> Self {
        let paths = made_up_matches(rule);
        let ending = rule.pattern.segments.last().map(ends).filter(|ends| *ends != ("", ""));
        Self { rule, paths, ending }
    }

    /// Whether some path is covered both by this lift and by `other`.
    fn meets(&self, other: &Self, policy: &Policy) -> bool {
        let (lift, rule) = (self.rule, other.rule);
        if !rule.goes_by_name() && rule.pattern.fit(lift.path()) == Fit::Apart {
            return false;
        }
        let is_shared = |path: &PathBuf| {
            rule.covers(Target::file(path))
                && lift.covers(Target::file(path))
                && !(rule.goes_by_name() && policy.is_template(path))
        };
        self.paths.iter().chain(&other.paths).any(is_shared)
            || self.renamed_after(other).chain(other.renamed_after(self)).any(|it| is_shared(&it))
            || (lift.is_glob() && !rule.is_glob() && self.reaches_into(rule.path(), is_shared))
    }

    /// Its paths, with those last names of `other` that it also matches.
    fn renamed_after(&self, other: &Self) -> impl Iterator<Item = PathBuf> {
        let last = self.rule.pattern.segments.last();
        let names = other.paths.iter().filter_map(|path| path.file_name());
        names
            .filter(move |name| last.is_some_and(|last| last.matches(name.as_bytes(), true)))
            .flat_map(|name| self.paths.iter().map(move |path| path.with_file_name(name)))
    }

    fn reaches_into(&self, folder: &Path, is_shared: impl Fn(&PathBuf) -> bool) -> bool {
        let mut names = self.paths.iter().filter_map(|path| path.file_name());
        self.rule.reaches_into(folder) && names.any(|name| is_shared(&folder.join(name)))
    }
}

/// Made-up names in the shape of a segment, one for each choice in its first braces.
fn names_like(segment: &Segment) -> Vec<String> {
    let text = segment.text();
    let around = |text: &'_ str, open, close| {
        let (head, rest) = text.split_once(open)?;
        let (inside, tail) = rest.split_once(close)?;
        Some([head, inside, tail].map(str::to_owned))
    };
    let fill = |mut name: String| {
        while let Some([head, class, tail]) = around(&name, '[', ']') {
            let member = class.chars().next().filter(|it| !"!^[".contains(*it)).unwrap_or('_');
            name = format!("{head}{member}{tail}");
        }
        name.replace(['*', '?'], "_")
    };
    match around(text, '{', '}') {
        Some([head, choices, tail]) => {
            choices.split(',').map(|choice| fill(format!("{head}{choice}{tail}"))).collect()
        }
        None => vec![fill(text.to_owned())],
    }
}
