//! Decides whether the policy is why a path failed, without learning what exists outside the grants.

use std::{
    cell::OnceCell,
    fs,
    io::{ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use toolpen_policy::{
    Access, Denial, Guarantee, Policy, Reason, RuleKind, Target, internals::resolve_with,
};
use toolpen_sandbox::KEEPER_FOLDER;

use super::{complaints::Symptom, stores};
use crate::files::open_for_read;

/// Entries in one result's `blocked`.
pub(super) const MAX_DENIALS: usize = 5;
/// The sandbox has its own of these, whatever the policy says.
const OWN: [&str; 11] = [
    "/proc",
    "/dev/fd",
    "/dev/null",
    "/dev/pts",
    "/dev/shm",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/tcp",
    "/dev/tty",
    "/dev/udp",
];
/// Where files usually are. Without an error line, `/api/users` is no more than a word.
const USUAL_ROOTS: [&str; 12] =
    ["data", "etc", "home", "media", "mnt", "opt", "root", "run", "snap", "srv", "usr", "var"];

pub(super) struct Judge<'a> {
    policy: &'a Policy,
    /// Whether this process sees the sandbox's own root, where all that exists may be known.
    in_private_root: bool,
    has_private_storage: bool,
    mask_device: OnceCell<Option<u64>>,
}

impl<'a> Judge<'a> {
    pub(super) fn inside(policy: &'a Policy, missing: &[Guarantee]) -> Self {
        Self {
            policy,
            in_private_root: !missing.contains(&Guarantee::PrivateRoot),
            has_private_storage: !missing.contains(&Guarantee::PrivateStorage),
            mask_device: OnceCell::new(),
        }
    }

    /// For a path that an error line names.
    pub(super) fn complaint(&self, path: &Path, symptom: Symptom, writes: bool) -> Vec<Denial> {
        let path = &self.resolve(path);
        let writes = writes || matches!(symptom, Symptom::ReadOnly | Symptom::Busy);
        if let Some(denial) = self.shared_storage(path, symptom) {
            return vec![denial];
        }
        if OWN.iter().any(|own| path.starts_with(own)) {
            return Vec::new();
        }
        let access = if writes { Access::Write } else { Access::Read };
        let is_granted = self.is_in_a_grant(path);
        let denial = match symptom {
            Symptom::Vague if !self.is_plausible(path) => None,
            Symptom::Missing | Symptom::Vague if is_granted || self.is_present(path) => None,
            // A write there lacks only its folder, which the command can make.
            Symptom::Missing | Symptom::Vague if writes && self.is_in_private_home(path) => None,
            Symptom::Missing | Symptom::Vague => self.check(access, path),
            Symptom::Busy if self.check(access, path).is_none() => return self.pinned_by(path),
            Symptom::Refused if self.is_in_private_home(path) => None,
            // What does not exist can only be refused to one who creates it.
            Symptom::Refused if is_granted && is_absent(path) => self.check(Access::Write, path),
            _ => self.check(access, path),
        };
        denial.into_iter().collect()
    }

    /// For a path that a command names, if it failed without saying on what.
    pub(super) fn suspect(&self, path: &Path, writes: bool) -> Option<Denial> {
        let path = &self.resolve(path);
        if !self.is_plausible(path) || self.is_in_private_home(path) && writes {
            None
        } else if writes {
            // Nothing stops a command from making a secret of its own.
            let is_new_secret = self.is_denied(path) && self.is_in_a_grant(path) && is_absent(path);
            self.check(Access::Write, path).filter(|_| !is_new_secret)
        } else if self.is_in_a_grant(path) {
            let is_shut = self.is_denied(path) && path.symlink_metadata().is_err_and(is_refusal);
            self.check(Access::Read, path).filter(|_| is_shut)
        } else {
            let leads_to_a_grant = self.policy.may_allow_beneath(path);
            self.check(Access::Read, path).filter(|_| !leads_to_a_grant && !self.is_present(path))
        }
    }

    /// For a path that a command names, if a mask stands there.
    pub(super) fn mask(&self, path: &Path, writes: bool) -> Option<Denial> {
        let device = |path: &Path| path.metadata().ok().map(|found| found.dev());
        let masks = (*self.mask_device.get_or_init(|| device(KEEPER_FOLDER.as_ref())))?;
        let path = (device(path)? == masks).then(|| self.resolve(path))?;
        // More than the stand-in's own line is what the policy means to show.
        let shows_a_part = || fs::read_to_string(&path).is_ok_and(|it| it.lines().count() > 1);
        if !writes && self.policy.may_show_part_of(&path) && shows_a_part() {
            return None;
        }
        let access = if writes { Access::Write } else { Access::Read };
        self.check(access, &path).filter(|_| self.is_denied(&path) && self.is_in_a_grant(&path))
    }

    /// The refusal, with a remedy that a sandbox can follow: a store is granted whole, and a
    /// protected folder is lifted whole.
    pub(super) fn check(&self, access: Access, path: &Path) -> Option<Denial> {
        let mut refusal = self.policy.refusal(access, self.target(path))?;
        stores::widen(self.policy, &mut refusal, self.has_private_storage);
        let mut denial = self.policy.put_in_words(refusal);
        let is_protected = |folder: &&Path| {
            let reason = self.policy.decide(access, Target::folder(folder)).reason;
            matches!(reason, Reason::Restricted(rule) if rule.kind == RuleKind::Protect)
        };
        if let Some(top) = path.ancestors().skip(1).take_while(is_protected).last()
            && !self.is_denied(path)
            && !self.policy.floor_refuses(access, self.target(path))
        {
            denial.remedy = self.policy.check(access, Target::folder(top)).err()?.remedy;
        }
        Some(denial)
    }

    pub(super) fn is_denied(&self, path: &Path) -> bool {
        matches!(self.policy.decide(Access::Read, self.target(path)).reason, Reason::Restricted(_))
    }

    /// Whether the sandbox has the real folder in which `path` lies, denied or not.
    pub(super) fn is_in_a_grant(&self, path: &Path) -> bool {
        let reason = |path| self.policy.decide(Access::Read, Target::folder(path)).reason;
        let mut reasons = path.ancestors().map(reason);
        match reasons.find(|reason| !matches!(reason, Reason::Restricted(_))) {
            None | Some(Reason::NotGranted) => false,
            Some(_) => true,
        }
    }

    /// Follows only the links that a command can see.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        resolve_with(path, |it| self.link_at(it))
    }

    /// What the `#!` line of a script that a command can read names.
    pub(super) fn interpreter(&self, script: &Path) -> Option<PathBuf> {
        let mut head = [0; 256];
        let length = open_for_read(self.policy, script).ok()?.into_file().read(&mut head).ok()?;
        let line = String::from_utf8_lossy(head[..length].strip_prefix(b"#!")?);
        line.split_whitespace().next().filter(|it| it.starts_with('/')).map(PathBuf::from)
    }

    pub(super) fn link_at(&self, path: &Path) -> Option<PathBuf> {
        let mut to_grants = self.policy.grants().iter().flat_map(|grant| &grant.links);
        if let Some(link) = to_grants.find(|link| link.path == path) {
            return Some(link.target.clone());
        }
        // Those in /proc and /dev lead to this process's own files, not the command's.
        let is_visible = || {
            let reason = self.policy.decide(Access::Read, Target::file(path)).reason;
            self.in_private_root || matches!(reason, Reason::Granted(_))
        };
        let follows = !OWN.iter().any(|own| path.starts_with(own)) && is_visible();
        follows.then(|| fs::read_link(path).ok()).flatten()
    }

    fn target<'p>(&self, path: &'p Path) -> Target<'p> {
        let is_folder = (self.in_private_root || self.is_in_a_grant(path)) && path.is_dir();
        Target::new(path, is_folder)
    }

    fn is_present(&self, path: &Path) -> bool {
        self.in_private_root && path.symlink_metadata().is_ok()
    }

    fn is_in_private_home(&self, path: &Path) -> bool {
        self.has_private_storage
            && path.starts_with(self.policy.home())
            && !self.is_in_a_grant(path)
    }

    fn is_plausible(&self, path: &Path) -> bool {
        let ours = [self.policy.workspace(), self.policy.home()].map(|path| path.iter().nth(1));
        path.iter().nth(1).is_some_and(|root| {
            ours.contains(&Some(root)) || USUAL_ROOTS.iter().any(|usual| root == *usual)
        })
    }

    /// The rules for whose sake `folder` is a mount point.
    fn pinned_by(&self, folder: &Path) -> Vec<Denial> {
        let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
        let mounts = table.lines().filter_map(|line| line.split(' ').nth(4));
        let mounts = mounts.map(|path| PathBuf::from(path.replace("\\040", " ")));
        let anchors = self.policy.restrictions().filter(|rule| !rule.is_floating());
        mounts
            .chain(anchors.map(|rule| rule.path().to_owned()))
            .filter(|path| path.starts_with(folder) && self.is_in_a_grant(folder))
            .filter_map(|path| self.check(Access::Write, &path))
            .take(MAX_DENIALS)
            .collect()
    }

    /// Where the host could not make `/tmp`, `/dev/shm` and home private.
    fn shared_storage(&self, path: &Path, symptom: Symptom) -> Option<Denial> {
        if self.has_private_storage || symptom != Symptom::Refused || self.is_denied(path) {
            return None;
        }
        let is_temporary = path.starts_with("/tmp") || path.starts_with("/dev/shm");
        let denial = self.check(Access::Write, path)?;
        is_temporary.then(|| Denial {
            rule: without(Guarantee::PrivateStorage, "/tmp, /dev/shm and home are not writable"),
            remedy: format!("write under $TMPDIR instead; {SEE_DOCTOR}"),
            ..denial
        })
    }

    /// Adds to a refused write under home that another host would have let it pass.
    pub(super) fn with_host_note(&self, mut denial: Denial) -> Denial {
        let path = Path::new(&denial.target);
        let is_cache_or_home = path.starts_with(self.policy.home())
            && !path.starts_with(self.policy.workspace())
            && !self.is_denied(path);
        if !self.has_private_storage && denial.access == "write" && is_cache_or_home {
            let cause = without(Guarantee::PrivateStorage, "home is not writable");
            denial.rule = format!("{}, and {cause}", denial.rule);
            denial.remedy = format!("write under $TMPDIR, or {}; {SEE_DOCTOR}", denial.remedy);
        }
        denial
    }
}

pub(super) const SEE_DOCTOR: &str = "`toolpen doctor` tells the user how to get the guarantee";

/// The `rule` of a block that is due to the host.
pub(super) fn without(guarantee: Guarantee, effect: &str) -> String {
    format!(
        "this host's lack of the guarantee `{guarantee}` (without namespaces or a broker, {effect})"
    )
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn is_refusal(error: std::io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
}
