//! `toolpen audit`.

mod timeline;
mod unseen;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Subcommand;
use serde_json::json;
use toolpen_runtime::{
    Options,
    audit::{self, Ending, Verdict},
};

use self::timeline::{Filter, Timeline};
use crate::{
    Fatal,
    output::{say, say_json},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum AuditCommand {
    /// Show what a session did, call by call
    #[command(after_help = "Example: toolpen audit show --refused")]
    Show {
        /// A log [default: the profile's newest]
        file: Option<PathBuf>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Check that no record was edited, removed or moved
    #[command(after_help = "Example: toolpen audit verify --closed --head \"$(cat head.txt)\"")]
    Verify {
        /// A log [default: the profile's newest]
        file: Option<PathBuf>,
        /// A record's hash that was kept elsewhere, which the log must still hold
        #[arg(long, value_name = "HASH", value_parser = parse_hash)]
        head: Option<String>,
        /// Also fail if the log is open or was cut short
        #[arg(long)]
        closed: bool,
    },
}

pub(crate) fn audit(
    options: &Options,
    command: AuditCommand,
    json: bool,
) -> Result<ExitCode, Fatal> {
    let choose = |file: Option<PathBuf>| file.map_or_else(|| audit::newest(options), Ok);
    let passed = match command {
        AuditCommand::Show { file, filter } => show(&choose(file)?, &filter, json)?,
        AuditCommand::Verify { file, head, closed } => {
            let file = choose(file)?;
            let verdict = audit::read(&file, head.as_deref(), drop)?;
            if json {
                say_json(&describe(&file, &verdict));
            } else {
                say(&format!("{}\n{}", file.display(), summarize(&verdict)));
            }
            verdict.status == Ending::Closed || (verdict.status != Ending::Broken && !closed)
        }
    };
    Ok(ExitCode::from(u8::from(!passed)))
}

fn show(file: &Path, filter: &Filter, json: bool) -> Result<bool, Fatal> {
    let mut timeline = Timeline::default();
    let verdict = audit::read(file, None, |record| timeline.add(record))?;
    let total = timeline.events.len();
    let unseen = unseen::blind_spots(&timeline.start, &timeline.events);
    timeline.events.retain(|event| filter.keeps(event));
    if json {
        let mut all = describe(file, &verdict);
        (all["session"], all["events"]) = (timeline.start, timeline.events.into());
        all["unseen"] = unseen.into();
        say_json(&all);
    } else {
        say(&format!("{}\n{}", file.display(), timeline.render()));
        if timeline.events.len() < total {
            say(&format!("{} of {total} events match.", timeline.events.len()));
        }
        say(&format!("The log cannot have seen:\n- {}\n", unseen.join("\n- ")));
        say(&summarize(&verdict));
    }
    Ok(verdict.status != Ending::Broken)
}

fn describe(file: &Path, verdict: &Verdict) -> serde_json::Value {
    let mut described = json!(verdict);
    described["file"] = file.to_string_lossy().into();
    described
}

fn summarize(Verdict { status, records, head, head_at, problem, .. }: &Verdict) -> String {
    let ending = match (problem, status) {
        (Some(problem), _) => return format!("BROKEN: {problem}. Records that verify: {records}."),
        (_, Ending::Closed) => "The log is closed",
        (_, Ending::Open) => "The log is open: its session is still running",
        _ => "The log was CUT SHORT: its session was killed, or its end was removed",
    };
    let anchored = head_at.map(|at| format!("\nThe given head is that of record {at}."));
    format!(
        "{ending}. Records that verify: {records}.\nhead {head}{}",
        anchored.unwrap_or_default()
    )
}

fn parse_hash(text: &str) -> Result<String, &'static str> {
    let text = toolpen_policy::text::without_bom(text).trim();
    let is_hash = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| text.to_owned()).ok_or("give the 64 hex digits that `audit verify` printed")
}
