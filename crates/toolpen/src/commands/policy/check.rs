//! `toolpen policy check`.

use std::env;

use serde_json::json;
use toolpen_policy::text::printable;
use toolpen_review::check::{self, Finding, HostSettings, Severity, sarif};
use toolpen_runtime::Config;

use super::written;
use crate::{
    Fatal,
    output::{Tone, say, say_json, say_marked},
};

pub(super) fn findings(config: &Config, is_fresh_clone: bool) -> Result<Vec<Finding>, Fatal> {
    let backend = config.status().backend;
    let local = (backend.value == "local").then(|| origin_of(&backend.source));
    let host = HostSettings { variables: env::vars_os().collect(), local, is_fresh_clone };
    Ok(check::findings(&*written::policy(config)?, &host))
}

pub(super) fn check(
    config: &Config,
    is_fresh_clone: bool,
    json: bool,
    sarif: bool,
) -> Result<bool, Fatal> {
    let (policy, findings) = (config.policy(), findings(config, is_fresh_clone)?);
    let open = findings.iter().filter(|finding| finding.accepted.is_none()).count();
    if sarif {
        say_json(&sarif::log(&findings, &env::current_dir()?));
    } else if json {
        let (name, hash) = (policy.name(), policy.hash());
        say_json(&json!({ "policy": name, "hash": hash, "ok": open == 0, "findings": findings }));
    } else {
        findings.iter().for_each(describe);
        say(&match findings.len() {
            0 => format!("{}: no findings", policy.name()),
            all => format!("{}: {open} to fix or accept, {} accepted", policy.name(), all - open),
        });
    }
    Ok(open == 0)
}

fn describe(finding: &Finding) {
    let Finding { id, file, line, message, .. } = finding;
    let place = if *line == 0 { file.clone() } else { format!("{file}:{line}") };
    let next = match &finding.accepted {
        Some(reason) => format!("accepted: {}", printable(reason.trim()).replace('\n', "\n    ")),
        None => format!("fix: {}", finding.fix),
    };
    let tone = if finding.severity == Severity::High { Tone::Bad } else { Tone::Doubtful };
    let rest = format!(" [{id}]\n  {message}\n  {next}\n");
    say_marked(&format!("{place}: "), tone, finding.severity.name(), &rest);
}

/// A setting's source is a flag, or starts with `file:line`.
fn origin_of(source: &str) -> (String, usize) {
    let place = source.rmatch_indices(':').find_map(|(at, _)| {
        let digits = source[at + 1..].split(|it: char| !it.is_ascii_digit()).next()?;
        Some((&source[..at], digits.parse().ok()?))
    });
    let (file, line) = place.unwrap_or((source, 0));
    (file.to_owned(), line)
}
