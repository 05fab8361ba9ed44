//! What Landlock grants where there are no namespaces, and the paths are the host's own.
//!
//! Landlock cannot subtract. Where the new root would have covered a part of a grant, that part is
//! a *hole*, and the grant is given entry by entry around it.

use std::{
    collections::BTreeSet,
    fs, io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use landlock::{ABI, Access, AccessFs, BitFlags};
use rustix::fs::FileType;
use toolpen_policy::{Author, Policy, Rule, RuleKind, Target};

use crate::{
    Mechanism, SetupError, Step,
    keeper::only_root_reads,
    root::{Layout, Node, mount},
};

type Rights = BitFlags<AccessFs>;

/// Refuses a `deny` or `protect` of the user's that only a mount or the broker could enforce.
pub(crate) fn check_restrictions(
    policy: &Policy,
    layout: &Layout,
    no_namespaces: &SetupError,
) -> Result<(), SetupError> {
    let mut written = policy.restrictions().filter(|rule| rule.author == Author::User);
    let Some(rule) = written.find(|rule| lies_in_a_grant(rule, layout)) else { return Ok(()) };
    let removal = if rule.is_from_floor() { "" } else { "remove the rule, or " };
    Err(Step::Masks.refused(
        format!(
            "{rule} lies inside a grant, where it cannot be enforced without namespaces or a broker"
        ),
        format!("{removal}grant less; or {}", no_namespaces.remedy),
    ))
}

fn lies_in_a_grant(rule: &Rule, layout: &Layout) -> bool {
    let is_at_odds = |node: &Node| match node {
        Node::Grant { writable, .. } => *writable || rule.kind == RuleKind::Deny,
        _ => false,
    };
    let meets = |(path, node): (&Path, &Node)| {
        let is_folder = matches!(node, Node::Grant { kind: FileType::Directory, .. });
        is_at_odds(node)
            && path.starts_with(rule.path())
            && (rule.covers(Target::folder(path)) || (is_folder && rule.reaches_into(path)))
    };
    is_at_odds(layout.mount_of(rule.path()).1) || layout.nodes().any(meets)
}

/// Each path that commands may use, with its rights.
pub(super) fn rules(
    policy: &Policy,
    layout: &Layout,
    scratch: &Path,
    abi: ABI,
    mechanism: Mechanism,
) -> io::Result<Vec<(PathBuf, Rights)>> {
    let (read, all) = (AccessFs::from_read(abi), AccessFs::from_all(abi));
    // Landlock itself keeps commands from the memory, variables and descriptors of other processes.
    let mut rules = vec![(scratch.to_owned(), all), ("/proc".into(), read)];

    let is_covered = |node: &Node| !matches!(node, Node::Grant { .. } | Node::Link(_));
    let covered = layout.nodes().filter(|(_, node)| is_covered(node));
    let mut covered: BTreeSet<_> = covered.map(|(path, _)| path.to_owned()).collect();
    let mut hidden = covered.clone();
    let top = mount::locate(Path::new("/"))?;
    hidden.extend(denied_by_place(policy).chain(only_root_reads(policy, top.as_fd())));

    if mechanism == Mechanism::Broker {
        // It lets commands at only the session's own entries in these, and judges each write.
        let change = AccessFs::WriteFile | AccessFs::Truncate;
        let terminal = read | change | AccessFs::IoctlDev;
        rules.extend(
            [("/proc", change), ("/dev/pts", terminal), ("/dev/ptmx", terminal)]
                .map(|(path, rights)| (PathBuf::from(path), rights)),
        );
        let temporary = layout.nodes().filter(|(_, node)| node.is_temporary_folder());
        rules.extend(temporary.map(|(path, _)| (path.to_owned(), all)));
        covered.clear();
    }
    for (_, node) in layout.nodes() {
        let Node::Grant { source, kind, writable, .. } = node else { continue };
        match kind {
            FileType::Socket => rules.push((source.clone(), all)),
            // A folder with a hole takes no new entry, so secrets in a write grant stay exposed.
            _ if *writable => around(source, all, &covered, &mut rules),
            _ => around(source, read, &hidden, &mut rules),
        }
    }
    Ok(rules)
}

fn around(
    path: &Path,
    rights: Rights,
    holes: &BTreeSet<PathBuf>,
    rules: &mut Vec<(PathBuf, Rights)>,
) {
    if !holes.iter().any(|hole| hole != path && hole.starts_with(path)) {
        return rules.push((path.to_owned(), rights));
    }
    rules.push((path.to_owned(), AccessFs::ReadDir.into()));
    for entry in entries(path).filter(|entry| !holes.contains(entry)) {
        around(&entry, rights, holes, rules);
    }
}

/// The entries of `folder` but its links, which lead to what is granted or not in its own right.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path())
}

/// What a deny names outright, such as `~/.ssh`.
fn denied_by_place(policy: &Policy) -> impl Iterator<Item = PathBuf> {
    let denies = policy.restrictions().filter(|rule| rule.kind == RuleKind::Deny);
    let places = denies.filter(|rule| !rule.is_glob() && !rule.is_floating()).map(Rule::path);
    places.filter(|path| may_exist(path) && !policy.may_allow_beneath(path)).map(Path::to_owned)
}

/// A command may have closed the folder above, and could open it again.
fn may_exist(path: &Path) -> bool {
    path.try_exists().unwrap_or_else(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
