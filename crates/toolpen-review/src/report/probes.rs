//! The report's section on the verification.

use std::collections::BTreeMap;

use super::{
    contents::{Report, Verified},
    html::{Cell, Html, Tone, row},
};
use crate::verify::{Probe, Status};

const HEADINGS: [&str; 7] = ["Status", "Access", "Target", "Expected", "Observed", "Rule", "Note"];

pub(super) fn probes(page: &mut Html, report: &Report) {
    page.markup(
        "<h2>Verification</h2><p>Real system calls in the real sandbox, compared with the policy. ",
    );
    page.markup("Each access to a target is counted once, as by <code>policy verify</code>.</p>");
    let verification = match &report.verify {
        Verified::Probed(verification) => verification,
        Verified::NotStarted { error, .. } => {
            page.markup("<p class=bad>").text(error).markup("</p>");
            return;
        }
    };
    for warning in &verification.warnings {
        page.markup("<p class=fair>").text(warning).markup("</p>");
    }
    let rows =
        |status| -> Vec<_> { verification.distinct(status).into_iter().map(row_of).collect() };
    let mut shown = rows(Status::Mismatch);
    shown.extend(rows(Status::Watched));
    let is_own =
        |it: &&Probe| report.own_rules.contains(&it.rule) || !matches!(it.access, "read" | "write");
    shown.extend(
        verification
            .probes
            .iter()
            .filter(|it| it.status == Status::Untested)
            .filter(is_own)
            .map(row_of),
    );
    if !shown.is_empty() {
        page.markup(
            "<p>These are mismatched, only watched, or about your own rules and untested.</p>",
        );
        page.table(&HEADINGS, shown.into_iter());
    }
    let mut reasons = BTreeMap::new();
    for probe in verification.distinct(Status::Untested) {
        *reasons.entry(probe.note.as_deref().unwrap_or("nothing was observed")).or_insert(0) += 1;
    }
    if !reasons.is_empty() {
        page.markup("<p>An untested probe shows nothing, either way. In all:</p>");
        page.table(&["Untested", "Why"], reasons.iter().map(|(why, count)| row![count, *why]));
    }
    page.folded("All untested", &HEADINGS, rows(Status::Untested));
    page.folded("Enforced", &HEADINGS, rows(Status::Enforced));
}

fn row_of(it: &Probe) -> Vec<Cell> {
    let status = match it.status {
        Status::Enforced => Tone::Good.label("enforced"),
        Status::Watched => Tone::Fair.label("watched"),
        Status::Untested => Tone::Fair.label("untested"),
        Status::Mismatch => Tone::Bad.label("mismatch"),
    };
    let note = it.note.as_deref().unwrap_or_default();
    row![status, it.access, &it.target, it.expected, it.observed, &it.rule, note]
}
