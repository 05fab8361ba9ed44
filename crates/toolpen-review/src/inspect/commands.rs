//! How a verdict holds for commands, which meet the kernel and the sandbox's scan, not the policy.

use std::path::Path;

use serde::Serialize;

use super::question::FileAccess;
use toolpen_git::Indexes;
use toolpen_policy::{
    Access, Author, Policy, Reason, Rule, RuleKind, Target,
    git::read_small,
    reveal::Shown,
    skipped::{NOT_SOURCE, is_skipped},
};

/// What a command meets, on a host with namespaces.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Enforcement {
    /// It succeeds.
    Allowed,
    /// The kernel refuses it.
    Enforced,
    /// It is caught afterwards, or not at all.
    Watched,
}

/// A verdict as it holds for commands.
#[derive(Debug, Serialize)]
pub struct ForCommands {
    /// Whether the kernel stands behind it.
    pub enforcement: Enforcement,
    /// What a command sees, and where that differs from the file tools.
    pub detail: String,
}

impl Enforcement {
    pub(super) fn because(self, detail: impl Into<String>) -> ForCommands {
        ForCommands { enforcement: self, detail: detail.into() }
    }
}

pub(super) fn for_commands(policy: &Policy, file: &FileAccess) -> ForCommands {
    use Enforcement::{Allowed, Enforced, Watched};
    let target = file.target(&file.real);
    let is_refused_by_name = file.deciding_target(policy).path() != file.real;
    let is_visible = policy
        .grants()
        .iter()
        .any(|grant| grant.covers(target) && !policy.is_shadowed(grant, &file.real));
    match (policy.decide(file.access, target).reason, policy.permission(file.access, target)) {
        _ if is_refused_by_name => Watched.because("the rule names the link, and a command can use the path that it leads to"),
        (_, Reason::PrivateTmp) => Allowed.because("this is the sandbox's own /tmp, not the host's, and it ends with the session"),
        (_, Reason::NotGranted) if !is_visible && file.real.starts_with(policy.home()) => Enforced.because(
            "the host's file is out of reach; unlike a file tool, a command may use this path in a private home, which ends with the session",
        ),
        (_, Reason::NotGranted) if ["/dev", "/proc"].iter().any(|own| file.real.starts_with(own)) => {
            Enforced.because("the host's is out of reach; a command has the sandbox's own /proc, and a /dev with the usual devices")
        }
        (_, Reason::NotGranted) => Enforced.because("no grant opens it, so the kernel refuses"),
        (Reason::Restricted(rule), _) => restricted(policy, rule, file),
        (_, Reason::Granted(grant)) if grant.kind == RuleKind::Cache => Allowed.because("it is a cache: writes are kept aside from the host's files"),
        _ => Allowed.because("as for the file tools"),
    }
}

fn restricted(policy: &Policy, rule: &Rule, file: &FileAccess) -> ForCommands {
    use Enforcement::{Enforced, Watched};
    // The mask or lock goes on the highest path that the rule matches.
    let above = file.real.ancestors().skip(1);
    let top =
        above.take_while(|path| rule.covers(Target::folder(path))).last().unwrap_or(&file.real);
    if let Some(folder) = unsearched_folder(policy, rule, top) {
        return Watched.because(format!("the scan skips {folder:?}, so nothing stops a command there; a rule with the full path would"));
    }
    if top.symlink_metadata().is_err() {
        return Watched.because(format!("{top:?} does not exist yet, so a command can make it; the rule is applied, or the change reported, afterwards"));
    }
    if file.access == Access::Read && file.real.is_dir() && policy.leaves_a_way_through(&file.real)
    {
        return Watched.because("an `except` lifts something in it, so a command can list its names; the rest cannot be read");
    }
    let is_tracked = |path| Indexes::default().tracks_any_of(path);
    let shown = policy.shown_of(top, || read_small(top));
    match (rule.kind, rule.author) {
        (_, Author::Blocklist) if shown == Shown::Whole => Enforcement::Allowed.because(
            "it holds only harmless settings, so commands and the file tools can use it while that lasts",
        ),
        (RuleKind::Protect, Author::Shipped) if is_tracked(top) => Watched
            .because("git tracks it, so it stays writable for checkouts; a change is reported"),
        (RuleKind::Protect, _) => Enforced.because("it is read-only"),
        (_, Author::Blocklist) if is_tracked(top) => Watched.because(
            "git tracks it, so a command sees git's copy, and none of the changes on the host",
        ),
        (_, Author::Blocklist) if file.access == Access::Read && shown != Shown::Lines(String::new()) => {
            Enforced.because("a command reads only the keys that `reveal` names, or npm's harmless settings; a file tool is refused")
        }
        (_, Author::Blocklist) if file.access == Access::Read && top.is_file() => Enforced.because(
            "a command reads a stand-in of one comment line, where a file tool is refused",
        ),
        _ => Enforced.because("it is masked, and cannot be read or written"),
    }
}

/// The folder above `path` at which the scan stops, if it does.
fn unsearched_folder<'a>(policy: &Policy, rule: &Rule, path: &'a Path) -> Option<&'a Path> {
    if !rule.is_glob() {
        return None;
    }
    let is_searched_whole = |folder: &Path| {
        let projects =
            policy.grants().iter().filter(|grant| !grant.is_system_grant()).map(Rule::path);
        let mut tops = projects.map(|top| if top == Path::new("/") { policy.home() } else { top });
        folder == policy.workspace() || tops.any(|top| top == folder)
    };
    for folder in path.ancestors().skip(1) {
        if NOT_SOURCE.iter().any(|mark| folder.join(mark).exists()) {
            return Some(folder);
        }
        if is_searched_whole(folder) || (!rule.goes_by_name() && folder == rule.path()) {
            return None;
        }
        if is_skipped(folder) {
            return Some(folder);
        }
    }
    path.parent()
}
