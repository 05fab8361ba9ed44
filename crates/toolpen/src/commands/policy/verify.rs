//! `toolpen policy verify`: whether the kernel enforces what the policy says.

use serde_json::json;
use toolpen_runtime::{
    Config,
    verify::{self, Probe, Status, Verification},
};

use crate::{
    Fatal,
    output::{Tone, say, say_json, say_marked},
};

pub(super) async fn verify(config: &Config, json: bool) -> Result<bool, Fatal> {
    let verification = verify::verify(config).await?;
    if json {
        say_json(&json!(verification));
    } else {
        describe(&verification);
    }
    Ok(verification.passed)
}

fn describe(verification: &Verification) {
    let Verification { passed, omitted, warnings, .. } = verification;
    let with = |status| verification.distinct(status);
    if let Some(rule) = omitted {
        say(&format!("The sandbox was built without {rule:?}, as TOOLPEN_VERIFY_OMIT asks."));
    }
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    for (status, label) in [(Status::Watched, "watched "), (Status::Mismatch, "MISMATCH")] {
        for Probe { access, target, expected, observed, note, .. } in with(status) {
            say(&format!("{label} {access} {target:?}: expected {expected}, observed {observed}"));
            note.iter().for_each(|note| say(&format!("         {note}")));
        }
    }
    let [enforced, watched, untested, mismatches] =
        [Status::Enforced, Status::Watched, Status::Untested, Status::Mismatch]
            .map(|status| with(status).len());
    let verdict = match (passed, mismatches) {
        (true, _) => "Passed",
        (false, 0) => "Failed, since no path could be probed",
        (false, _) => "Failed",
    };
    say_marked(
        "",
        Tone::of(*passed),
        verdict,
        &format!(
            ": {enforced} enforced, {watched} watched, {untested} untested, {mismatches} mismatched. \
         --json lists each, rule by rule."
        ),
    );
}
