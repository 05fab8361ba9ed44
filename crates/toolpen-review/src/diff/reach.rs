//! How much of the host a policy gives at one path.

use std::{os::unix::fs::FileTypeExt, path::Path};

use toolpen_policy::{Access, Policy, Rule, RuleKind, Target};

/// How far an access reaches the host. The private `/tmp` does not.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Reach {
    Nothing,
    Cache,
    Host,
}

/// The grant that gives `access` to `path`. A write beats a cache, however they nest.
pub(super) fn grant_at<'p>(policy: &'p Policy, access: Access, path: &Path) -> Option<&'p Rule> {
    let grants = policy.grants().iter().filter(|grant| {
        gives(grant, access)
            && grant.covers(Target::folder(path))
            && !policy.is_shadowed(grant, path)
    });
    grants.max_by_key(|grant| (grant.kind == RuleKind::Write, grant.path().as_os_str().len()))
}

pub(super) fn gives(grant: &Rule, access: Access) -> bool {
    access == Access::Read || grant.kind != RuleKind::Read
}

pub(super) fn granted(policy: &Policy, access: Access, path: &Path) -> Reach {
    match grant_at(policy, access, path) {
        None => Reach::Nothing,
        Some(grant) if grant.kind == RuleKind::Cache && access == Access::Write => Reach::Cache,
        Some(_) => Reach::Host,
    }
}

pub(super) fn reach(policy: &Policy, access: Access, target: Target<'_>) -> Reach {
    match policy.decide(access, target).is_allowed() {
        true => granted(policy, access, target.path()),
        false => Reach::Nothing,
    }
}

/// The sockets and devices that `to` names and `from` only encloses: a folder's grant leaves them shut.
pub(super) fn opened_specials<'p>(from: &Policy, to: &'p Policy) -> Vec<&'p Rule> {
    let is_opened = |grant: &&Rule| {
        let (path, target) = (grant.path(), Target::file(grant.path()));
        !from.grants().iter().any(|old| old.path().as_os_str() == path.as_os_str())
            && path.metadata().map(|it| it.file_type()).is_ok_and(|kind| {
                kind.is_socket() || kind.is_char_device() || kind.is_block_device()
            })
            && [from, to].iter().all(|policy| reach(policy, Access::Read, target) == Reach::Host)
    };
    to.grants().iter().filter(is_opened).collect()
}
