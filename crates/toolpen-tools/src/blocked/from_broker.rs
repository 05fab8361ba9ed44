//! Picks, from all that the broker refused a command, what the command was stopped by.
//!
//! Programs probe many paths that they can do without. A refusal counts if an error line names its
//! path, or if the command failed with nothing else to blame.

use std::path::{Path, PathBuf};

use toolpen_policy::{Access, Denial, Policy, Target};
use toolpen_sandbox::broker::{Effect, Refusals, Refused};

use super::{
    attempt::Attempt,
    complaints::Complaint,
    judge::{Judge, SEE_DOCTOR},
};

pub(super) struct BrokerRefusals<'a> {
    pub list: Vec<Refused>,
    pub policy: &'a Policy,
    pub judge: &'a Judge<'a>,
}

impl BrokerRefusals<'_> {
    /// The latest of those that `complaint` is about.
    pub(super) fn named_by(&self, complaint: &Complaint, named: &[PathBuf]) -> Option<Denial> {
        let is_named =
            |path: &Path| named.iter().any(|it| it == path) || mentions(complaint.line, path);
        let is_meant = |refused: &&Refused| match refused {
            Refused::File { effect: Effect::StandIn, .. } => false,
            Refused::File { path, given, .. } => is_named(path) || is_named(given),
            Refused::OnlyMirrored { path, .. } => is_named(path),
            _ => false,
        };
        // A program often looks at a path before it tries to write it.
        let mut meant: Vec<_> = self.list.iter().rev().filter(is_meant).collect();
        meant.sort_by_key(|it| !matches!(it, Refused::File { access: Access::Write, .. }));
        meant.into_iter().find_map(|refused| self.denial(refused))
    }

    /// The secrets that the command itself names, and that it read as something else.
    pub(super) fn stand_ins(&self, attempt: &Attempt) -> Vec<Denial> {
        let is_stand_in =
            |it: &&Refused| matches!(it, Refused::File { effect: Effect::StandIn, .. });
        let read =
            self.list.iter().filter(is_stand_in).filter(|it| self.is_in_command(it, attempt));
        read.filter_map(|refused| self.denial(refused)).collect()
    }

    /// For a command that failed without saying on what.
    pub(super) fn last_cause(&self, attempt: &Attempt) -> Option<Denial> {
        let has_failed_a_call = |refused: &&Refused| match refused {
            // Python tries to save what it compiles, wherever that came from.
            Refused::File { effect, path, .. } => {
                *effect == Effect::Failed && !path.iter().any(|name| name == "__pycache__")
            }
            // A name server's address says nothing of the host that was wanted.
            Refused::Connection(to) => to.port() != 53 && !to.ip().to_canonical().is_loopback(),
            _ => true,
        };
        let named = self.list.iter().rev().filter(|it| self.is_in_command(it, attempt));
        named.chain(self.list.iter().rev().filter(has_failed_a_call)).find_map(|it| self.denial(it))
    }

    fn is_in_command(&self, refused: &Refused, attempt: &Attempt) -> bool {
        let Refused::File { path, given, effect, .. } = refused else { return false };
        let is_it = |(used, _): (&Path, _)| {
            used == path
                || used == attempt.context.cwd.join(given)
                || (*effect != Effect::Missing && self.judge.resolve(used) == *path)
        };
        attempt.touches.uses().any(is_it)
    }

    fn denial(&self, refused: &Refused) -> Option<Denial> {
        match refused {
            Refused::File { access, path, is_folder: true, .. } => {
                self.policy.check(*access, Target::folder(path)).err()
            }
            Refused::File { access, path, .. } => self.judge.check(*access, path),
            Refused::Connection(to) => {
                Some(self.policy.network().refuse_direct(Some(&to.ip().to_canonical().to_string())))
            }
            Refused::OnlyMirrored { path, real_path } => Some(Denial {
                access: "enter".to_owned(),
                target: path.display().to_string(),
                rule:
                    "this host's lack of namespaces (what a session adds to home or a cache can be \
                       entered or run only by its real path)"
                        .to_owned(),
                remedy: format!("use {real_path:?}; {SEE_DOCTOR}"),
            }),
            _ => None,
        }
    }
}

/// The settings that git was kept from recording, each with its file.
pub(super) fn git_settings(refusals: &Refusals, policy: &Policy) -> Vec<(PathBuf, Denial)> {
    let explain = |refused| {
        let Refused::GitSetting { path, key } = refused else { return None };
        let kept = policy.check(Access::Write, Target::file(&path)).err();
        let by = kept.map(|denial| format!(" ({})", denial.rule)).unwrap_or_default();
        let denial = Denial {
            access: "set".to_owned(),
            target: key,
            rule: format!("the allow list of git settings that run no program, in {path:?}{by}"),
            remedy: "pass it to one command with `git -c KEY=VALUE`, or ask the user to set it"
                .to_owned(),
        };
        Some((path, denial))
    };
    refusals.list().into_iter().filter_map(explain).collect()
}

/// Whether `line` holds `path`, and not as a part of a longer one.
fn mentions(line: &str, path: &Path) -> bool {
    let continues = |it: char| it.is_alphanumeric() || "/_-".contains(it);
    let Some(path) = path.to_str().filter(|path| !path.is_empty()) else { return false };
    line.match_indices(path).any(|(at, _)| {
        !line[..at].ends_with(|it| continues(it) || it == '.')
            && !line[at + path.len()..].starts_with(continues)
    })
}
