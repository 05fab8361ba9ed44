//! Finds the floors of this machine and this process, and checks a pinned hash.

use std::{env, path::Path};

use nix::unistd::{User, geteuid};
use toolpen_policy::{Places, Policy, floor::FloorFile, text::without_bom};

use super::{Sourced, absolute};
use crate::Error;

/// Names a further floor, which anyone may own.
const VARIABLE: &str = "TOOLPEN_FLOOR";

/// Adds the system's floor to `places`, and then the variable's.
pub(super) fn find(places: &mut Places) -> Result<(), Error> {
    places.floors.extend(FloorFile::system()?);
    if let Some(path) = env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        let file = FloorFile::read(&absolute(Path::new(&path))?);
        places.floors.push(file.map_err(|error| Error::Config(format!("{VARIABLE}: {error}")))?);
    }
    if !places.floors.is_empty() {
        places.account_home = User::from_uid(geteuid()).ok().flatten().map(|user| user.dir);
    }
    Ok(())
}

/// The floor's hash, with its files as the source.
pub(super) fn status(policy: &Policy) -> Sourced<Option<String>> {
    let floor = policy.floor();
    let source = if floor.files.is_empty() { "default".to_owned() } else { floor.files.join(", ") };
    Sourced::new(floor.hash.clone(), source)
}

/// Refuses any policy but the one whose hash is `pinned`.
pub(super) fn check_pin(policy: &Policy, pinned: &str) -> Result<(), Error> {
    let (pinned, hash) = (without_bom(pinned).trim(), policy.hash());
    if pinned.eq_ignore_ascii_case(&hash) {
        return Ok(());
    }
    let is_hash = pinned.len() == hash.len() && pinned.bytes().all(|it| it.is_ascii_hexdigit());
    Err(Error::Config(if is_hash {
        format!(
            "--policy-hash: the policy {} has the hash {hash}, not {pinned}. It, a file that it \
             extends or toolpen's shipped rules have changed; review it again, and pin the new hash",
            policy.name()
        )
    } else {
        "--policy-hash: give all 64 hex digits that `toolpen policy show` prints".to_owned()
    }))
}
