//! The one decision: deny beats protect beats a grant, and what is not granted is denied.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use crate::{Access, Policy, Rule, RuleKind, Target, names::NameFilter, pattern::fold};

/// Folders that a sandbox replaces. A grant of `/` does not reach into them.
pub const REPLACED: [&str; 4] = ["/tmp", "/dev", "/proc", "/run"];

/// A verdict, and what it rests on.
#[derive(Clone, Copy, Debug)]
pub struct Decision<'p> {
    /// What it rests on.
    pub reason: Reason<'p>,
}

/// What decided.
#[derive(Clone, Copy, Debug)]
pub enum Reason<'p> {
    /// This grant allows it.
    Granted(&'p Rule),
    /// It lies in the sandbox's own `/tmp`.
    PrivateTmp,
    /// The backend is `local`, and no restriction applies.
    Unconfined,
    /// This deny or protect refuses it.
    Restricted(&'p Rule),
    /// No grant allows it.
    NotGranted,
}

impl Decision<'_> {
    /// The verdict.
    pub fn is_allowed(&self) -> bool {
        !matches!(self.reason, Reason::Restricted(_) | Reason::NotGranted)
    }
}

impl Policy {
    /// Whether `access` to `target` is allowed, and by which rule. It never looks at the disk.
    pub fn decide(&self, access: Access, target: Target<'_>) -> Decision<'_> {
        let reason = match self.restrictions_on(access, target).next() {
            Some(rule) => Reason::Restricted(rule),
            None => self.permission(access, target),
        };
        Decision { reason }
    }

    /// Every rule that refuses `access` to `target`. The first is the one that decides.
    pub fn restrictions_on<'p>(
        &'p self,
        access: Access,
        target: Target<'_>,
    ) -> impl Iterator<Item = &'p Rule> {
        let protects = if access == Access::Write { &self.protects[..] } else { &[] };
        // Children come last in each list, and theirs is the rule that a user can change.
        self.denies
            .iter()
            .rev()
            .chain(protects.iter().rev())
            .filter(move |rule| self.is_in_force(rule, target))
    }

    /// Whether a deny or protect covers `target`, and nothing lifts it there.
    #[doc(hidden)]
    pub fn is_in_force(&self, rule: &Rule, target: Target<'_>) -> bool {
        rule.covers(target)
            && !(rule.by_name && self.is_template(target.path))
            && !self.lifts_of(rule).any(|lift| lift.covers(target))
    }

    /// Whether something inside `folder` can be readable, even if the folder itself is not.
    pub fn may_allow_beneath(&self, folder: &Path) -> bool {
        match self.decide(Access::Read, Target::folder(folder)).reason {
            Reason::Restricted(rule) => self.may_lift_beneath(rule, folder),
            Reason::NotGranted => self.grants.iter().any(|grant| grant.reaches_into(folder)),
            _ => true,
        }
    }

    /// Whether an `except` or `unprotect` could lift `rule` for something inside `folder`.
    pub fn may_lift_beneath(&self, rule: &Rule, folder: &Path) -> bool {
        self.lifts_of(rule).any(|lift| lift.reaches_into(folder))
    }

    /// A quick filter for walks: if not, an entry with this name is treated like its folder.
    pub fn may_restrict_name(&self, name: &OsStr) -> bool {
        let filter = self.restricted_names.get_or_init(|| NameFilter::new(self.restrictions()));
        filter.may_match(name.as_bytes())
            || (!self.case_folding.is_empty() && filter.may_match(&fold(name.as_bytes())))
    }

    /// Whether `folder`, directly in `/tmp`, leads to a grant or to home, and so is not private.
    fn is_scaffolding(&self, folder: &Path) -> bool {
        self.home.starts_with(folder)
            || self.grants.iter().any(|grant| grant.path().starts_with(folder))
    }

    #[doc(hidden)]
    pub fn lifts_of<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a Rule> {
        let kind = if rule.kind == RuleKind::Deny { RuleKind::Except } else { RuleKind::Unprotect };
        self.lifts.iter().filter(move |lift| lift.kind == kind && lift.layer >= rule.layer)
    }

    #[doc(hidden)]
    pub fn is_template(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_bytes();
        self.templates.iter().any(|template| template.matches(name, true))
    }

    /// The verdict of the grants alone.
    #[doc(hidden)]
    pub fn permission(&self, access: Access, target: Target<'_>) -> Reason<'_> {
        if self.unconfined {
            return Reason::Unconfined;
        }
        let allows = |grant: &&Rule| {
            (access == Access::Read || grant.kind != RuleKind::Read)
                && grant.covers(target)
                && !self.is_shadowed(grant, target.path)
        };
        match self.grants.iter().find(allows) {
            Some(grant) => Reason::Granted(grant),
            None if self.is_private_tmp(target.path) => Reason::PrivateTmp,
            None => Reason::NotGranted,
        }
    }

    /// Whether a folder of the sandbox's own lies between `grant` and `path`.
    #[doc(hidden)]
    pub fn is_shadowed(&self, grant: &Rule, path: &Path) -> bool {
        let between = |folder: &Path| {
            path.starts_with(folder) && folder != grant.path() && folder.starts_with(grant.path())
        };
        (grant.path() == Path::new("/") && REPLACED.iter().any(|folder| between(Path::new(folder))))
            || (grant.is_system_grant() && between(&self.home))
    }

    fn is_private_tmp(&self, path: &Path) -> bool {
        if let Some(tmp) = &self.tmp_on_the_host {
            return path.starts_with(tmp)
                || self.is_own_temporary.is_some_and(|is_own| is_own(path));
        }
        let tmp = Path::new("/tmp");
        let Ok(inside) = path.strip_prefix(tmp) else { return false };
        !self.grants.iter().any(|grant| grant.path() == tmp)
            && inside.iter().next().is_none_or(|first| !self.is_scaffolding(&tmp.join(first)))
    }
}
