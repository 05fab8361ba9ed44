//! Finds a program that a shell has missed in a folder of `PATH` which the sandbox leaves out.

use std::path::Path;

use toolpen_policy::{Access, Denial, Policy, Reason, Target, resolve};

use super::MAX_CANDIDATES;
use crate::network::settings::is_writable;

/// How bash, dash, and then env and make end the line.
const ENDINGS: [&str; 3] = [": command not found", ": not found", ": No such file or directory"];

/// The output chooses only a name. The folders are those of the host's own `PATH`.
pub(super) fn ungranted(output: &str, policy: &Policy) -> Vec<Denial> {
    let names = output.lines().filter_map(missed_program).take(MAX_CANDIDATES);
    let find = |name| {
        let is_ungranted = |folder: &Path| {
            let reason = policy.decide(Access::Read, Target::folder(folder)).reason;
            matches!(reason, Reason::NotGranted)
        };
        let folders = policy.search_path().iter().filter(|it| !is_writable(policy, it));
        let folder = folders.map(|it| resolve(it)).find(|it| it.join(name).is_file())?;
        let refusal = policy.refusal(Access::Read, Target::folder(&folder));
        let mut denial = policy.put_in_words(refusal.filter(|_| is_ungranted(&folder))?);
        denial.remedy = format!("{name:?} is in this folder of PATH; {}", denial.remedy);
        Some(denial)
    };
    names.filter_map(find).collect()
}

fn missed_program(line: &str) -> Option<&str> {
    let (which, before) =
        ENDINGS.iter().enumerate().find_map(|(at, it)| Some((at, line.strip_suffix(it)?)))?;
    let (speaker, name) = before.rsplit_once(": ")?;
    let name = name.trim_matches(['\'', '‘', '’']);
    let searches_path = which < 2 || speaker.ends_with("env") || speaker.starts_with("make");
    (searches_path && !name.is_empty() && !name.contains(['/', ' '])).then_some(name)
}
