//! How a file of the host stands to the policy.

use std::{fs, io, path::Path};

use toolpen_policy::{
    Access, Author, Policy, Reason, RuleKind, Target, name_as_asked, normalize, resolve, text,
};

const MAX_LINKS: u32 = 40;

/// Whether commands see the host's own file at `path`.
pub(super) fn is_visible(policy: &Policy, path: &Path) -> bool {
    let is_granted = |path: &Path| {
        matches!(policy.decide(Access::Read, Target::file(path)).reason, Reason::Granted(_))
    };
    is_granted(&normalize(path)) && is_granted(&resolve(path))
}

/// The text of a file, unless the user denies it or the agent has a say in it.
pub(super) fn read(policy: &Policy, path: &Path) -> io::Result<String> {
    fs::symlink_metadata(path)?;
    if let Some(rule) = users_deny(policy, path) {
        return Err(io::Error::other(format!("{rule} covers it")));
    }
    if is_writable(policy, path) {
        return Err(io::Error::other("the agent can write it, or a link on the way to it"));
    }
    text::read(path)
}

/// The deny of the user's own that covers `path` under any of its names, in words.
pub(super) fn users_deny(policy: &Policy, path: &Path) -> Option<String> {
    [normalize(path), name_as_asked(path), resolve(path)].iter().find_map(|name| {
        let mut rules = policy.restrictions_on(Access::Read, Target::file(name));
        rules.find(|rule| rule.author == Author::User).map(ToString::to_string)
    })
}

/// Whether any step of `path` lies in a write grant. Protects do not count: not every host has them.
pub(crate) fn is_writable(policy: &Policy, path: &Path) -> bool {
    meets_a_write_grant(policy, path, &mut { MAX_LINKS })
}

fn meets_a_write_grant(policy: &Policy, path: &Path, links_left: &mut u32) -> bool {
    path.ancestors().map(name_as_asked).any(|step| {
        let mut writable = policy.grants().iter().filter(|grant| grant.kind == RuleKind::Write);
        writable.any(|grant| step.starts_with(grant.path()))
            || fs::read_link(&step).is_ok_and(|target| {
                *links_left = links_left.saturating_sub(1);
                *links_left == 0
                    || meets_a_write_grant(policy, &step.with_file_name(target), links_left)
            })
    })
}
