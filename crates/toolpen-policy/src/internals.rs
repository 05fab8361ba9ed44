//! What a review or a diagnosis needs of this crate. It is no part of the public API.

use std::collections::BTreeMap;

use crate::{
    Author, Guarantee, Origin, Policy, Rule,
    network::{HostRule, Network},
};
pub use crate::{
    decide::REPLACED,
    document::schema,
    load::parse_endpoint,
    paths::resolve_with,
    pattern::{Fit, Pattern, SPECIAL, Segment},
    places::Roots,
    provenance::{Acceptance, PolicyFile, Provenance, TestCase, Written},
    source::SHIPPED,
    toolchains::StoreVariable,
};

#[doc(hidden)]
impl Policy {
    pub fn is_shipped(&self) -> bool {
        self.is_shipped
    }

    pub fn denies(&self) -> &[Rule] {
        &self.denies
    }

    pub fn protects(&self) -> &[Rule] {
        &self.protects
    }

    /// The `except` and `unprotect` rules.
    pub fn lifts(&self) -> &[Rule] {
        &self.lifts
    }

    /// Names that the blocklist's `names` leave alone.
    pub fn templates(&self) -> &[Segment] {
        &self.templates
    }

    pub fn denied_tools(&self) -> &[(String, Origin)] {
        &self.denied_tools
    }

    pub fn optional_guarantees(&self) -> &[Guarantee] {
        &self.optional
    }

    /// `[env] set`.
    pub fn fixed_variables(&self) -> &BTreeMap<String, String> {
        &self.environment.set
    }

    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// The policy without the protects of its own files.
    pub fn without_own_protects(&self) -> Self {
        let own: Vec<_> = self.provenance.files.iter().filter_map(|it| it.path.as_ref()).collect();
        let mut policy = self.clone();
        policy.protects.retain(|rule| {
            rule.author != Author::Toolpen
                || !own.iter().any(|file| file.as_os_str() == rule.text.as_str())
        });
        policy
    }
}

#[doc(hidden)]
impl Network {
    /// `allow`.
    pub fn allowed(&self) -> &[HostRule] {
        &self.allow
    }

    pub fn mode_origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    pub fn without_allowed(mut self) -> Self {
        self.allow.clear();
        self
    }
}
