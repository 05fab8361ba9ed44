//! Rules indexed by their paths, so that each is compared with its neighbours and not with all.

use std::{collections::BTreeMap, ops::Bound};

use toolpen_policy::Rule;

/// Places in a list of rules, by lower-case path: the blocklist ignores letter case.
pub(super) struct RulesByPath(BTreeMap<String, Vec<usize>>);

impl RulesByPath {
    pub(super) fn new<'a>(rules: impl Iterator<Item = &'a Rule>) -> Self {
        let mut places: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (place, rule) in rules.enumerate() {
            keys(rule).for_each(|key| places.entry(key).or_default().push(place));
        }
        Self(places)
    }

    /// The places, in order, of the rules whose paths are at, above or beneath that of `rule`.
    pub(super) fn around(&self, rule: &Rule) -> Vec<usize> {
        let mut found = Vec::new();
        for key in keys(rule) {
            let above = key.match_indices('/').filter_map(|(at, _)| self.0.get(&key[..=at]));
            let after = self.0.range::<str, _>((Bound::Excluded(key.as_str()), Bound::Unbounded));
            let beneath = after.take_while(|(path, _)| path.starts_with(&key)).map(|it| it.1);
            found.extend(above.chain(beneath).flatten());
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// Each spelling of the rule's path, with a final slash.
fn keys(rule: &Rule) -> impl Iterator<Item = String> {
    rule.pattern.bases.iter().map(|base| base.to_ascii_lowercase() + "/")
}
