//! A policy as it is written, without this machine's floor, which the next machine may lack.

use std::{borrow::Cow, path::Path};

use toolpen_policy::{Places, Policy, PolicyError};
use toolpen_runtime::Config;

pub(super) fn places(config: &Config) -> Places {
    let mut places = config.places().clone();
    places.floors.clear();
    places
}

pub(super) fn policy(config: &Config) -> Result<Cow<'_, Policy>, PolicyError> {
    if config.places().floors.is_empty() {
        return Ok(Cow::Borrowed(config.policy()));
    }
    Policy::load(config.policy().name(), Path::new("/"), &places(config)).map(Cow::Owned)
}
