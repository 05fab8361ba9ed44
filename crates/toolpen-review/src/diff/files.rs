//! The host's files that one policy opens and another does not.
//!
//! A path is gained because the grants give more there, or because a restriction no longer holds.
//! Each such cause marks out regions. A region is dropped only on proof that it stays closed, and is
//! certain only with a path on which `decide` differs. What is left between the two is possible.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    ptr,
};

use super::{
    Change, Side,
    name::{Term, VARIANTS},
    reach::{Reach, gives, grant_at, granted, opened_specials},
    region::{Budget, Region},
    rules::{RuleRegions, Rules, applies},
};
use toolpen_policy::{Access, Rule, Target, internals::REPLACED};

/// Steps for one direction of a comparison. Past them, all that is left counts as possible.
const MOST_STEPS: usize = 30_000_000;

/// The highest layer at which each rule is written.
fn layers<'a>(rules: &'a [RuleRegions<'_>]) -> HashMap<&'a str, &'a Rule> {
    let mut sorted: Vec<_> = rules.iter().collect();
    sorted.sort_by_key(|it| it.rule.layer);
    sorted.into_iter().map(|it| (it.key.as_str(), it.rule)).collect()
}

/// What a search has found so far.
#[derive(Default)]
struct Evidence {
    example: Option<PathBuf>,
    is_possible: bool,
}

/// One cause of a gain, and what limits it.
struct GainCause<'a, 'p> {
    access: Access,
    /// The restriction that held before, if it is not the grants that give more.
    held: Option<&'p Rule>,
    /// Where the cause does not apply.
    outside: Vec<&'a Region<'p>>,
}

struct Search<'p> {
    from: &'p Rules<'p>,
    to: &'p Rules<'p>,
    budget: Budget,
}

/// What `to` opens and `from` does not.
pub(super) fn gains<'p>(from: &'p Rules<'p>, to: &'p Rules<'p>) -> Vec<Change> {
    let search = Search { from, to, budget: Budget::new(MOST_STEPS) };
    let (from, to) = (from.policy, to.policy);
    let mut changes = Vec::new();
    for access in [Access::Read, Access::Write] {
        let causes = search.by_grants(access).into_iter().chain(search.by_restrictions(access));
        for (rule, side, found) in causes.filter(|it| it.2.example.is_some() || it.2.is_possible) {
            let is_cache = |path: &PathBuf| granted(to, access, path) == Reach::Cache;
            let access = match access {
                Access::Read => "read",
                Access::Write if found.example.as_ref().is_some_and(is_cache) => "cache",
                Access::Write => "write",
            };
            changes.push(change(access, found.example.as_deref(), rule, side));
        }
    }
    let specials = opened_specials(from, to).into_iter();
    changes.extend(specials.map(|grant| change("open", Some(grant.path()), grant, Side::New)));
    changes
}

fn change(access: &'static str, example: Option<&Path>, rule: &Rule, side: Side) -> Change {
    let example = example.map(|path| path.display().to_string());
    let (rule, origin) = (format!("{} {:?}", rule.kind.key(), rule.text), rule.origin.clone());
    Change { area: "files", access, example, rule, origin, side }
}

type Causes<'p> = Vec<(&'p Rule, Side, Evidence)>;

fn entry<'a, 'p>(causes: &'a mut Causes<'p>, grant: &'p Rule) -> &'a mut Evidence {
    let at = causes.iter().rposition(|it| ptr::eq(it.0, grant)).unwrap_or_else(|| {
        causes.push((grant, Side::New, Evidence::default()));
        causes.len() - 1
    });
    &mut causes[at].2
}

impl<'p> Search<'p> {
    /// The grants give the same from one border down to the next, so each border is asked once.
    fn by_grants(&self, access: Access) -> Causes<'p> {
        let (from, to) = (self.from.policy, self.to.policy);
        let keys = [layers(&self.from.grants), layers(&self.to.grants)];
        let grants = self.from.grants.iter().chain(&self.to.grants);
        let differs = |it: &&RuleRegions<'_>| keys.iter().any(|keys| !keys.contains_key(&*it.key));
        let changed: Vec<_> = grants.clone().filter(differs).collect();
        let bases = grants.flat_map(|it| &it.rule.pattern.bases).map(String::as_str);
        let borders: BTreeSet<_> = bases.chain(REPLACED).chain(to.home().to_str()).collect();
        let borders: Vec<_> = borders.into_iter().map(|it| (it, Region::at(it, false))).collect();
        let mut causes = Vec::new();
        for (border, region) in &borders {
            let path = Path::new(if border.is_empty() { "/" } else { border });
            if !changed.iter().any(|it| it.rule.covers(Target::folder(path)))
                || granted(to, access, path) <= granted(from, access, path)
            {
                continue;
            }
            let Some(grant) = grant_at(to, access, path) else { continue };
            let found = entry(&mut causes, grant);
            let is_inside =
                |it: &str| it.strip_prefix(border).is_some_and(|it| it.starts_with('/'));
            let outside = borders.iter().filter(|it| is_inside(it.0)).map(|it| &it.1).collect();
            let cause = GainCause { access, held: None, outside };
            found.is_possible |= self.explore(&cause, region, &[], found).is_none();
        }
        causes
    }

    /// A restriction that both policies have can only give way to a lift that did not reach it before.
    fn by_restrictions(&self, access: Access) -> Causes<'p> {
        let (kept, lifted) = (layers(&self.to.restrictions), layers(&self.from.lifts));
        let (mut causes, mut twins) = (Vec::new(), Vec::new());
        for held in self.from.restrictions.iter().filter(|it| applies(it.rule, access)) {
            if let Some(twin) = kept.get(&*held.key) {
                twins.push((held, *twin));
                continue;
            }
            let mut found = Evidence::default();
            found.is_possible |= self.released(access, held, None, &mut found).is_none();
            causes.push((held.rule, Side::Old, found));
        }
        for lift in &self.to.lifts {
            let before = lifted.get(&*lift.key).map(|it| it.layer);
            let reached = twins.iter().filter(|(held, twin)| {
                before.is_none_or(|layer| layer < held.rule.layer) && lift.lifts(twin)
            });
            // The path that the lift itself names is the plainest example.
            let plain = lift.regions.last().and_then(|region| region.example(0)).filter(|path| {
                let held = reached.clone().find(|it| it.0.rule.covers(Target::file(path)));
                let cause = |held| GainCause { access, held: Some(held), outside: Vec::new() };
                held.is_some_and(|held| self.is_gained(&cause(held.0.rule), path) == Some(true))
            });
            let mut found = Evidence { example: plain, is_possible: false };
            for (held, _) in reached {
                found.is_possible |= self.released(access, held, Some(lift), &mut found).is_none();
            }
            causes.push((lift.rule, Side::New, found));
        }
        causes
    }

    /// Searches where `held` applied, inside `lift` and inside a grant. `None` if work ran out.
    fn released(
        &self,
        access: Access,
        held: &RuleRegions<'p>,
        lift: Option<&RuleRegions<'p>>,
        found: &mut Evidence,
    ) -> Option<()> {
        if found.example.is_some() {
            return Some(());
        }
        // A name is added last, since it must stay at the end of the path.
        let own = match held.rule.goes_by_name() {
            true => vec![Region::at(held.rule.path().to_str()?, false)],
            false => held.regions.clone(),
        };
        let regions = match lift {
            Some(lift) => self.overlap(&own, &lift.regions)?,
            None => own,
        };
        if regions.is_empty() {
            return Some(());
        }
        let replaced = REPLACED.map(|folder| Region::at(folder, false));
        let home = self.to.policy.home();
        let in_home = Region::at(home.to_str().unwrap_or_default(), false);
        let assumed: Vec<_> = lift.into_iter().collect();
        for grant in self.to.grants.iter().filter(|grant| gives(grant.rule, access)) {
            for region in self.overlap(&regions, &grant.regions)? {
                let is_root = grant.rule.path() == Path::new("/");
                let mut outside: Vec<_> = replaced.iter().filter(|_| is_root).collect();
                if grant.rule.is_system_grant() && self.to.policy.is_shadowed(grant.rule, home) {
                    outside.push(&in_home);
                }
                let lifts = self.from.lifts.iter().filter(|lift| lift.lifts(held.rule));
                outside.extend(lifts.flat_map(|lift| &lift.regions));
                let cause = GainCause { access, held: Some(held.rule), outside };
                self.explore(&cause, &region, &assumed, found)?;
                if found.example.is_some() {
                    return Some(());
                }
            }
        }
        Some(())
    }

    /// Searches `region`, all of which the `assumed` lifts cover. `None` if work ran out.
    fn explore(
        &self,
        cause: &GainCause<'_, 'p>,
        region: &Region<'p>,
        assumed: &[&RuleRegions<'p>],
        found: &mut Evidence,
    ) -> Option<()> {
        if found.example.is_some() {
            return Some(());
        }
        self.budget.spend(1 + cause.outside.len())?;
        let is_outside = |region: &Region<'_>| cause.outside.iter().any(|it| it.holds(region));
        if is_outside(region) {
            return Some(());
        }
        let near = self.to.near(cause.access, region.ends(), &self.budget)?;
        if let Some(blocker) = blocker(near, region, assumed) {
            for lift in self.to.lifts.iter().filter(|lift| lift.lifts(blocker)) {
                for inner in self.overlap(std::slice::from_ref(region), &lift.regions)? {
                    self.explore(cause, &inner, &[assumed, &[lift]].concat(), found)?;
                }
            }
            return Some(());
        }
        let name =
            cause.held.filter(|it| it.goes_by_name()).and_then(|it| it.pattern.segments.last());
        let mut ends =
            name.map_or_else(|| vec![region.clone()], |it| region.named(Term::of(it, true)));
        if name.is_some() {
            let templates = self.from.policy.templates();
            ends.retain(|end| {
                !is_outside(end) && !templates.iter().any(|it| end.ends_in(Term::of(it, true)))
            });
        }
        for end in &ends {
            found.is_possible = true;
            for path in (0..VARIANTS).filter_map(|variant| end.example(variant)) {
                for path in [path.clone(), path.join("example")] {
                    if self.is_gained(cause, &path)? {
                        found.example = Some(path);
                        return Some(());
                    }
                }
            }
        }
        Some(())
    }

    /// `None` if work ran out.
    fn is_gained(&self, cause: &GainCause<'_, '_>, path: &Path) -> Option<bool> {
        self.budget.spend(self.from.lifts.len() + self.to.grants.len())?;
        let (from, to, target) = (self.from.policy, self.to.policy, Target::file(path));
        let is_the_cause = match cause.held {
            Some(held) => {
                held.covers(target)
                    && !self.from.lifts.iter().any(|it| it.lifts(held) && it.rule.covers(target))
            }
            None => granted(to, cause.access, path) > granted(from, cause.access, path),
        };
        let reach = |rules: &Rules<'_>| rules.reach(cause.access, path, &self.budget);
        Some(is_the_cause && reach(self.to)? > reach(self.from)?)
    }

    fn overlap(&self, left: &[Region<'p>], right: &[Region<'p>]) -> Option<Vec<Region<'p>>> {
        let mut all = Vec::new();
        for left in left {
            for right in right {
                all.extend(left.overlap(right, &self.budget)?);
            }
        }
        Some(all)
    }
}

/// The hardest to lift of the restrictions that surely cover all of `region`.
fn blocker<'a, 'p: 'a>(
    restrictions: impl Iterator<Item = &'a RuleRegions<'p>>,
    region: &Region<'_>,
    assumed: &[&RuleRegions<'_>],
) -> Option<&'p Rule> {
    let blocks = |it: &&RuleRegions<'p>| {
        !it.rule.goes_by_name()
            && !assumed.iter().any(|lift| lift.lifts(it.rule))
            && it.holds(region)
    };
    restrictions.filter(blocks).map(|it| it.rule).max_by_key(|rule| rule.layer)
}
