//! `toolpen doctor`.

use std::process::ExitCode;

use toolpen_runtime::{Diagnosis, GuaranteeReport, diagnose};

use crate::{
    Fatal,
    output::{Tone, say, say_json, say_marked},
};

pub(crate) async fn doctor(json: bool) -> Result<ExitCode, Fatal> {
    let diagnosis = diagnose().await?;
    if json {
        say_json(&serde_json::to_value(&diagnosis)?);
    } else {
        print(&diagnosis);
    }
    Ok(ExitCode::from(u8::from(!diagnosis.sandbox)))
}

fn print(diagnosis: &Diagnosis) {
    let landlock = diagnosis
        .landlock_abi
        .map_or("no Landlock".to_owned(), |abi| format!("Landlock ABI {abi}"));
    say(&format!("Linux {}, {landlock}\n", diagnosis.kernel));
    // Guarantees that are missing for one reason share a note.
    let mut notes = Vec::new();
    for GuaranteeReport { name, optional, met_by, missing, .. } in &diagnosis.guarantees {
        let Some(gap) = missing else {
            let means = format!("      {}", met_by.unwrap_or_default());
            say_marked(&format!("  {name:<18} "), Tone::Good, "met", &means);
            continue;
        };
        let note = format!(
            "{}\n    needs:  Linux {}\n    remedy: {}",
            gap.cause, gap.needs_linux, gap.remedy
        );
        let index = notes.iter().position(|known| *known == note).unwrap_or_else(|| {
            notes.push(note);
            notes.len() - 1
        });
        let (tone, status) =
            if *optional { (Tone::Doubtful, "missing ") } else { (Tone::Bad, "REQUIRED") };
        let risk = format!(" {} [{}]", gap.leaves_open, index + 1);
        say_marked(&format!("  {name:<18} "), tone, status, &risk);
    }
    let limits = diagnosis.limits.iter().map(|(key, strength)| format!("{key} is {strength}"));
    say(&format!("\nLimits: {}.", limits.collect::<Vec<_>>().join(", ")));
    if let Some(proxy) = diagnosis.upstream_proxy.as_ref().filter(|it| !it.starts_with("http:")) {
        say(&format!(
            "Under an allow list, connections will FAIL: this host's own proxy is {proxy}, and \
             toolpen speaks only to one whose URL starts with http://."
        ));
    } else if let Some(proxy) = &diagnosis.upstream_proxy {
        say(&format!(
            "Allowed connections go through this host's own proxy, {proxy}. It resolves names, so \
             only names are checked, and not the addresses behind them."
        ));
    }
    for (index, note) in notes.iter().enumerate() {
        say(&format!("\n[{}] {note}", index + 1));
    }
    for warning in &diagnosis.warnings {
        say(&format!("\nWarning: {warning}."));
    }
    if let Some(failure) = diagnosis.failure.as_ref().filter(|_| diagnosis.guarantees.is_empty()) {
        say(failure);
    }
    say(match (diagnosis.sandbox, notes.is_empty()) {
        (true, true) => "\nThe sandbox works on this host.",
        (true, false) => "\nThe sandbox starts on this host, without the missing guarantees.",
        (false, _) => {
            "\nThe sandbox cannot start here, and toolpen never falls back to running without it."
        }
    });
}
