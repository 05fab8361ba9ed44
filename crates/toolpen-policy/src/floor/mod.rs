//! The floor: denies, protects and ceilings that hold whatever a policy says.
//!
//! Loading merges it into the `Policy`, so that whatever enforces a policy enforces the floor.

mod file;
mod load;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::file::{FloorFile, SYSTEM_FLOOR};
use crate::{
    Guarantee, Origin,
    refusal::{Cause, Refusal, Remedy},
};

/// Above that of every file of a policy, so that no lift reaches it.
pub(crate) const LAYER: usize = usize::MAX - 1;

/// What is left to ask of the floor's files once a policy has been bound to them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Floor {
    /// Empty if there is no floor.
    pub files: Vec<String>,
    /// The SHA-256 of their text, in hex.
    pub hash: Option<String>,
    /// Each value outside `[filesystem]`, with one entry for each item of a list.
    pub settings: Vec<FloorSetting>,
    /// A sentence for each setting of the policy that the floor has lowered.
    pub overrides: Vec<String>,
    forbidden: Vec<(Feature, Origin)>,
    required: Vec<(Guarantee, Origin)>,
}

/// One value of a floor.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FloorSetting {
    /// The table and key.
    pub name: String,
    pub value: String,
    pub origin: Origin,
}

/// What a floor can forbid outright.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Feature {
    /// The `local` backend.
    Local,
    /// Grants to a running session.
    LiveGrants,
    /// Credential routes.
    Credentials,
}

impl Feature {
    fn key(self) -> &'static str {
        match self {
            Self::Local => "sandbox.local",
            Self::LiveGrants => "sandbox.live_grants",
            Self::Credentials => "sandbox.credentials",
        }
    }
}

impl Floor {
    /// The refusal to use `feature`, if the floor forbids it.
    pub fn refusal(&self, feature: Feature) -> Option<Refusal> {
        let (_, origin) = self.forbidden.iter().find(|(it, _)| *it == feature)?;
        let target = match feature {
            Feature::Local => "the local backend",
            Feature::LiveGrants => "live grants",
            Feature::Credentials => "credential routes",
        };
        let setting = format!("{} = false", feature.key());
        Some(Refusal::by_floor("use", target, setting, origin))
    }

    /// Where the floor requires `guarantee`, if it does.
    pub fn requires(&self, guarantee: Guarantee) -> Option<&Origin> {
        self.required.iter().find(|(it, _)| *it == guarantee).map(|(_, origin)| origin)
    }
}

impl Refusal {
    pub(crate) fn by_floor(
        access: &'static str,
        target: impl ToString,
        setting: String,
        origin: &Origin,
    ) -> Self {
        let cause = Cause::Floor { setting, origin: origin.clone() };
        Self { access, target: target.to_string(), cause, remedy: Remedy::ChangeFloor }
    }

    /// Whether the floor stands behind it, so that no grant would help.
    pub fn is_by_floor(&self) -> bool {
        matches!(self.remedy, Remedy::ChangeFloor)
    }
}
