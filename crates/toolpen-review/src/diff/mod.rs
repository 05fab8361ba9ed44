//! What a change to a policy widens and narrows.
//!
//! Only gains are searched for: what NEW narrows is what OLD gains over NEW.

mod assurances;
mod baseline;
mod change;
mod credentials;
mod files;
mod name;
mod network;
mod reach;
mod region;
mod rules;
mod settings;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::rules::Rules;
pub use self::{
    baseline::{Baseline, Comparison, Named},
    change::{Change, Side},
};
use toolpen_policy::Policy;

/// All that differs in effect between two policies.
#[derive(Debug, Serialize)]
pub struct Diff {
    /// What the new policy permits, and the old did not.
    pub widened: Vec<Change>,
    /// What the old policy permitted, and the new does not.
    pub narrowed: Vec<Change>,
}

/// Compares two policies that were loaded for the same [`toolpen_policy::Places`].
pub fn diff(old: &Policy, new: &Policy) -> Diff {
    // These protects differ just because the files do.
    let (old, new) = (old.without_own_protects(), new.without_own_protects());
    let (before, after) = (Rules::of(&old), Rules::of(&new));
    let (mut widened, mut narrowed) = (gains(&before, &after), gains(&after, &before));
    widened.extend(settings::changed_values(&old, &new));
    widened.extend(assurances::rewritten(&old, &new));
    for change in &mut narrowed {
        change.side = if change.side == Side::Old { Side::New } else { Side::Old };
    }
    Diff { widened, narrowed }
}

fn gains<'p>(from: &'p Rules<'p>, to: &'p Rules<'p>) -> Vec<Change> {
    let mut changes = files::gains(from, to);
    changes.extend(network::gains(from.policy.network(), to.policy.network()));
    changes.extend(credentials::gains(from.policy, to.policy));
    changes.extend(settings::gains(from.policy, to.policy));
    changes.extend(assurances::gains(from.policy, to.policy));
    changes
}
