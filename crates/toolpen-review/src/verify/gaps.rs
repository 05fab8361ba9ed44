//! The differences between a sandbox and its policy that the manual names. All others are mismatches.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;
use toolpen_git::Indexes;
use toolpen_policy::{
    Access, Author, Guarantee, Policy, Reason, Rule, RuleKind, Target, git::read_small,
    reveal::Shown, skipped::is_skipped,
};

/// Under the broker, commands list these and make their own entries there.
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// How the sandbox under test was confined.
pub struct Confinement {
    /// Whether it has mounts of its own.
    pub has_mounts: bool,
    /// Whether the broker stands in for them.
    pub has_broker: bool,
    /// The guarantees that this host could not give it.
    pub missing: Vec<Guarantee>,
}

pub(super) struct Gaps<'a> {
    policy: &'a Policy,
    confinement: &'a Confinement,
    behind_links: &'a [PathBuf],
    indexes: Indexes,
}

impl<'a> Gaps<'a> {
    pub(super) fn new(
        policy: &'a Policy,
        confinement: &'a Confinement,
        behind_links: &'a [PathBuf],
    ) -> Self {
        Self { policy, confinement, behind_links, indexes: Indexes::default() }
    }

    /// Why the kernel may do the opposite of what `reason` says.
    pub(super) fn explain(
        &mut self,
        access: Access,
        path: &Path,
        host: &Metadata,
        reason: Reason,
    ) -> Option<String> {
        let is_listing = access == Access::Read && host.is_dir();
        match reason {
            Reason::Granted(grant) => self.refused(access, path, host, grant),
            Reason::Restricted(rule) if self.is_granted(access, path) => {
                self.let_through(access, path, rule)
            }
            _ if self.confinement.has_broker && TEMPORARY.iter().any(|it| path == *it) => {
                self.lacks(Guarantee::PrivateRoot)
            }
            // Landlock cannot let a folder be listed without those inside it.
            _ if is_listing && self.is_granted(access, path) => self.lacks(Guarantee::PrivateRoot),
            _ => None,
        }
    }

    fn refused(
        &self,
        access: Access,
        path: &Path,
        host: &Metadata,
        grant: &Rule,
    ) -> Option<String> {
        let is_private = |path: &Path| fs::metadata(path).is_ok_and(|it| it.mode() & 0o004 == 0);
        if geteuid().is_root()
            && grant.is_system_grant()
            && path.starts_with("/etc")
            && path.ancestors().any(is_private)
        {
            return Some("what only root may read in /etc is hidden".to_owned());
        }
        if access == Access::Read {
            return None;
        }
        if self.behind_links.iter().any(|real| path.starts_with(real)) {
            return Some("a protected link leads here, so it is read-only too".to_owned());
        }
        let holds_private_folders = host.is_dir() && path == Path::new("/");
        (grant.kind == RuleKind::Cache || holds_private_folders)
            .then(|| self.lacks(Guarantee::PrivateStorage))?
    }

    fn let_through(&mut self, access: Access, path: &Path, rule: &Rule) -> Option<String> {
        let guarantee = if rule.kind == RuleKind::Deny {
            Guarantee::SecretMasks
        } else {
            Guarantee::ProtectedPaths
        };
        if let Some(lack) = self.lacks(guarantee) {
            return (rule.author != Author::User).then_some(lack);
        }
        if access == Access::Read && path.is_dir() && self.policy.leaves_a_way_through(path) {
            return Some(
                "an `except` lifts something in it, so its names can be listed".to_owned(),
            );
        }
        // Another rule that holds the path must have its own excuse.
        let holds = |it: &&Rule| {
            (access == Access::Write || it.kind == RuleKind::Deny)
                && it.author == Author::User
                && it.covers(Target::new(path, path.is_dir()))
                && !self.is_lifted(it, path)
        };
        let others: Vec<_> = self.policy.restrictions().filter(holds).collect();
        let excuse = self.excuse(path, rule)?;
        others.into_iter().all(|it| self.excuse(path, it).is_some()).then(|| excuse.to_owned())
    }

    fn is_lifted(&self, rule: &Rule, path: &Path) -> bool {
        let kind = if rule.kind == RuleKind::Deny { RuleKind::Except } else { RuleKind::Unprotect };
        let mut lifts = self.policy.filesystem_rules().filter(|it| it.kind == kind);
        lifts.any(|it| it.covers(Target::new(path, path.is_dir())))
    }

    fn excuse(&mut self, path: &Path, rule: &Rule) -> Option<&'static str> {
        let covered = path.ancestors().take_while(|it| rule.covers(Target::new(it, it.is_dir())));
        let matched = covered.last().unwrap_or(path);
        match rule.author {
            _ if rule.is_glob() && self.is_skipped(matched, rule) => {
                Some("it lies in a folder that the scan skips")
            }
            Author::Blocklist
                if self.policy.shown_of(matched, || read_small(matched)) == Shown::Whole =>
            {
                Some("it holds only harmless settings")
            }
            Author::Blocklist if self.equals_gits_copy(matched) => {
                Some("git holds the same content")
            }
            Author::Shipped
                if rule.kind == RuleKind::Protect && self.indexes.tracks_any_of(matched) =>
            {
                Some("git tracks it, so a change is reported and not refused")
            }
            _ => None,
        }
    }

    fn equals_gits_copy(&mut self, path: &Path) -> bool {
        let entry = self.indexes.entry(path).ok().flatten();
        entry.zip(read_small(path).ok()).is_some_and(|(entry, content)| entry.equals(&content))
    }

    /// Whether a skipped folder lies between `matched` and the nearest place where a scan starts.
    fn is_skipped(&self, matched: &Path, rule: &Rule) -> bool {
        let policy = self.policy;
        let own = policy.grants().iter().filter(|it| !it.is_system_grant()).map(Rule::path);
        let own = own.map(|top| if top == Path::new("/") { policy.home() } else { top });
        let pointed = Some(rule.path()).filter(|_| !rule.goes_by_name());
        let tops = own.chain([policy.workspace()]).chain(pointed);
        let Some(top) = tops.filter(|top| matched.starts_with(top)).max() else { return true };
        matched
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(top) && *it != top)
            .any(is_skipped)
    }

    fn is_granted(&self, access: Access, path: &Path) -> bool {
        let allows = |grant: &Rule| access == Access::Read || grant.kind != RuleKind::Read;
        self.policy.grants().iter().any(|grant| allows(grant) && path.starts_with(grant.path()))
    }

    fn lacks(&self, guarantee: Guarantee) -> Option<String> {
        let is_missing = self.confinement.missing.contains(&guarantee);
        (is_missing && self.policy.is_optional(guarantee))
            .then(|| format!("this host lacks the optional guarantee {guarantee}"))
    }
}
