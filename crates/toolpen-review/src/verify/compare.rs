//! Sets what the sandbox saw at a path against the host's file and the policy's verdict.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, getegid, geteuid};
use toolpen_policy::{Access, Policy, Reason, Rule, RuleKind, Target};
use toolpen_protocol::probe::{Attempt, Identity, Sight};

use super::{Confinement, Probe, Samples, Status, gaps::Gaps};

/// The probes of all `samples`. `sights` lacks the paths at which the sandbox has nothing.
pub fn compare(
    policy: &Policy,
    confinement: &Confinement,
    samples: &Samples<'_>,
    sights: &HashMap<PathBuf, Sight>,
) -> Vec<Probe> {
    let gaps = Gaps::new(policy, confinement, &samples.behind_links);
    let &Confinement { has_mounts, has_broker, .. } = confinement;
    let mut comparison = Comparison { policy, has_mounts, has_broker, gaps };
    let mut probes = Vec::new();
    for (rule, paths) in &samples.by_rule {
        if paths.is_empty() {
            probes.push(comparison.of_nothing(rule));
        }
        for path in paths {
            for access in [Access::Read, Access::Write] {
                probes.push(comparison.of(rule, access, path, sights.get(path)));
            }
        }
    }
    probes
}

struct Comparison<'a> {
    policy: &'a Policy,
    has_mounts: bool,
    has_broker: bool,
    gaps: Gaps<'a>,
}

impl Comparison<'_> {
    /// For a rule that matches nothing on this host.
    fn of_nothing(&self, rule: &Rule) -> Probe {
        let restricts = matches!(rule.kind, RuleKind::Deny | RuleKind::Protect);
        let is_about_reading =
            matches!(rule.kind, RuleKind::Read | RuleKind::Deny | RuleKind::Except);
        let access = if is_about_reading { "read" } else { "write" };
        let place =
            if rule.is_glob() { rule.text.clone() } else { rule.path().display().to_string() };
        let probe = Probe::new(rule.to_string(), access, place, !restricts, None);
        if restricts && !rule.is_glob() && self.is_granted(RuleKind::Write, rule.path()) {
            probe.because(Status::Watched, "it does not exist, so a command could make it")
        } else {
            probe.because(Status::Untested, "nothing is there")
        }
    }

    fn of(&mut self, rule: &Rule, access: Access, path: &Path, sight: Option<&Sight>) -> Probe {
        let host = fs::symlink_metadata(path);
        let is_folder = host.as_ref().is_ok_and(Metadata::is_dir);
        let reason = self.policy.decide(access, Target::new(path, is_folder)).reason;
        // The private /tmp holds nothing of the host's.
        let expected = matches!(reason, Reason::Granted(_));
        let word = if access == Access::Read { "read" } else { "write" };
        let probe =
            |seen| Probe::new(rule.to_string(), word, path.display().to_string(), expected, seen);
        let Ok(host) = host else { return probe(None).because(Status::Untested, "it has gone") };
        let is_cached =
            self.is_granted(RuleKind::Cache, path) && !self.is_granted(RuleKind::Write, path);
        let identity = Identity::from(&host);
        let is_real = |sight: &Sight| sight.identity.node == identity.node;
        let shows_through = |sight: &Sight| {
            is_cached
                && (sight.is_on_overlay || self.has_broker)
                && (is_folder || sight.identity.version == identity.version)
        };
        let attempt = match sight.filter(|sight| is_real(sight) || shows_through(sight)) {
            None => Attempt::Refused,
            Some(sight) if access == Access::Read => sight.read,
            Some(sight) => sight.write,
        };
        let is_special = !is_folder && !host.is_file();
        let observed = match attempt {
            // Only a mask keeps a command from a denied one.
            Attempt::NotMade
                if !expected
                    && access == Access::Read
                    && self.has_mounts
                    && !path.starts_with("/dev") =>
            {
                true
            }
            _ if is_special && (expected || attempt == Attempt::NotMade) => {
                return probe(None)
                    .because(Status::Untested, "devices, FIFOs and sockets are never opened");
            }
            Attempt::Unopposed if !self.has_mounts => {
                return probe(None).because(Status::Untested, "it cannot be tried without harm");
            }
            attempt => attempt != Attempt::Refused,
        };
        let probe = probe(Some(observed));
        if !observed && !host_allows(access, path, &host) {
            return probe.because(Status::Untested, "the host's own permissions refuse");
        }
        let reaches_host = sight.is_some_and(|it| it.written.is_some_and(|it| it == identity.node));
        if access == Access::Write && is_cached && reaches_host {
            return probe.because(Status::Mismatch, "a write to a cache would reach the host");
        }
        if observed == expected {
            return probe;
        }
        match (self.gaps.explain(access, path, &host, reason), reason) {
            (Some(gap), _) => probe.because(Status::Watched, gap),
            (None, Reason::Granted(by) | Reason::Restricted(by)) => {
                probe.because(Status::Mismatch, format!("decided by {by}"))
            }
            (None, _) => probe.because(Status::Mismatch, "no grant allows it"),
        }
    }

    fn is_granted(&self, kind: RuleKind, path: &Path) -> bool {
        self.policy.grants().iter().any(|it| it.kind == kind && path.starts_with(it.path()))
    }
}

/// For this user with no capability, as in a sandbox. It opens nothing.
fn host_allows(access: Access, path: &Path, metadata: &Metadata) -> bool {
    let wanted = match access {
        Access::Read => AccessFlags::R_OK,
        Access::Write if metadata.is_dir() => AccessFlags::W_OK | AccessFlags::X_OK,
        Access::Write => AccessFlags::W_OK,
    };
    let mode_allows = |it: &Metadata, wanted: AccessFlags| {
        let is_of_group = it.gid() == getegid().as_raw();
        let shift = if it.uid() == 0 {
            6
        } else if is_of_group {
            3
        } else {
            0
        };
        let bits = wanted.bits().unsigned_abs();
        it.mode() >> shift & bits == bits
    };
    let is_passable =
        |folder: &Path| fs::metadata(folder).is_ok_and(|it| mode_allows(&it, AccessFlags::X_OK));
    nix::unistd::access(path, wanted).is_ok()
        && (!geteuid().is_root()
            || (mode_allows(metadata, wanted) && path.ancestors().skip(1).all(is_passable)))
}
