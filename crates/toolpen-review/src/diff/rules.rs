//! A policy's filesystem rules as regions, indexed so that each question meets only a few.

use std::{cell::OnceCell, path::Path};

use super::{
    reach::{Reach, granted},
    region::{Budget, Region},
};
use crate::glob_index::{Ends, GlobIndex};
use toolpen_policy::{Access, Policy, Rule, RuleKind, Target};

/// What one look in the index costs, in steps of a [`Budget`].
const STEPS_PER_LOOKUP: usize = 50;

/// A rule, with what it covers.
pub(super) struct RuleRegions<'p> {
    pub rule: &'p Rule,
    pub regions: Vec<Region<'p>>,
    /// Equal for rules that differ only in where they are written.
    pub key: String,
}

impl<'p> RuleRegions<'p> {
    fn all(rules: impl IntoIterator<Item = &'p Rule>) -> Vec<Self> {
        let map = |rule: &'p Rule| {
            let pattern = &rule.pattern;
            let globs: Vec<_> = pattern.segments.iter().map(|it| it.text()).collect();
            let flags = (rule.kind, rule.goes_by_name(), pattern.any_case, rule.is_system_grant());
            let key = format!("{flags:?}{}\0/{}", pattern.bases.join("\0"), globs.join("/"));
            Self { rule, regions: Region::of(rule), key }
        };
        rules.into_iter().map(map).collect()
    }

    pub(super) fn holds(&self, region: &Region<'_>) -> bool {
        self.regions.iter().any(|own| own.holds(region))
    }

    pub(super) fn lifts(&self, rule: &Rule) -> bool {
        (self.rule.kind == RuleKind::Except) == (rule.kind == RuleKind::Deny)
            && self.rule.layer >= rule.layer
    }
}

pub(super) struct Rules<'p> {
    pub policy: &'p Policy,
    pub grants: Vec<RuleRegions<'p>>,
    pub restrictions: Vec<RuleRegions<'p>>,
    pub lifts: Vec<RuleRegions<'p>>,
    /// Of the restrictions' regions, made on first use.
    index: OnceCell<GlobIndex>,
    /// For each of those regions, its restriction's place.
    owners: Vec<usize>,
}

impl<'p> Rules<'p> {
    pub(super) fn of(policy: &'p Policy) -> Self {
        let (grants, lifts) = (RuleRegions::all(policy.grants()), RuleRegions::all(policy.lifts()));
        let restrictions = RuleRegions::all(policy.restrictions());
        let places = restrictions.iter().enumerate();
        let owners = places.flat_map(|(place, it)| it.regions.iter().map(move |_| place)).collect();
        Self { policy, grants, restrictions, lifts, index: OnceCell::new(), owners }
    }

    /// The restrictions on `access` that could cover a path with these names. `None` if work ran out.
    pub(super) fn near<'a>(
        &self,
        access: Access,
        names: impl Iterator<Item = Ends<'a>>,
        budget: &Budget,
    ) -> Option<impl Iterator<Item = &RuleRegions<'p>>> {
        let regions = self.restrictions.iter().flat_map(|it| &it.regions);
        let index =
            self.index.get_or_init(|| GlobIndex::new(regions.map(|it| it.ends().collect())));
        let places = index.candidates(names);
        budget.spend(STEPS_PER_LOOKUP + places.len())?;
        let near = places.into_iter().map(|place| &self.restrictions[self.owners[place]]);
        Some(near.filter(move |it| applies(it.rule, access)))
    }

    /// As [`super::reach::reach`] for a file, without asking every restriction.
    pub(super) fn reach(&self, access: Access, path: &Path, budget: &Budget) -> Option<Reach> {
        let names = path.to_str()?.split('/').map(|name| (name, name));
        let mut near = self.near(access, names, budget)?;
        let is_refused = near.any(|it| self.policy.is_in_force(it.rule, Target::file(path)));
        Some(if is_refused { Reach::Nothing } else { granted(self.policy, access, path) })
    }
}

pub(super) fn applies(restriction: &Rule, access: Access) -> bool {
    access == Access::Write || restriction.kind == RuleKind::Deny
}
