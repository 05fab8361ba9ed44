//! Finds candidates in a command and its output, and has the policy confirm each.

use std::path::Path;

use toolpen_policy::{Denial, Guarantee, Policy};

use super::{
    attempt::Attempt,
    complaints::{self, Complaint, Symptom},
    from_broker::{BrokerRefusals, git_settings},
    judge::{Judge, MAX_DENIALS},
    names, nested, network,
};
use crate::shell::{Context, Use};

/// Paths judged for one line of output.
const MAX_CANDIDATES: usize = 8;

pub(super) fn explain_under(
    attempt: &Attempt,
    policy: &Policy,
    missing: &[Guarantee],
) -> Vec<Denial> {
    let judge = Judge::inside(policy, missing);
    let refusals = attempt.refusals.as_ref().filter(|it| it.are_complete());
    let broker = refusals.map(|it| BrokerRefusals { list: it.list(), policy, judge: &judge });
    // Where there are mounts too, they refuse what the broker never sees.
    let guesses = broker.is_none() || !missing.contains(&Guarantee::PrivateRoot);
    let mut found = Denials::default();
    let mut cause_is_unnamed = attempt.output.trim().is_empty();
    for complaint in complaints::find(attempt.output) {
        if found.0.len() == MAX_DENIALS {
            break;
        }
        match complaint.symptom {
            Symptom::NoProgram => found.add(unseen_program(&complaint, attempt.context, &judge)),
            Symptom::ForeignProgram => found.add(foreign_program(&complaint)),
            Symptom::NoSpace => found.add(full_storage(policy)),
            Symptom::NoRoute | Symptom::NoConnection => {
                found.add(network::failure(&complaint, attempt, policy, missing));
            }
            symptom => {
                let paths = names::paths(&complaint, attempt);
                cause_is_unnamed |= paths.is_empty() || complaint.follows_a_search();
                if paths.is_empty() && symptom == Symptom::Refused {
                    found.add(network::refused_socket(&complaint, attempt, policy, missing));
                }
                found.add(broker.as_ref().and_then(|broker| broker.named_by(&complaint, &paths)));
                for path in paths.iter().take(MAX_CANDIDATES).filter(|_| guesses) {
                    let writes = complaint.is_about_writing() || attempt.touches.is_written(path);
                    found.add(judge.complaint(path, symptom, writes));
                }
            }
        }
    }
    found.add(nested::failure(attempt));
    let is_unexplained = attempt.failed && cause_is_unnamed && found.0.is_empty();
    if is_unexplained && attempt.output.is_empty() {
        found.add(network::suspect(attempt, policy));
    }
    if let Some(broker) = &broker {
        found.add(
            (is_unexplained && found.0.is_empty()).then(|| broker.last_cause(attempt)).flatten(),
        );
        found.add(broker.stand_ins(attempt));
    }
    for (path, how) in attempt.touches.uses().filter(|_| guesses) {
        found.add(judge.mask(path, how == Use::Written));
        if is_unexplained {
            found.add(judge.suspect(path, how == Use::Written));
        }
    }
    // Git often carries on, and exits with 0, when it could not record a setting.
    for (file, denial) in attempt.refusals.iter().flat_map(|it| git_settings(it, policy)) {
        found.0.retain(|other| Path::new(&other.target) != file);
        found.add([denial]);
    }
    found.0.into_iter().map(|denial| judge.with_host_note(denial)).collect()
}

/// The first few denials that call for different changes.
#[derive(Default)]
struct Denials(Vec<Denial>);

impl Denials {
    fn add(&mut self, denials: impl IntoIterator<Item = Denial>) {
        for new in denials {
            let repeats = |old: &Denial| {
                old.target == new.target || (old.remedy == new.remedy && old.rule == new.rule)
            };
            if self.0.len() < MAX_DENIALS && !self.0.iter().any(repeats) {
                self.0.push(new);
            }
        }
    }
}

/// A program that a command can find, but whose link or interpreter leads out of the grants. One in
/// an ungranted folder of `PATH` is the host's to find.
fn unseen_program(complaint: &Complaint, context: &Context, judge: &Judge) -> Vec<Denial> {
    let before = complaint.before.trim_end_matches(": cannot execute").trim_end_matches([':', ' ']);
    let name = before.rsplit(": ").next().unwrap_or("");
    if name.is_empty() || name.contains(' ') {
        return Vec::new();
    }
    let on_path = std::env::split_paths(context.var("PATH").unwrap_or_default()).take(64);
    let mut on_path = on_path.map(|folder| context.cwd.join(folder).join(name));
    let program = match name.contains('/') {
        true => Some(context.cwd.join(name)),
        false => on_path.find(|program| judge.link_at(program).is_some()),
    };
    let Some(program) = program else { return Vec::new() };
    let missing = judge.interpreter(&program).unwrap_or(program);
    judge.complaint(&missing, Symptom::Missing, false)
}

/// bash ends the line with the command, and starts it with the process id.
fn foreign_program(complaint: &Complaint) -> Option<Denial> {
    let mut words =
        complaint.after.trim_start().trim_start_matches("(core dumped)").split_whitespace();
    let is_from_a_shell = complaint.before.trim_end().ends_with(|it: char| it.is_ascii_digit())
        || complaint.before.is_empty() && words.clone().next().is_none();
    is_from_a_shell.then(|| toolpen_sandbox::foreign_program(words.next().unwrap_or("a program")))
}

fn full_storage(policy: &Policy) -> Option<Denial> {
    let limit = policy.limits().storage.as_ref()?;
    // The failed program may have removed a little before it ended.
    let is_full = |folder: &Path| {
        rustix::fs::statvfs(folder).is_ok_and(|room| {
            room.f_blocks.saturating_mul(room.f_frsize) <= limit.value.saturating_mul(2)
                && room.f_bavail <= room.f_blocks / 16
        })
    };
    let private = [Path::new("/tmp"), policy.home(), Path::new("/dev/shm")];
    private.into_iter().any(is_full).then(|| limit.reached())
}
